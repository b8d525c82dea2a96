#include "ctf/seek.h"

#include "base/error.h"
#include "base/file.h"
#include "ctf/packet_index.h"

namespace weft::ctf {
namespace {

constexpr int kUnwrittenCounts = 2;  // in a row

bool begins_before(const std::optional<PacketHead>& head, std::uint64_t time) {
  return head && head->whole_begin_time().value_or(time) < time;
}

// The index is only a hint: the packet that it names is checked. Returns 0 if it is of no use.
std::uint64_t search_index(const PacketFile& packets, std::uint64_t time,
                           const PacketIndex& index) {
  std::size_t low = 0;
  for (std::size_t high = index.size(); high - low > 1;) {
    const std::size_t middle = low + (high - low) / 2;
    (index.begin_time(middle) < time ? low : high) = middle;
  }
  if (low == 0) return 0;
  const std::optional<PacketHead> head = packets.try_read(index.offset(low));
  return head && begins_before(head, time) && head->clock == index.begin_time(low) ? head->offset
                                                                                   : 0;
}

// Most files have packets of one size, so a guess lands on one; else its magic number is sought.
std::uint64_t bisect(const PacketFile& packets, const PacketHead& first, std::uint64_t time) {
  const std::uint64_t stride = first.size;
  std::uint64_t from = 0;
  for (std::uint64_t end = packets.size(); (end - from) / stride > 2;) {
    const std::uint64_t guess = from + (end - from) / stride / 2 * stride;
    const std::optional<PacketHead> head = packets.search(guess);
    // An event's bytes could look like a packet, but hardly like two in a row.
    if (head && head->offset < end && head->stream == first.stream && begins_before(head, time) &&
        packets.try_read(head->offset + head->size)) {
      from = head->offset;
    } else {
      end = guess;
    }
  }
  return from;
}

// The lowest clock value from `low` on whose time is `ts` or later.
std::uint64_t first_value_from(std::uint64_t low, const TimeScale& scale, std::int64_t ts) {
  const std::int64_t first = scale(low);
  if (first >= ts) return low;
  const auto before = [&](std::uint64_t value) {
    return value > low && scale(value) < ts && scale(value) >= first;
  };
  std::uint64_t step = 1;
  for (; step >> 62 == 0 && before(low + step); step *= 2) low += step;
  for (; step != 0; step /= 2) low += before(low + step) ? step : 0;
  return low + 1;
}

// The first packet that may reach `time`, or the one before. Files can overlap, so each is asked.
std::optional<Landing> last_before(const TracePlan& plan, const StreamFiles& stream,
                                   std::uint64_t time) {
  std::optional<Landing> landing;
  for (std::size_t index = 0; index < stream.files.size(); ++index) {
    const StreamFile& file = stream.files[index];
    if (file.begin_time.value_or(time) >= time) break;
    const MappedFile mapped(file.path);
    const std::optional<PacketHead> head =
        find_packet_before({plan, mapped.bytes()}, time, file.path);
    if (!head) break;
    landing = {index, *head};
    if (head->offset + head->size < file.size || head->end_time().value_or(time) >= time) break;
  }
  return landing;
}

}  // namespace

std::optional<PacketHead> find_packet_before(const PacketFile& packets, std::uint64_t time,
                                             const std::string& path) {
  std::optional<PacketHead> found = packets.try_read(0);
  if (!found || !begins_before(found, time)) return found;
  const std::optional<PacketIndex> index = PacketIndex::of(path);
  std::uint64_t offset = index ? search_index(packets, time, *index) : 0;
  if (offset == 0) offset = bisect(packets, *found, time);
  for (auto head = packets.try_read(offset); head && begins_before(head, time);
       head = packets.try_read(head->offset + head->size)) {
    found = head;
  }
  return found;
}

std::optional<Landing> land_before(const TracePlan& plan, const StreamFiles& stream,
                                   const TimeScale& scale, std::int64_t ts) {
  const std::optional<std::uint64_t> begin = stream.files.front().begin_time;
  if (!begin) return std::nullopt;
  try {
    const std::optional<Landing> reaching =
        last_before(plan, stream, first_value_from(*begin, scale, ts));
    // That packet's losses are the difference from the counters of the one before.
    if (!reaching) return std::nullopt;
    std::optional<Landing> landing = last_before(plan, stream, reaching->head.clock);
    if (plan.metadata().from_recorder()) return landing;
    // A count of 0 may be one that LTTng left unwritten.
    for (int tries = 0;
         tries < kUnwrittenCounts && landing && landing->head.roles.get(Role::discarded) == 0;
         ++tries) {
      landing = last_before(plan, stream, landing->head.clock);
    }
    return landing;
  } catch (const SystemError&) {
    return std::nullopt;  // Reading reports it.
  }
}

}  // namespace weft::ctf
