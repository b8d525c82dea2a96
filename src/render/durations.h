#pragma once

#include "analysis/durations.h"
#include "base/json_writer.h"
#include "base/units.h"

namespace weft {

// `timed` is false for a clock that only counts.
inline std::string duration_text(std::int64_t duration, bool timed) {
  return timed ? format_duration(duration) : format_count(duration);
}

// As members of an open object. The percentiles of no spans are null.
inline JsonWriter& write_durations(JsonWriter& out, const Durations& of) {
  out.member("count", of.count);
  for (const auto& [key, ns] :
       {std::pair("p50_ns", of.p50), {"p90_ns", of.p90}, {"p99_ns", of.p99}, {"max_ns", of.max}})
    out.key(key).value(of.count != 0 ? std::optional(ns) : std::nullopt);
  return out.member("total_ns", of.total);
}

}  // namespace weft
