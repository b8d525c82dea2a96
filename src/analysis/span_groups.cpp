#include "analysis/span_groups.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "model/span_reader.h"

namespace weft {
namespace {

constexpr std::size_t kMostGroups = 4096;
constexpr std::size_t kSlowestGroups = 256;

// These apply where a span has no field of that name.
enum class Whereabouts : std::uint8_t { none, tid, pid, comm, host };
constexpr std::pair<std::string_view, Whereabouts> kWhereabouts[] = {
    {"tid", Whereabouts::tid},     {"thread", Whereabouts::tid}, {"pid", Whereabouts::pid},
    {"process", Whereabouts::pid}, {"comm", Whereabouts::comm},  {"host", Whereabouts::host}};

class Grouper final : SpanReader::Visitor {
 public:
  Grouper(const Timeline& timeline, const std::vector<std::string>& fields) : timeline_(timeline) {
    for (const std::string& field : fields) {
      const auto* known =
          std::ranges::find(kWhereabouts, field, [](auto& one) { return one.first; });
      otherwise_.push_back(known != std::end(kWhereabouts) ? known->second : Whereabouts::none);
      values_.push_back({field});
    }
  }

  std::vector<GroupedSpans> run(const Selection& selection, Progress& progress) {
    read(selection, progress);
    if (has_dropped_) {
      is_recounting_ = true;
      totals_.clear();
      for (auto& [key, tally] : tallies_) tally.durations = {};
      read(selection, progress);
    }
    std::map<std::string, GroupedSpans> by_name;
    for (const auto& [name, total] : totals_) {
      if (!total.has_fields) continue;
      by_name[names_[name]] = {names_[name], {}, total.other_count, whole_ns(total.other_ns)};
    }
    for (auto& [key, tally] : tallies_) {
      const auto named = by_name.find(names_[tally.name]);
      if (named != by_name.end())
        named->second.groups.push_back({std::move(tally.by), durations_of(tally.durations)});
    }
    std::vector<GroupedSpans> all;
    for (auto& [name, spans] : by_name) {
      std::ranges::sort(spans.groups, [](const SpanGroup& a, const SpanGroup& b) {
        return a.durations.total != b.durations.total ? a.durations.total > b.durations.total
                                                      : a.by < b.by;
      });
      all.push_back(std::move(spans));
    }
    return all;
  }

 private:
  struct GroupTally {
    std::uint32_t name = 0;
    SpanFields by;
    Histogram durations;
    double credit = 0;  // its time, less what each round of dropping has taken from all
  };
  struct Total {
    bool has_fields = false;
    std::uint64_t other_count = 0;
    double other_ns = 0;
  };

  void read(const Selection& selection, Progress& progress) {
    reader_.emplace(timeline_, selection, SpanReader::Options());
    reader_->read(*this, progress);
    names_ = reader_->names();
  }

  Value whereabouts(Whereabouts what, const Span& span) const {
    const Thread& thread = *span.author;
    const auto number = [](std::int32_t id) {
      return id < 0 ? Value{} : Value{Value::Type::signed_integer, static_cast<std::uint64_t>(id)};
    };
    if (what == Whereabouts::tid) return number(thread.shown_tid());
    if (what == Whereabouts::pid) return number(thread.pid != kNoThread ? thread.pid : thread.vpid);
    const std::string& text =
        what == Whereabouts::comm ? thread.comm : timeline_.parts[span.part].host;
    return what == Whereabouts::none || text.empty() ? Value{} : Value{Value::Type::text, 0, text};
  }

  // Misra and Gries's method: a group with a 2,000th of all the time is never dropped.
  void drop_half() {
    has_dropped_ = true;
    std::vector<double> credits;
    std::vector<std::uint64_t> longest;
    for (const auto& [key, tally] : tallies_) {
      credits.push_back(tally.credit);
      longest.push_back(tally.durations.max());
    }
    std::ranges::nth_element(credits, credits.begin() + kMostGroups / 2, std::greater());
    std::ranges::nth_element(longest, longest.begin() + kSlowestGroups, std::greater());
    const double toll = credits[kMostGroups / 2];
    for (auto& [key, tally] : tallies_) tally.credit = std::max(tally.credit - toll, 0.0);
    std::erase_if(tallies_, [&](const auto& entry) {
      return entry.second.credit == 0 && entry.second.durations.max() <= longest[kSlowestGroups];
    });
  }

  void visit(const SpanReader::Found& found) override {
    if (!found.is_whole()) return;
    const auto append = [this](const auto& number) {
      key_.append(reinterpret_cast<const char*>(&number), sizeof number);
    };
    Total& total = totals_[found.span.name];
    key_.clear();
    append(found.span.name);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      KeptValue& value = values_[i].value;
      value = reader_->value_of(found, values_[i].name, otherwise_[i] == Whereabouts::none);
      if (value.type == Value::Type::compound) value = Value{};
      if (value.type == Value::Type::null) value = whereabouts(otherwise_[i], found.span);
      total.has_fields |= value.type != Value::Type::null;
      append(value.type);
      append(value.text.empty() && value.type != Value::Type::text ? value.bits
                                                                   : value.text.size());
      key_ += value.text;
    }
    auto place = tallies_.find(key_);
    if (place == tallies_.end()) {
      if (is_recounting_) {
        ++total.other_count;
        total.other_ns += static_cast<double>(found.duration());
        return;
      }
      if (tallies_.size() == kMostGroups) drop_half();
      place = tallies_.emplace(key_, GroupTally{found.span.name, values_}).first;
    }
    place->second.durations.add(found.duration());
    place->second.credit += static_cast<double>(found.duration());
  }

  const Timeline& timeline_;
  std::optional<SpanReader> reader_;
  std::vector<std::string> names_;
  std::vector<Whereabouts> otherwise_;
  SpanFields values_;  // of the span at hand
  std::string key_;
  std::unordered_map<std::string, GroupTally> tallies_;
  std::map<std::uint32_t, Total> totals_;
  bool has_dropped_ = false;
  bool is_recounting_ = false;
};

}  // namespace

std::vector<std::string> grouping_fields(const Timeline& timeline) {
  std::set<std::string> names = {std::string(kCpuField), std::string(kCommField),
                                 std::string(kThreadField)};
  for (const auto& [name, what] : kWhereabouts) names.emplace(name);
  for (const Part& part : timeline.parts) {
    for (const EventType* type : part.trace->types()) {
      if (type->kind != Kind::begin && type->kind != Kind::end) continue;
      for (const Field& field : type->fields) {
        if (field.role != Field::Role::payload || field.type == Value::Type::compound) continue;
        names.insert(field.name);
        names.insert(std::string(type->kind == Kind::end ? kOfEnd : kOfParent) + field.name);
      }
    }
  }
  return {names.begin(), names.end()};
}

std::vector<GroupedSpans> group_spans(const Timeline& timeline, const Selection& selection,
                                      const std::vector<std::string>& fields, Progress& progress) {
  return Grouper(timeline, fields).run(selection, progress);
}

}  // namespace weft
