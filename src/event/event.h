#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

class EventType;
class Trace;

enum class Kind : std::uint8_t { instant, begin, end, counter, lost };
enum class Domain : std::uint8_t { user, kernel };

// Recordings store these numbers.
enum class LossReason : std::uint8_t {
  unknown = 0,
  full = 1,
  overwritten = 2,
  too_big = 3,
  no_ring = 4,
  damaged = 5,
  tracing_off = 6,
};
inline constexpr int kLossReasons = 7;

std::string_view name_of(Kind kind);
std::string_view name_of(Domain domain);
std::string_view name_of(LossReason reason);

inline constexpr std::int32_t kNoCpu = -1;
inline constexpr std::int32_t kNoThread = -1;

// One time-ordered sequence of a trace: a CPU of a kernel buffer, or a CTF stream.
struct Stream {
  const Trace* trace = nullptr;
  std::int32_t cpu = kNoCpu;
  Domain domain = Domain::user;
  std::string instance;  // the ftrace instance; empty for the top level and for CTF
  // How babeltrace2's warnings name the stream: `in trace "..." (...) within stream "..." (...)`.
  std::string babeltrace_place;
};

// What a run of events shares. A format derives from it to keep what its fields need.
struct Packet {
  const Stream* stream = nullptr;
};

// The `packet` of an event of Kind::lost. The events were lost between its time and `until`.
struct Loss : Packet {
  std::optional<std::uint64_t> count;
  LossReason reason = LossReason::unknown;
  std::int64_t until = 0;
  std::uint64_t packets = 0;  // whole CTF packets that are missing, if that is what was lost
  bool has_times = true;      // false if the trace does not say when
};

// A view of an event's bytes; fields are decoded only when asked for. It is valid as long as its
// Batch's storage and its Trace are.
struct Event {
  std::int64_t ts;  // nanoseconds, as the source's TimeOptions asked
  const EventType* type;
  const Packet* packet;
  const std::uint8_t* data;  // what Field::offset counts from
  std::uint32_t size;        // checked bytes at `data`
  std::int32_t tid;          // or kNoThread; in a recording's user/, a ThreadRecord::key
  std::uint64_t detail;      // the format's own: what it worked out while reading in order

  const Stream& stream() const { return *packet->stream; }
  const Loss& loss() const { return static_cast<const Loss&>(*packet); }
};

}  // namespace weft
