#include "ctf/event_reader.h"

#include "base/error.h"

namespace weft::ctf {

EventReader::EventReader(const StreamPlan& plan, const TimeScale& scale, const PacketView& packet,
                         const std::uint8_t* readable, std::uint64_t position, std::uint64_t clock)
    : plan_(plan),
      scale_(scale),
      packet_(packet),
      position_(position),
      clock_(clock),
      first_position_(position) {
  const std::uint64_t available = readable - packet.start;
  compiled_end_ = std::min<std::uint64_t>(
      {packet.content_end / 8,
       available - std::min<std::uint64_t>(available, HeaderLayout::kReach)});
}

// The inner loop. It stops before the first event that it cannot fully handle, whatever the reason.
template <std::endian kOrder>
Event* EventReader::read_compiled(Event* out, Event* const end) {
  const HeaderLayout& header = plan_.header;
  const HeaderLayout::Form* const forms = header.forms.data();
  const HeaderLayout::Form* const forms_end = forms + header.forms.size();
  const std::span<const StreamPlan::Shortcut> shortcuts = plan_.shortcuts;
  const std::uint8_t* const start = packet_.start;
  const std::uint64_t limit = compiled_end_;
  const std::uint64_t header_mask = header.alignment - 1;
  std::uint64_t offset = position_ / 8;
  std::uint64_t clock = clock_;
  for (; out != end; ++out) {
    // Tested first, so that packed traces do not wait for the arithmetic.
    std::uint64_t at = offset;
    if (header_mask != 0) [[unlikely]]
      at = (at + header_mask) & ~header_mask;
    if (at >= limit) break;
    const std::uint8_t* const head = start + at;
    const std::uint64_t selector = header.selector.read<kOrder>(head);
    const HeaderLayout::Form* form = forms;
    if (selector - form->low > form->span) [[unlikely]] {
      while (++form != forms_end && selector - form->low > form->span) {
      }
      if (form == forms_end) break;
    }
    const std::uint64_t id = form->id.read<kOrder>(head);
    if (id >= shortcuts.size() || shortcuts[id].plan == nullptr) [[unlikely]]
      break;
    const StreamPlan::Shortcut& shortcut = shortcuts[id];
    at += form->size;
    if (shortcut.alignment_mask != 0) [[unlikely]]
      at = align_up(at, shortcut.alignment_mask + 1);

    const std::uint8_t* thread_run = start + at;
    std::uint64_t size = shortcut.size;
    if (size == StreamPlan::Shortcut::kVariable) {
      if (at > limit) break;
      BodyLayout::Runs runs;
      const std::uint8_t* body_end =
          shortcut.plan->body().layout()->measure(start + at, start + limit, start, runs);
      if (body_end == nullptr) break;
      size = body_end - (start + at);
      if (size > UINT32_MAX) break;
      thread_run = runs[shortcut.tid_run];
    }
    if (at + size > limit) [[unlikely]]
      break;

    const std::uint64_t next = widen(clock, form->time.read<kOrder>(head), form->time.mask);
    if (next < clock) [[unlikely]]
      break;
    clock = next;
    const std::uint64_t tid = shortcut.tid.read<kOrder>(thread_run) | shortcut.no_tid |
                              form->pid_ns.read<kOrder>(head) << kPidNamespaceShift;
    *out = {scale_(clock),
            shortcut.plan,
            &packet_,
            start + at,
            static_cast<std::uint32_t>(size),
            static_cast<std::int32_t>(tid),
            8 * offset};
    offset = at + size;
  }
  position_ = 8 * offset;
  clock_ = clock;
  return out;
}

void EventReader::decode_one(Event& event) {
  Decoder decoder(packet_.start, position_, packet_.content_end);
  decoder.clock = clock_;
  std::copy(packet_.slots.begin(), packet_.slots.end(), decoder.slots);
  if (const Root& header = plan_.stream_class->event_header) decoder.decode(*header);
  const std::optional<std::uint64_t> id = decoder.roles.get(Role::event_id);
  const auto found =
      !id && plan_.events.size() == 1 ? plan_.events.begin() : plan_.events.find(id.value_or(0));
  if (found == plan_.events.end()) fail("its id {} is not in the metadata", id.value_or(0));
  const auto [event_class, plan] = found->second;
  if (plan == nullptr) fail("the metadata of `{}` is unreadable", event_class->name);

  const std::int64_t ts = scale_(decoder.clock);
  const EventBody& body = plan->body();
  const std::uint64_t first_byte = align_up(decoder.position, body.alignment()) / 8;
  body.clear_slots(decoder);
  for (const Scope scope : {Scope::common_context, Scope::specific_context, Scope::payload}) {
    if (body.root(scope) != nullptr) decoder.decode(*body.root(scope));
  }
  const std::uint64_t size = (decoder.position + 7) / 8 - first_byte;
  if (decoder.position == position_) fail("it takes no space");
  if (size > UINT32_MAX) fail("it is larger than the limit of 4 GiB");
  const std::uint64_t tid = decoder.roles.get(Role::tid).value_or(UINT32_MAX) |
                            decoder.roles.get(Role::pid_ns).value_or(0) << kPidNamespaceShift;
  event = {ts,
           plan,
           &packet_,
           packet_.start + first_byte,
           static_cast<std::uint32_t>(size),
           static_cast<std::int32_t>(tid),
           position_};
  // Old barectf stamps a packet's first event before the packet itself.
  went_back_ |= decoder.clock < clock_ && position_ != first_position_;
  position_ = decoder.position;
  clock_ = decoder.clock;
}

std::size_t EventReader::read(std::span<Event> events) {
  Event* out = events.data();
  Event* const end = out + events.size();
  try {
    while (out != end && !done()) {
      if (position_ % 8 == 0 && !plan_.header.forms.empty()) {
        out = plan_.header.order == std::endian::little
                  ? read_compiled<std::endian::little>(out, end)
                  : read_compiled<std::endian::big>(out, end);
        if (out == end || done()) break;
      }
      decode_one(*out);
      ++out;
    }
  } catch (const Error& error) {
    error_ = error.what();
  }
  return out - events.data();
}

}  // namespace weft::ctf
