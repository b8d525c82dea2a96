#include "view/span_table.h"

namespace weft::view {

SpanTable::Instance SpanTable::Row::median() const {
  const auto median = static_cast<std::int64_t>(stats.durations.percentile(50));
  Instance best;
  for (const auto& bucket : buckets) {
    if (!bucket) continue;
    for (const Instance& one : bucket->latest) {
      if (one.duration >= 0 &&
          (best.duration < 0 || std::abs(one.duration - median) < std::abs(best.duration - median)))
        best = one;
    }
  }
  return best;
}

const SpanTable::Instance* SpanTable::Row::find_open(const Span& span) const {
  const auto found = std::ranges::find_if(open, [&](const Instance& one) {
    return one.begin == span.begin && one.part == span.part && one.tid == span.tid;
  });
  return found != open.end() ? &*found : nullptr;
}

std::uint64_t SpanTable::Row::count_from(std::int64_t duration) const {
  std::uint64_t count =
      std::ranges::count_if(open, [&](const Instance& one) { return one.duration >= duration; });
  for (const auto& bucket : buckets) {
    if (bucket && bucket->slowest.duration >= duration) count += bucket->count;
  }
  return count;
}

[[gnu::noinline]] void SpanTable::add_row(const std::string& name) {
  rows.push_back({name});
  ++row_count_;
}

void SpanTable::add_ages(std::vector<OpenSpan> never_ended) {
  std::ranges::stable_sort(never_ended, std::greater(), &OpenSpan::age);
  for (const OpenSpan& open : never_ended) {
    const Span& span = *open.span;
    rows[span.name].stats.add_age(open);
    rows[span.name].open.push_back({span.begin, open.age(), span.part, span.tid});
  }
}

[[gnu::noinline]] void SpanTable::make_room(Row& row, std::size_t place, std::uint64_t time) {
  if (place >= row.buckets.size()) row.buckets.resize(place + 1);
  if (!row.buckets[place]) row.buckets[place] = std::make_unique<Bucket>();
  unsigned doublings = 0;
  while (time >> (shift_ + doublings) >= kColumns) ++doublings;
  if (doublings == 0) return;
  shift_ += doublings;
  for (const Row& each : rows) {
    for (const auto& bucket : each.buckets) {
      for (std::size_t column = 1; bucket && column < kColumns; ++column)
        bucket->columns[column >> doublings] += std::exchange(bucket->columns[column], 0);
    }
  }
}

}  // namespace weft::view
