#include "model/span_reader.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/shell.h"
#include "base/units.h"
#include "base/workers.h"
#include "model/tasks.h"
#include "timeline/early_end.h"
#include "timeline/picking.h"
#include "timeline/reader.h"

namespace weft {
namespace {

constexpr std::size_t kMostAncestors = 16;   // that a span inherits fields from
constexpr std::size_t kMostInnerNames = 64;  // further ones count as the span's own time

void add_inner(std::vector<InnerTime>& times, std::uint32_t name, std::int64_t ns) {
  for (InnerTime& time : times) {
    if (time.name != name) continue;
    time.ns += std::min(ns, INT64_MAX - time.ns);
    return;
  }
  if (times.size() < kMostInnerNames) times.push_back({name, ns});
}

Value as_value(std::int64_t number) {
  return number < 0 ? Value{}
                    : Value{Value::Type::signed_integer, static_cast<std::uint64_t>(number)};
}

Value value_among(const SpanFields& fields, std::string_view name) {
  const SpanField* field = find_field(fields, name);
  return field != nullptr ? field->value.view() : Value{};
}

}  // namespace

// What is kept of an open span.
struct SpanReader::Begun {
  Event event;  // its bytes are valid only until it is decoded
  bool is_open = false;
  bool is_decoded = false;
  bool is_listed = false;  // in `undecoded_`
  std::int64_t in_children = 0;
  std::vector<InnerTime> inner;

  std::int32_t cpu = kNoCpu;
  std::uint64_t key = 0;
  SpanFields fields;
  SpanFields contexts;

  // A span with an id may outlive its parent.
  std::optional<SpanParent> parent;
  SpanFields inherited;
  std::optional<std::uint64_t> task_parent;  // if it is in a task
};

struct SpanReader::Name {
  struct Test {
    const Filter* filter;
    Predicate predicate;
  };
  bool is_chosen = false;
  std::vector<Test> tests;
};

struct SpanReader::Writer {
  struct Recent {
    std::int64_t begin;
    InnerTime own;
  };
  static constexpr std::size_t kFewRecent = 64;
  // The scoped spans that it has ended, among which one with an id finds its own.
  std::vector<Recent> recent;
  std::size_t most_recent = kFewRecent;
  std::int64_t knows_from = INT64_MIN;  // some that began earlier are forgotten
  std::vector<InnerTime> last_ends;  // the time at which it last ended a span with an id, by name
  std::unordered_map<std::uint64_t, SpanSlot> in_tasks;  // its open spans there, by id

  SpanSlot slot_in_task(std::uint64_t id) const {
    const auto found = in_tasks.find(id);
    return found != in_tasks.end() ? found->second : kNoSlot;
  }

  // When its work on a span with an id began, if it is the one to end that.
  std::int64_t works_since(const Span& span) const {
    const auto last = std::ranges::find(last_ends, span.name, &InnerTime::name);
    return last != last_ends.end() ? std::max(span.begin, last->ns) : span.begin;
  }

