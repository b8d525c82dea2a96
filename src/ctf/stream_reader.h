#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ctf/packet.h"
#include "event/problems.h"
#include "event/trace.h"

namespace weft::ctf {

// Clock values between which an index lists packets that its file lacks.
struct MissingPackets {
  std::uint64_t from = 0;
  std::uint64_t until = 0;
};

struct StreamFile {
  std::string path;
  std::uint64_t size = 0;
  std::optional<std::uint64_t> begin_time;  // of its first packet
  std::optional<MissingPackets> missing;    // at its end. If `size` is 0, there may be no file
};

class CpuStreams;

// The files of one stream, in time order.
struct StreamFiles : Stream {
  const StreamPlan* plan = nullptr;
  std::uint64_t id = 0;
  std::vector<StreamFile> files;
  std::shared_ptr<CpuStreams> by_cpu;  // null unless each event says its CPU
};

// The arguments must outlive the source and its events.
std::unique_ptr<Source> read_stream(const TracePlan& plan, const StreamFiles& stream,
                                    const TimeOptions& time, Problems& problems);

}  // namespace weft::ctf
