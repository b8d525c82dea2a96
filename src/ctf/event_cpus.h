#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "base/flat_map.h"
#include "ctf/event_body.h"
#include "ctf/stream_reader.h"

// LTTng's buffers for a whole channel hold the events of every CPU, and a context `cpu_id` says
// which. Each such event is given a Stream of its CPU. Losses stay with the whole stream.
namespace weft::ctf {

// No machine has more; it keeps tables by CPU small.
inline constexpr std::uint64_t kMostCpus = 65536;

bool has_cpu_context(const StreamPlan& plan);

// One stream's parts, made as they are met. Any thread may ask for them.
class CpuStreams {
 public:
  const Stream& of(const StreamFiles& whole, std::int32_t cpu);

 private:
  std::mutex mutex_;
  std::map<std::int32_t, StreamFiles> streams_;
};

// For one reader of such a stream.
class CpuSorter {
 public:
  explicit CpuSorter(const StreamFiles& stream) : stream_(stream) {}

  // The events are of one packet. Returns what they point to from now on.
  std::shared_ptr<const void> sort(std::span<Event> events);

 private:
  const StreamFiles& stream_;
  FlatMap<const Field*> fields_;  // by type
  std::string scratch_;
};

}  // namespace weft::ctf