  // Adds up the recent spans that no open one with an id would tell apart.
  [[gnu::noinline]] void merge_recent(const SpanTracker& tracker, std::size_t slots) {
    constexpr std::size_t kMostSlots = 4096, kMostSums = 1024;
    if (slots <= kMostSlots) {
      std::map<std::int64_t, std::vector<InnerTime>> sums;
      tracker.for_each_open([&](const Span& span) {
        if (span.has_id) sums[works_since(span)];
      });
      for (const auto& [begin, own] : recent) {
        if (auto later = sums.upper_bound(begin); later != sums.begin())
          add_inner((--later)->second, own.name, own.ns);
      }
      recent.clear();
      for (const auto& [since, times] : sums) {
        for (const InnerTime& time : times) recent.push_back({since, time});
      }
    }
    const auto kept =
        recent.end() - static_cast<std::ptrdiff_t>(std::min(recent.size(), kMostSums));
    for (auto old = recent.begin(); old != kept; ++old)
      knows_from = std::max(knows_from, wrapping_sum(old->begin, 1));
    recent.erase(recent.begin(), kept);
    most_recent = 2 * recent.size() + std::clamp(slots, kFewRecent, kMostSums);
  }
};

SpanReader::SpanReader(const Timeline& timeline, const Selection& selection, Options options)
    : timeline_(timeline),
      selection_(selection),
      options_(std::move(options)),
      is_picky_(picks_events(selection) || !options_.host.empty() || !options_.tids.empty()),
      directory_(timeline),
      tracker_(timeline, directory_, *this) {
  for (const Filter& filter : selection.filters) {
    for (std::string& field : filter.condition.fields()) contexts_.push_back(std::move(field));
  }
  for (const Part& part : timeline.parts) {
    for (const EventType* type : part.trace->types())
      has_ids_ |= type->find_field(Field::Role::span_id) != nullptr;
  }
}

SpanReader::~SpanReader() = default;

inline SpanReader::Name& SpanReader::name_of(std::uint32_t name) {
  while (name >= names_.size()) [[unlikely]] {
      const std::string& text = names()[names_.size()];
      Name& made = names_.emplace_back();
      const auto matches = [&](const std::string& glob) { return matches_glob(glob, text); };
      made.is_chosen = options_.globs.empty() || std::ranges::any_of(options_.globs, matches);
      for (const Filter& filter : selection_.filters) {
        if (filter.selects(text)) made.tests.push_back({&filter, Predicate(filter.condition)});
      }
    }
  return names_[name];
}

inline SpanReader::Writer& SpanReader::writer_of(std::uint32_t part, std::int32_t tid) {
  return writers_.get(std::uint64_t{part} << 32 | static_cast<std::uint32_t>(tid),
                      [] { return Writer(); });
}

SpanReader::Begun& SpanReader::decoded(SpanSlot slot) {
  Begun& begun = begun_[slot];
  if (std::exchange(begun.is_decoded, true)) return begun;
  const Event& event = begun.event;
  begun.cpu = event.stream().cpu;
  if (options_.wants_rejected) begun.key = SpanVerdicts::key_of(event);
  read_fields(event, begun.fields, options_.show);
  begun.contexts.clear();
  for (const std::string& name : contexts_) {
    const Field* field = event.type->find_field(name);
    if (field != nullptr && field->role != Field::Role::payload)
      begun.contexts.push_back({name, KeptValue(event.type->read(event, *field, scratch_))});
  }
  return begun;
}

void SpanReader::gather_inherited(SpanSlot parent, SpanFields& fields) {
  fields.clear();
  for (std::size_t depth = 0; parent != kNoSlot && depth < kMostAncestors; ++depth) {
    for (const SpanField& field : decoded(parent).fields) {
      if (find_field(fields, field.name) == nullptr) fields.push_back(field);
    }
    parent = tracker_[parent].parent;
  }
}

void SpanReader::begin(Span& span, const Event& event) {
  if (span.slot >= begun_.size()) [[unlikely]] {
    begun_.resize(span.slot + 1);
  }
  Begun& begun = begun_[span.slot];
  begun.event = event;
  begun.is_open = true;
  begun.is_decoded = false;
  begun.in_children = 0;
  begun.inner.clear();
  if (!begun.is_listed) [[unlikely]] {
    begun.is_listed = true;
    undecoded_.push_back(span.slot);
  }
  if (!span.has_id) return;
  begun.parent.reset();
  begun.task_parent = task_parent_of(event);
  SpanSlot in_task = kNoSlot;
  if (begun.task_parent) {
    Writer& writer = writer_of(span.part, span.tid);
    in_task = writer.slot_in_task(*begun.task_parent);
    writer.in_tasks[span.id] = span.slot;
  }
  if (const SpanSlot parent = in_task != kNoSlot ? in_task : span.parent; parent != kNoSlot)
    begun.parent = {tracker_[parent].name, tracker_[parent].begin};
  if (in_task == kNoSlot) return gather_inherited(span.parent, begun.inherited);
  begun.inherited = decoded(in_task).fields;
  for (const SpanField& field : begun_[in_task].inherited) {
    if (find_field(begun.inherited, field.name) == nullptr) begun.inherited.push_back(field);
  }
}

const SpanFields& SpanReader::fields_of(const Found& found) {
  found.span.slot != kNoSlot ? void(fields_ = decoded(found.span.slot).fields) : fields_.clear();
  if (found.end != nullptr) add_end_fields(*found.end, fields_, options_.show);
  return fields_;
}

const SpanFields& SpanReader::inherited_by(const Found& found) {
  const Span& span = found.span;
  if (span.has_id && span.slot != kNoSlot) return begun_[span.slot].inherited;
  gather_inherited(span.parent, inherited_);
  return inherited_;
}

std::optional<SpanParent> SpanReader::parent_of(const Found& found) const {
  const Span& span = found.span;
  if (span.has_id && span.slot != kNoSlot) return begun_[span.slot].parent;
  if (span.parent == kNoSlot) return std::nullopt;
  return SpanParent{tracker_[span.parent].name, tracker_[span.parent].begin};
}

SpanWorker SpanReader::worker_of(const Found& found) {
  const Span& span = found.span;
  if (!span.has_id || found.end == nullptr) return {span.author->shown_tid(), span.begin};
  return {directory_.author_of(*found.end).shown_tid(),
          writer_of(span.part, found.end->tid).works_since(span)};
}

bool SpanReader::has_all_inner_times(const Found& found) {
  const Span& span = found.span;
  if (!span.has_id || found.end == nullptr) return true;
  if (span.slot != kNoSlot && begun_[span.slot].task_parent) return true;
  const Writer& writer = writer_of(span.part, found.end->tid);
  return writer.knows_from <= writer.works_since(span);
}

std::span<const InnerTime> SpanReader::inner_times_of(const Found& found) {
  if (!found.span.has_id || (found.span.slot != kNoSlot && begun_[found.span.slot].task_parent))
    return begun_[found.span.slot].inner;
  inner_.clear();
  if (found.end == nullptr) return inner_;
  const std::int64_t since = worker_of(found).since;
  for (const auto& [begin, own] : writer_of(found.span.part, found.end->tid).recent) {
    if (begin >= since) add_inner(inner_, own.name, own.ns);
  }
  return inner_;
}

SpanPlace SpanReader::place_of(const Found& found) const {
  const Span& span = found.span;
  return {span.part,          span.tid,
          span.begin,         wrapping_sum(span.begin, found.duration()),
          names()[span.name], span.extent == Span::Extent::open};
}

std::uint64_t SpanReader::key_of_begin(const Found& found) const {
  const Begun& begun = begun_[found.span.slot];
  return begun.is_decoded ? begun.key : SpanVerdicts::key_of(begun.event);
}

// Of its begin, or else of the one event that it has.
Value SpanReader::own_value(const Found& found, std::string_view field) {
  const Span& span = found.span;
  const Begun* begun = span.slot != kNoSlot ? &begun_[span.slot] : nullptr;
  std::int32_t cpu = kNoCpu;
  if (begun != nullptr && begun->is_decoded) {
    for (const SpanFields* fields : {&begun->fields, &begun->contexts}) {
      if (const SpanField* kept = find_field(*fields, field)) return kept->value.view();
    }
    cpu = begun->cpu;
  } else {
    const Event& event = begun != nullptr ? begun->event : *found.end;
    if (const Field* own = event.type->find_field(field))
      return event.type->read(event, *own, scratch_);
    cpu = event.stream().cpu;
  }
  if (field == kCpuField) return as_value(cpu);
  if (field == kThreadField) return as_value(span.author->shown_tid());
  if (field != kCommField) return {};
  const std::string& comm = span.author->comm;
  return {Value::Type::text, 0, comm.empty() ? "<...>" : std::string_view(comm)};
}

Value SpanReader::value_of(const Found& found, const std::string& field, bool may_inherit) {
  const std::string_view bare = bare_field(field);
  // As inherited_by() would say, without its copying.
  const auto inherited = [&] {
    const Span& span = found.span;
    if (span.has_id && span.slot != kNoSlot) return value_among(begun_[span.slot].inherited, bare);
    SpanSlot parent = span.parent;
    for (std::size_t depth = 0; parent != kNoSlot && depth < kMostAncestors; ++depth) {
      if (const SpanField* kept = find_field(decoded(parent).fields, bare))
        return kept->value.view();
      parent = tracker_[parent].parent;
    }
    return Value{};
  };
  if (field.starts_with(kOfParent)) return inherited();
  Value value = bare == field ? own_value(found, field) : Value{};
  if (value.type == Value::Type::null && found.end != nullptr) {
    if (const Field* own = found.end->type->find_field(bare))
      value = found.end->type->read(*found.end, *own, scratch_);
  }
  if (value.type != Value::Type::null || bare != field) return value;
  if (field == kDurationField) return found.has_duration ? as_value(found.duration()) : Value{};
  return may_inherit ? inherited() : Value{};
}

[[gnu::noinline]] bool SpanReader::passes_filters(const Found& found, Name& name) {
  const Part& part = timeline_.parts[found.span.part];
  if ((!options_.host.empty() && options_.host != part.host) ||
      (!options_.tids.empty() &&
       std::ranges::count(options_.tids, found.span.author->shown_tid()) == 0)) {
    return false;
  }
  if (!selection_.cpus.ranges.empty()) {
    const SpanSlot slot = found.span.slot;
    if (!selection_.cpus.contains(slot != kNoSlot ? decoded(slot).cpu : found.end->stream().cpu))
      return false;
  }
  const auto applies = [&](const Filter& filter) {
    return !filter.input || filter.input == part.input;
  };
  bool is_included = std::ranges::none_of(selection_.filters, [&](const Filter& filter) {
    return !filter.excludes && applies(filter);
  });
  for (Name::Test& test : name.tests) {
    const Filter& filter = *test.filter;
    if (!applies(filter) || (is_included && !filter.excludes)) continue;
    const auto look_up = [&](const std::string& field) {
      return filter.is_of_spans
                 ? value_of(found, field, std::ranges::count(filter.inherited, field) != 0)
                 : own_value(found, field);
    };
    if (!test.predicate.holds(std::cref(look_up), *part.trace)) continue;
    if (filter.excludes) return false;
    is_included = true;
  }
  return is_included;
}

inline void SpanReader::offer(Found found) {
  Name& name = name_of(found.span.name);
  if (!name.is_chosen) return;
  if (is_picky_) found.passes = passes_filters(found, name);
  if (found.passes || options_.wants_rejected) visitor_->visit(found);
}

inline void SpanReader::note_time(const Span& span, const Event& end) {
  const Begun& begun = begun_[span.slot];
  if (span.has_id && !begun.task_parent) {
    std::vector<InnerTime>& ends = writer_of(span.part, end.tid).last_ends;
    const auto last = std::ranges::find(ends, span.name, &InnerTime::name);
    (last != ends.end() ? *last : ends.emplace_back()) = {span.name, end.ts};
    return;
  }
  const std::int64_t duration = span.duration_until(end.ts);
  const InnerTime own{span.name, std::max<std::int64_t>(duration - begun.in_children, 0)};
  const SpanSlot above =
      span.has_id ? writer_of(span.part, span.tid).slot_in_task(*begun.task_parent) : span.parent;
  if (above != kNoSlot) {
    Begun& parent = begun_[above];
    parent.in_children += std::min(duration, INT64_MAX - parent.in_children);
    add_inner(parent.inner, own.name, own.ns);
    for (const InnerTime& time : begun.inner) add_inner(parent.inner, time.name, time.ns);
  }
  if (!has_ids_ || span.has_id) return;
  Writer& writer = writer_of(span.part, end.tid);
  writer.recent.push_back({span.begin, own});
  if (writer.recent.size() >= writer.most_recent) writer.merge_recent(tracker_, begun_.size());
}

void SpanReader::end(const Span& span, const Event& event) {
  const bool is_whole = span.extent == Span::Extent::whole;
  const bool has_begin = span.extent != Span::Extent::end_only;
  offer({span, is_whole || !has_begin ? &event : nullptr, event.ts, is_whole});
  if (is_whole && options_.wants_inner_times) note_time(span, event);
  if (!has_begin) return;
  begun_[span.slot].is_open = false;
  if (span.has_id && begun_[span.slot].task_parent)
    writer_of(span.part, span.tid).in_tasks.erase(span.id);
}

void SpanReader::add(std::span<const Event> events) {
  tracker_.add(events, true);
  for (const SpanSlot slot : undecoded_) {
    begun_[slot].is_listed = false;
    if (begun_[slot].is_open) decoded(slot);
  }
  undecoded_.clear();
}

void SpanReader::read(Visitor& visitor, Progress& progress) {
  visitor_ = &visitor;
  const Selection times{.from = selection_.from, .to = selection_.to};
  Reader reader(timeline_, times, Authors::none, progress);
  std::vector<std::unique_ptr<Source>> sources;
  for (const Part& part : timeline_.parts) {
    const bool is_needed = has_spans(part);
    for (std::unique_ptr<Source>& source : open_part_sources(part)) {
      is_needed ? sources.push_back(std::move(source))
                : void(progress.done += source->bytes_total());
    }
  }
  reader.resume(std::move(sources));
  struct alignas(64) Counts {
    std::uint64_t events = 0;
    std::uint64_t lost = 0;
  };
  std::vector<Counts> counts(usable_cpus(2));
  // One thread merges a chunk while the other pairs the one before.
  read_in_parallel(
      reader, counts.size(),
      [&, loss = &loss_type()](std::size_t worker, const Chunk& chunk) {
        counts[worker].events += chunk.events.size();
        for (const Event& event : chunk.events) {
          if (event.type != loss) [[likely]]
            continue;
          if (event.stream().domain != Domain::kernel &&
              event.loss().reason != LossReason::overwritten)
            counts[worker].lost +=
                std::min<std::uint64_t>(event.loss().count.value_or(1), UINT32_MAX);
        }
      },
      [&](std::size_t, const Chunk& chunk) {
        add(chunk.events);
        return true;
      });
  losses_.has_any = reader.saw_loss();
  for (const Counts& count : counts) {
    events_ += count.events;
    losses_.events += count.lost;
  }
  std::vector<bool> has_age(begun_.size());
  for (const OpenSpan& open : find_open_spans(timeline_, tracker_, selection_.to, progress)) {
    has_age[open.span->slot] = true;
    offer({*open.span, nullptr, open.until, true});
  }
  tracker_.for_each_open([&](const Span& span) {
    if (!has_age[span.slot]) offer({span, nullptr, span.begin, false});
  });
}

std::shared_ptr<const SpanVerdicts> judge_spans(const Timeline& timeline,
                                                const Selection& selection, Progress& progress) {
  // Either list gives the answer, so one may be given up.
  static constexpr std::size_t kMostKeys = 1 << 23;
  struct Judge final : SpanReader::Visitor {
    Judge(const Timeline& timeline, const Selection& of)
        : selection(of), reader(timeline, of, {.wants_rejected = true}) {}

    void visit(const SpanReader::Found& found) override {
      const std::uint32_t name = found.span.name;
      auto& keys = lists[found.passes];
      if (!keys || !matters.get(name, [&] { return selection.judges_whole(reader.names()[name]); }))
        return;
      if (found.span.slot != kNoSlot) keys->push_back(reader.key_of_begin(found));
      if (found.end != nullptr) keys->push_back(SpanVerdicts::key_of(*found.end));
      if (keys->size() + 2 > kMostKeys) keys.reset();
      if (lists[0] || lists[1]) return;
      fail(
          "over {0} spans pass the filters, and over {0} do not\n"
          "Read a part with --from and --to, or use `weft spans` or `weft compare`, which have no "
          "such limit.",
          format_count(kMostKeys / 2 - 1));
    }

    const Selection& selection;
    SpanReader reader;
    FlatMap<bool> matters;
    std::optional<std::vector<std::uint64_t>> lists[2] = {std::vector<std::uint64_t>(),
                                                          std::vector<std::uint64_t>()};
  } judge(timeline, selection);
  judge.reader.read(judge, progress);
  const bool lists_passed = judge.lists[true].has_value();
  auto verdicts = std::make_shared<SpanVerdicts>(
      SpanVerdicts{std::move(*judge.lists[lists_passed]), lists_passed});
  std::ranges::sort(verdicts->keys);
  return verdicts;
}

}  // namespace weft
