#pragma once

#include <memory>
#include <span>

#include "formats/perf/index.h"

namespace weft::perf {

// The events of one CPU, or of those that do not say theirs.
struct CpuEvents {
  Stream stream;
  Packet packet;
  const CpuRows* rows = nullptr;
};

// `types` are by Row::type. All must outlive the source.
std::unique_ptr<Source> open_rows(const PerfFile& file, const Index& index, const CpuEvents& cpu,
                                  std::span<const EventType* const> types, const TimeOptions& time);
std::unique_ptr<Source> open_gaps(const CpuEvents& cpu, const TimeOptions& time);

}  // namespace weft::perf
