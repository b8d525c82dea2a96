#include "ctf/event_body.h"

namespace weft::ctf {
namespace {

constexpr int kFirstBodyScope = static_cast<int>(Scope::common_context);

}  // namespace

EventBody::EventBody(const StreamClass& stream, const EventClass& event)
    : roots_{nullptr,
             stream.packet_context.get(),
             stream.event_header.get(),
             stream.common_context.get(),
             event.context.get(),
             event.payload.get()},
      slots_end_(std::max(event.slots_end, kStreamSlots)) {
  std::vector<const FieldClass*> body(roots_.begin() + kFirstBodyScope, roots_.end());
  std::erase(body, nullptr);
  alignment_ = body_alignment(body);
  layout_ = BodyLayout::compile(body);
  needs_header_ = stream.refers_to_header || event.refers_to_header || alignment_ < 8;
}

std::vector<EventBody::Member> EventBody::members(Scope scope) const {
  std::vector<Member> members;
  if (root(scope) == nullptr) return members;
  std::size_t place = 0;
  for (int earlier = kFirstBodyScope; earlier < static_cast<int>(scope); ++earlier) {
    if (roots_[earlier] != nullptr) place += roots_[earlier]->children.size();
  }
  const bool placed = layout_ && scope >= Scope::common_context;
  for (const FieldClass& type : root(scope)->children) {
    members.push_back({scope, &type, placed ? &layout_->places()[place++] : nullptr});
  }
  return members;
}

void EventBody::prepare(const Event& event, Scope scope, Decoder& decoder) const {
  const PacketView& packet = packet_of(event);
  std::copy(packet.slots.begin(), packet.slots.end(), decoder.slots);
  clear_slots(decoder);
  int next = kFirstBodyScope;
  if (scope == Scope::packet_context) {
    decoder.position = packet.context_position;
    std::fill(decoder.slots + kTraceSlots, decoder.slots + kStreamSlots, 0);
  } else if (needs_header_) {
    decoder.position = event.detail;
    next = static_cast<int>(Scope::event_header);
  } else {
    decoder.position = 8 * (event.data - packet.start);
  }
  for (; next < static_cast<int>(scope); ++next) {
    if (roots_[next] != nullptr) decoder.decode(*roots_[next]);
  }
}

void EventBody::decode(const Event& event, const BodyLayout::Place& place,
                       const BodyLayout::Runs& runs, Listener& listener) const {
  const PacketView& packet = packet_of(event);
  Decoder decoder(packet.start, 8 * (runs[place.run] + place.offset - packet.start),
                  packet.content_end);
  if (place.type->location) decoder.slots[place.type->source_slot] = layout_->count(place, runs);
  decoder.decode(*place.type, &listener);
}

void EventBody::decode(const Event& event, const Member& member, Listener& listener) const {
  if (member.place != nullptr) {
    BodyLayout::Runs runs;
    find_runs(event, runs);
    return decode(event, *member.place, runs, listener);
  }
  Decoder decoder(packet_of(event).start, 0, packet_of(event).content_end);
  prepare(event, member.scope, decoder);
  const FieldClass& scope = *root(member.scope);
  decoder.align(scope.alignment);
  for (const FieldClass* earlier = scope.children.data(); earlier != member.type; ++earlier) {
    decoder.decode(*earlier);
  }
  decoder.decode(*member.type, &listener);
}

void EventBody::decode_scopes(const Event& event, Listener& listener) const {
  Decoder decoder(packet_of(event).start, 0, packet_of(event).content_end);
  prepare(event, Scope::common_context, decoder);
  for (int scope = kFirstBodyScope; scope < kScopes; ++scope) {
    if (roots_[scope] != nullptr) decoder.decode(*roots_[scope], &listener);
  }
}

}  // namespace weft::ctf
