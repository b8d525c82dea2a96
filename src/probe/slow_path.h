#pragma once

#include "probe/rseq.h"

namespace weft::probe {

// The size of an event that was too big for its fields to be read, so no filter can judge it.
inline constexpr std::size_t kUnreadSize = 1U << 31;

// Writes an event that the fast path could not, or counts it as lost. Returns its time, or 0 if
// nothing is recording it. `kind` and `more_text` are as in ring::Shape.
std::uint64_t write_slowly(weft_site_& site, char kind, const char* more_text, Pieces fields,
                           std::size_t size, std::uint32_t empties = 0);

// `span_ticks` is the duration of the span that asks, if one does.
void request_save(std::atomic<std::uint32_t> ring::Header::*requests, std::uint64_t span_ticks = 0);

}  // namespace weft::probe
