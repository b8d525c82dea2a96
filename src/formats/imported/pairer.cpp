#include "formats/imported/pairer.h"

#include <algorithm>

#include "base/error.h"

namespace weft::imported {
namespace {

using Phase = Mark::Phase;

constexpr std::int64_t kNoPartner = -1;
// How many open spans an end looks at to find its own.
constexpr std::ptrdiff_t kLongestSearch = 64;
constexpr std::size_t kMostOpenAsyncs = 1 << 20;

// For a span that has no id of its own. It is above any address, and exact in a double.
std::uint64_t made_id(const Mark& mark) {
  return (std::uint64_t{1} << 52) + mark.order;
}

// At one time, pairs keep the file's order. Complete spans follow, then all else.
Phase rank_of(const Mark& mark) {
  return mark.phase < Phase::complete   ? Phase::begin
         : mark.phase == Phase::counter ? Phase::instant
                                        : mark.phase;
}

}  // namespace

Pairer::Thread& Pairer::thread_of(const Mark& mark) {
  return threads_.get(static_cast<std::uint32_t>(mark.tid), [] { return Thread(); });
}

std::int32_t Pairer::process_of(const Mark& mark) const {
  const auto group = table_.groups.find(mark.tid);
  return group != table_.groups.end() ? group->second : 0;
}

void Pairer::add(Mark mark, std::span<const NamedValue> values) {
  if (count_ == UINT32_MAX)
    fail("{} has more than {} events\nRead a part of it.", table_.path, count_);
  if (!values.empty()) {
    const StoredFields stored =
        table_.store(mark.name != kNoName ? mark.name : table_.name_id(""), values);
    mark.fields = stored.offset;
    mark.shape = stored.shape;
  }
  mark.order = count_++;
  has_pairs_ |= mark.phase < Phase::complete;
  if (mark.phase == Phase::complete) {
    Thread& thread = thread_of(mark);
    inner_first_ += mark.ts < thread.last_begin && mark.extent >= thread.last_end ? 1 : 0;
    inner_first_ -= mark.ts > thread.last_begin && mark.extent <= thread.last_end ? 1 : 0;
    thread.last_begin = mark.ts;
    thread.last_end = mark.extent;
    has_complete_ = true;
  }
  spilled_.append({reinterpret_cast<const std::uint8_t*>(&mark), sizeof mark});
}

void Pairer::add_loss(const Gap& gap, LaneId lane) {
  add({.ts = gap.from, .fields = table_.keep(gap), .lane = lane, .phase = Phase::loss});
}

inline bool Pairer::is_before(const Mark& a, const Mark& b) const {
  if (a.ts != b.ts) return a.ts < b.ts;
  if (rank_of(a) != rank_of(b)) return rank_of(a) < rank_of(b);
  if (a.phase != Phase::complete) return a.order < b.order;
  if (a.tid != b.tid) return a.tid < b.tid;
  if (a.extent != b.extent) return a.extent > b.extent;
  // Spans that take no time are beside each other.
  return inner_first_ > 0 && a.extent != a.ts ? a.order > b.order : a.order < b.order;
}

// An end belongs to its thread's innermost open span, unless it names another.
void Pairer::pair_begins_and_ends() {
  for (Place place = 0; place < marks_.size(); ++place) {
    Mark& mark = marks_[place];
    if (mark.phase > Phase::end) continue;
    mark.extent = kNoPartner;
    std::vector<Place>& open = thread_of(mark).open;
    if (mark.phase == Phase::begin) open.push_back(place);
    if (mark.phase == Phase::begin || open.empty()) continue;
    const auto last =
        open.rbegin() + std::min(mark.name != kNoName ? kLongestSearch : 0, std::ssize(open));
    auto own =
        std::find_if(open.rbegin(), last, [&](Place it) { return marks_[it].name == mark.name; });
    if (own == last) own = open.rbegin();
    mark.extent = *own;
    marks_[*own].extent = place;
    open.erase(std::next(own).base());
  }
  for (Thread& thread : threads_.values()) thread.open.clear();
}

std::int64_t Pairer::end_of(const Mark& begin) const {
  if (begin.phase == Phase::complete) return begin.extent;
  return begin.extent != kNoPartner ? marks_[begin.extent].ts : kNever;
}

void Pairer::put_event(const Mark& mark, Kind kind, std::optional<std::uint64_t> id) {
  const NameId name = mark.name != kNoName ? mark.name : table_.name_id("(unnamed)");
  table_.add({mark.ts,
              name,
              {mark.fields, mark.shape},
              kind,
              mark.tid,
              mark.lane,
              id.has_value(),
              id.value_or(0)});
}

void Pairer::begin(Place place) {
  Mark& mark = marks_[place];
  if (mark.has_begun) return;
  std::vector<Place>& open = thread_of(mark).open;
  const std::int64_t until = end_of(mark);
  mark.has_begun = true;
  mark.overlaps |= !open.empty() && end_of(marks_[open.back()]) < until;
  if (!mark.overlaps) open.push_back(place);
  put_event(mark, Kind::begin, mark.overlaps ? std::optional(made_id(mark)) : std::nullopt);
  if (mark.phase == Phase::complete && until != kNever) endings_.push({until, place});
}

// The complete spans that begin together with a pair come after it, though they may be longer.
void Pairer::begin_those_around(Place place) {
  const Mark& inner = marks_[place];
  const std::span later = marks_.subspan(place + 1);
  if (!has_complete_ || later.empty() || later[0].ts != inner.ts) return;
  const auto is_beside = [&](const Mark& it) {
    return it.ts == inner.ts && it.phase == Phase::complete && it.tid == inner.tid;
  };
  auto next = std::ranges::partition_point(later, [&](const Mark& it) {
    if (is_beside(it)) return it.has_begun;
    return it.ts == inner.ts &&
           (it.phase < Phase::complete || (it.phase == Phase::complete && it.tid < inner.tid));
  });
  for (; next != later.end() && is_beside(*next) && next->extent > end_of(inner); ++next)
    begin(&*next - marks_.data());
}

void Pairer::put_end(Mark& begin) {
  Mark end{.ts = begin.extent, .tid = begin.tid, .lane = begin.lane};
  if (begin.phase == Phase::begin) end = marks_[begin.extent];
  end.name = begin.name;
  begin.has_ended = true;
  put_event(end, Kind::end, begin.overlaps ? std::optional(made_id(begin)) : std::nullopt);
}

// What is still open inside it ends at the same time, since it nests.
void Pairer::end(Place place) {
  Mark& mark = marks_[place];
  if (mark.overlaps) return put_end(mark);
  for (std::vector<Place>& open = thread_of(mark).open; !mark.has_ended; open.pop_back())
    put_end(marks_[open.back()]);
}

void Pairer::end_until(std::int64_t ts) {
  for (; !endings_.empty() && endings_.top().ts <= ts; endings_.pop()) end(endings_.top().begin);
}

// weft's spans do not share a name and an id while they are open, but these may.
void Pairer::begin_async(Place place) {
  const Mark& mark = marks_[place];
  const std::int32_t process = process_of(mark);
  const auto other = open_asyncs_.lower_bound({mark.extent, mark.name, process, 0});
  const bool is_taken = other != open_asyncs_.end() &&
                        other->first < AsyncKey(mark.extent, mark.name, process, kNoName);
  const std::uint64_t id = is_taken ? made_id(mark) : mark.extent;
  put_event(mark, Kind::begin, id);
  // Ids mostly count up, so the first is likely to be one that never ends.
  if (open_asyncs_.size() >= kMostOpenAsyncs) open_asyncs_.erase(open_asyncs_.begin());
  open_asyncs_[{mark.extent, mark.name, process, mark.scope}].push_back({place, id});
}

// Failing one of its own name and process, it takes the latest that fits.
Pairer::OpenAsyncs::iterator Pairer::find_begin(const Mark& end) {
  auto found = open_asyncs_.find({end.extent, end.name, process_of(end), end.scope});
  if (found != open_asyncs_.end()) return found;
  auto next = open_asyncs_.lower_bound({end.extent, end.name != kNoName ? end.name : 0, 0, 0});
  std::pair<bool, Place> best;
  for (auto left = kLongestSearch; left != 0 && next != open_asyncs_.end(); --left, ++next) {
    const auto& [id, name, process, scope] = next->first;
    if (id != end.extent || (end.name != kNoName && name != end.name)) break;
    const std::pair fit(process == process_of(end), next->second.back().begin);
    if (scope != end.scope || fit < best) continue;
    best = fit;
    found = next;
  }
  return found;
}

void Pairer::end_async(Mark end) {
  const auto found = find_begin(end);
  if (found == open_asyncs_.end()) return put_event(end, Kind::end, made_id(end));
  const auto [place, id] = found->second.back();
  found->second.pop_back();
  if (found->second.empty()) open_asyncs_.erase(found);
  const Mark& begin = marks_[place];
  end.name = begin.name;
  // A span stays in one process.
  if (process_of(end) != process_of(begin)) end.tid = begin.tid;
  put_event(end, Kind::end, id);
}

void Pairer::put(Place place) {
  const Mark& mark = marks_[place];
  switch (mark.phase) {
    case Phase::begin:
      begin_those_around(place);
      return begin(place);
    case Phase::complete:
      return begin(place);
    case Phase::end:
      // With an id, it cannot be taken for the end of a span around it.
      return mark.extent != kNoPartner ? end(mark.extent)
                                       : put_event(mark, Kind::end, made_id(mark));
    case Phase::async_begin:
      return begin_async(place);
    case Phase::async_end:
      return end_async(mark);
    case Phase::loss:
      return table_.add_loss(mark.ts, mark.lane, mark.fields);
    default:
      return put_event(mark, mark.phase == Phase::counter ? Kind::counter : Kind::instant);
  }
}

void Pairer::finish() {
  const std::span<std::uint8_t> bytes = spilled_.finish();
  marks_ = {reinterpret_cast<Mark*>(bytes.data()), count_};
  const auto in_order = [this](const Mark& a, const Mark& b) { return is_before(a, b); };
  if (!std::ranges::is_sorted(marks_, in_order)) std::ranges::sort(marks_, in_order);
  if (has_pairs_) pair_begins_and_ends();
  for (Place place = 0; place < marks_.size(); ++place) {
    end_until(marks_[place].ts);
    put(place);
  }
  end_until(kNever);
  table_.finish(Table::Order::as_added);
}

}  // namespace weft::imported
