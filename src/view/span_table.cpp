#include "view/span_table.h"

#include <bit>

namespace weft::view {
namespace {

constexpr unsigned kBits = 2;

std::size_t bucket_of(std::uint64_t duration) {
  const unsigned dropped = std::bit_width(duration >> kBits | 1) - 1;
  return (std::size_t{dropped} << kBits) + (duration >> dropped);
}

}  // namespace

std::uint64_t SpanTable::floor_of(std::size_t bucket) {
  const std::size_t dropped = std::max<std::size_t>(bucket >> kBits, 1) - 1;
  return (bucket - (dropped << kBits)) << dropped;
}

void SpanTable::add(std::span<const Event> events, bool wanted) {
  completed_.clear();
  pairer_.add(events, wanted, completed_);
  rows_.resize(pairer_.names().size());
  for (const Span& span : completed_) {
    Row& row = rows_[span.name];
    row.durations.add(span.duration);
    const std::size_t place = bucket_of(span.duration);
    if (place >= row.buckets.size()) row.buckets.resize(place + 1);
    Bucket& bucket = row.buckets[place];
    if (bucket.count++ == 0 || span.duration > bucket.slowest.duration) bucket.slowest = span;
  }
}

}  // namespace weft::view
