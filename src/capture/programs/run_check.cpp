#include "capture/programs/run_check.h"

#include "base/bytes.h"
#include "event/suspect.h"
#include "ring/event_header.h"

namespace weft {
namespace {

// Takes events up to the run's end, or up to one that is no described event in order.
PacketContent take_events(const std::uint8_t* data, std::size_t& offset, std::size_t end,
                          const std::vector<Catalog::Shape>& by_id, std::uint64_t& last_time) {
  const Catalog::Shape* shapes = by_id.data();
  const std::size_t shape_count = by_id.size();
  PacketContent packet{.begin = ring::decode_header(data + offset, last_time).time,
                       .data = data + offset};
  std::size_t at = offset;
  std::uint64_t time = last_time;
  std::uint32_t events = 0;
  while (at < end) {
    const ring::EventHeader header = ring::decode_header(data + at, time);
    if (header.id >= shape_count || header.time < time) [[unlikely]]
      break;
    const Catalog::Shape& shape = shapes[header.id];
    if (!shape.known) [[unlikely]]
      break;
    at += header.size + shape.fixed;
    shape.skip_sequences(data, at, end);
    time = header.time;
    ++events;
    if (header.id >= ring::kCompactIds || !shape.sequences.empty()) continue;
    // More of the same: the next event's place no longer waits for a look-up of its size.
    const std::size_t size = ring::kCompactHeaderSize + shape.fixed;
    for (; at < end && ring::has_compact_id(data + at, header.id); at += size, ++events) {
      time = ring::decode_header(data + at, time).time;
    }
  }
  packet.size = static_cast<std::uint32_t>(at - offset);
  packet.events = events;
  packet.end = last_time = time;
  offset = at;
  return packet;
}

}  // namespace

Verdict check_run(const ring::Run& run, const std::uint8_t* data, const Catalog& catalog,
                  std::uint64_t& time, std::uint64_t latest, std::vector<PacketContent>& packets) {
  packets.clear();
  std::uint64_t now = time;
  std::size_t at = 0;
  std::uint32_t records = 0;
  const auto add = [&](PacketContent packet, std::uint32_t count) {
    records += count;
    packet.read_up_to = run.start;
    packet.read_up_to.offset += static_cast<std::uint32_t>(at);
    packet.read_up_to.events += records;
    packets.push_back(packet);
  };
  while (at < run.size) {
    const PacketContent events = take_events(data, at, run.size, catalog.shapes(), now);
    if (events.events != 0) add(events, events.events);
    if (at >= run.size) break;

    const ring::EventHeader marker = ring::decode_header(data + at, now);
    if (marker.time < now) return Verdict::damaged;
    if (marker.id != ring::kTooBigId && marker.id != ring::kUndescribedId)
      return Verdict::unknown_id;
    at += marker.size;
    now = marker.time;
    PacketContent loss{
        .begin = now,
        .end = now,
        .lost = 1,
        .reason = marker.id == ring::kTooBigId ? LossReason::too_big : LossReason::unknown,
        .suspect = load<std::uint32_t>(data + at - sizeof(std::uint32_t))};
    static_assert(ring::kNoSpanThread == kNoSuspect);
    if (!packets.empty() && packets.back().lost != 0 && packets.back().reason == loss.reason &&
        packets.back().suspect == loss.suspect) {
      loss.begin = packets.back().begin;
      loss.lost += packets.back().lost;
      packets.pop_back();
    }
    add(loss, 1);
  }
  if (at != run.size || records != run.events || now > latest) return Verdict::damaged;
  time = now;
  return Verdict::sound;
}

bool holds_its_events(const PacketContent& packet, const std::vector<Catalog::Shape>& shapes) {
  if (packet.size == 0) return packet.events == 0;
  std::size_t at = 0;
  std::uint64_t time = packet.begin;
  const PacketContent found = take_events(packet.data, at, packet.size, shapes, time);
  return at == packet.size && found.events == packet.events && found.begin == packet.begin &&
         found.end == packet.end;
}

}  // namespace weft
