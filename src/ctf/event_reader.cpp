#include "ctf/event_reader.h"

#include "base/error.h"

namespace weft::ctf {
namespace {

// The hardware does not read ahead across pages, and each event waits for the one before.
constexpr std::uintptr_t kPrefetchBytes = 2048;

struct Header {
  const std::uint8_t* end;
  std::uint64_t id;
  std::uint64_t time;
  std::uint64_t time_mask;
};

// Reads any form that a HeaderLayout has.
template <std::endian kByteOrder>
struct AnyHeaders {
  static constexpr std::endian kOrder = kByteOrder;

  [[gnu::always_inline]] static bool read(const HeaderLayout& layout, const std::uint8_t* packet,
                                          const std::uint8_t* at, Header& header) {
    const HeaderLayout::Form* form = layout.forms.data();
    if (layout.phase_mask != 0) {
      at += (packet - at) & (layout.alignment - 1);
      form += ((at - packet) & layout.phase_mask) * layout.forms_per_phase;
    }
    const std::uint64_t selector = layout.selector.read<kOrder>(at);
    for (std::size_t left = layout.forms_per_phase; selector - form->low > form->span; ++form) {
      if (--left == 0) return false;
    }
    header = {at + form->size, form->id.read<kOrder>(at), form->time.read<kOrder>(at),
              form->time.mask};
    return true;
  }
};

// Has one packed little-endian form built in: the id, and then the time.
template <unsigned kIdBits, std::uint64_t kLastId, unsigned kTimeBits>
struct KnownHeaders {
  static constexpr std::endian kOrder = std::endian::little;
  static constexpr unsigned kBits = kIdBits + kTimeBits;

  static bool fits(const HeaderLayout& layout) {
    const BitField id{0, 0, low_bits(kIdBits)};
    const HeaderLayout::Form form{.span = kLastId,
                                  .size = kBits / 8,
                                  .id = id,
                                  .time = {kIdBits / 8, kIdBits % 8, low_bits(kTimeBits)}};
    return layout.order == kOrder && layout.phase_mask == 0 && layout.selector == id &&
           layout.forms[0] == form;
  }

  [[gnu::always_inline]] static bool read(const HeaderLayout& layout, const std::uint8_t* packet,
                                          const std::uint8_t* at, Header& header) {
    const auto word = load<std::uint64_t>(at, kOrder);
    const std::uint64_t id = word & low_bits(kIdBits);
    if (id > kLastId) [[unlikely]]
      return AnyHeaders<kOrder>::read(layout, packet, at, header);
    header = {at + kBits / 8, id, word >> kIdBits, low_bits(kTimeBits)};
    return true;
  }
};

using RecorderHeaders = KnownHeaders<5, 29, 27>;
using LttngCompactHeaders = KnownHeaders<5, 30, 27>;
using LttngLargeHeaders = KnownHeaders<16, 65534, 32>;

struct Body {
  const std::uint8_t* start = nullptr;  // null if it does not end before the limit
  const std::uint8_t* thread_run = nullptr;
  std::uint64_t size = 0;
};

// Out of line, so that the inner loop keeps its state in registers.
[[gnu::noinline]] Body measure(const StreamPlan::Shortcut& shortcut, const std::uint8_t* packet,
                               const std::uint8_t* at, const std::uint8_t* limit) {
  const std::int64_t padding = (packet - at) & shortcut.alignment_mask;
  if (padding > limit - at) return {};
  at += padding;
  BodyLayout::Runs runs;
  const std::uint8_t* end = shortcut.plan->body().layout()->measure(at, limit, packet, runs);
  if (end == nullptr || end - at > UINT32_MAX) return {};
  return {at, runs[shortcut.tid_run], static_cast<std::uint64_t>(end - at)};
}

}  // namespace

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
template <class Headers>
Event* EventReader::read_compiled(Event* out, Event* const end) {
  const std::span<const StreamPlan::Shortcut> shortcuts = plan_.shortcuts;
  const std::uint8_t* const start = packet_.start;
  const std::uint8_t* const limit = start + compiled_end_;
  const std::uint8_t* next = start + position_ / 8;
  std::uint64_t clock = clock_;
  const std::optional<std::uint64_t> plain_offset = scale_.plain_offset();
  const std::uint64_t offset = plain_offset.value_or(0);
  const Packet* const packet = &packet_;
  Event* const first = out;
  for (Header header; out != end && next < limit; ++out) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(next) + kPrefetchBytes));
    if (!Headers::read(plan_.header, start, next, header)) [[unlikely]]
      break;
    if (header.id >= shortcuts.size() || shortcuts[header.id].plan == nullptr) [[unlikely]]
      break;
    const StreamPlan::Shortcut& shortcut = shortcuts[header.id];
    const std::uint8_t* body = header.end;
    const std::uint8_t* thread_run = body;
    std::uint64_t size = shortcut.size;
    if (size == StreamPlan::Shortcut::kVariable) [[unlikely]] {
      const Body found = measure(shortcut, start, body, limit);
      if (found.start == nullptr) break;
      body = found.start;
      size = found.size;
      thread_run = found.thread_run;
    }
    const std::uint64_t time = widen(clock, header.time, header.time_mask);
    if (static_cast<std::int64_t>(size) > limit - body || time < clock) [[unlikely]]
      break;
    clock = time;
    const std::uint64_t tid = shortcut.tid.read<Headers::kOrder>(thread_run) | shortcut.no_tid;
    *out = {static_cast<std::int64_t>(clock + offset),
            shortcut.plan,
            packet,
            body,
            static_cast<std::uint32_t>(size),
            static_cast<std::int32_t>(tid),
            8 * static_cast<std::uint64_t>(next - start)};
    next = body + size;
  }
  // Apart, so that the loop above has its registers to itself.
  if (!plain_offset) {
    for (Event& event : std::span(first, out)) event.ts = scale_(event.ts);
  }
  position_ = 8 * (next - start);
  clock_ = clock;
  return out;
}

EventReader::Loop EventReader::choose_loop(const HeaderLayout& header) {
  if (header.forms.empty()) return nullptr;
  if (RecorderHeaders::fits(header)) return &EventReader::read_compiled<RecorderHeaders>;
  if (LttngCompactHeaders::fits(header)) return &EventReader::read_compiled<LttngCompactHeaders>;
  if (LttngLargeHeaders::fits(header)) return &EventReader::read_compiled<LttngLargeHeaders>;
  return header.order == std::endian::little
             ? &EventReader::read_compiled<AnyHeaders<std::endian::little>>
             : &EventReader::read_compiled<AnyHeaders<std::endian::big>>;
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
  const Loop loop = choose_loop(plan_.header);
  Event* out = events.data();
  Event* const end = out + events.size();
  try {
    while (out != end && !done()) {
      if (position_ % 8 == 0 && loop != nullptr) {
        out = (this->*loop)(out, end);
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
