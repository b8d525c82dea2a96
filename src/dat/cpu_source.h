#pragma once

#include <memory>

#include "clock/time_pipeline.h"
#include "dat/container.h"
#include "dat/cpu_stats.h"
#include "event/source.h"
#include "kevent/subbuffer.h"
#include "kevent/type_table.h"

namespace weft::dat {

// One CPU of one buffer.
struct CpuStream : Stream {
  const Buffer* buffer = nullptr;
  CpuExtent extent;
  kevent::SubbufferLayout layout;
  std::uint64_t refused = 0;  // as in CpuStats
  std::vector<OffGap> off_gaps;
  bool ends_in_damage = false;
};

// The `detail` of a loss of overwritten events is its stored time.
// All three arguments by reference must outlive the source.
std::unique_ptr<Source> open_cpu_source(const Container& file, const kevent::TypeTable& type_table,
                                        const CpuStream& stream, const TimePipeline& time);
// The stream's `off_gaps`, as losses whose `detail` is their index. A gap can hold events, so the
// two are merged like any other sources.
std::unique_ptr<Source> open_gap_source(const CpuStream& stream, const TimePipeline& time);

}  // namespace weft::dat
