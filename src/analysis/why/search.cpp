#include "analysis/why/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/histogram.h"
#include "analysis/why/deadlock.h"
#include "analysis/why/explainer.h"
#include "analysis/why/handover.h"
#include "base/shell.h"
#include "model/open_spans.h"
#include "model/request_ids.h"
#include "model/scheduler.h"
#include "model/spans.h"
#include "timeline/merge_ahead.h"
#include "timeline/picking.h"

namespace weft::why {
namespace {

constexpr std::size_t kSearchChunkSize = 2048;

struct Instance {
  std::uint32_t name = 0;
  std::uint32_t part = 0;
  std::int32_t tid = kNoThread;
  std::int64_t begin = 0;
  std::int64_t duration = 0;
  SpanSlot open = kNoSlot;  // if it never ended
  bool has_id = false;
};

// Of two that are as slow, more can be said of a scoped one.
bool is_slower(const Instance& a, const Instance& b) {
  return std::tie(b.duration, a.has_id, a.begin) < std::tie(a.duration, b.has_id, b.begin);
}

// Keeps the slowest spans, and one span of each name for each narrow band of durations, so that a
// median one is at hand when the median is known.
class Ranking {
 public:
  explicit Ranking(std::size_t top) : top_(top) {}

  void add(const Instance& instance) {
    if (durations_.size() <= instance.name) durations_.resize(instance.name + 1);
    durations_[instance.name].add(instance.duration);
    // Later ones replace earlier ones, which are often part of a program's start.
    samples_.get(band_of(instance), [] { return Instance(); }) = instance;
    rank(instance);
  }

  // An open span is ranked by its age, which is no duration.
  void rank(const Instance& instance) {
    if (slowest_.size() == top_) {
      if (!is_slower(instance, slowest_.front())) return;
      std::pop_heap(slowest_.begin(), slowest_.end(), is_slower);
      slowest_.pop_back();
    }
    slowest_.push_back(instance);
    std::push_heap(slowest_.begin(), slowest_.end(), is_slower);
  }

  std::int64_t least_ranked() const {
    return slowest_.size() == top_ ? slowest_.front().duration : 0;
  }

  std::vector<Instance> take_slowest() {
    std::sort_heap(slowest_.begin(), slowest_.end(), is_slower);
    return std::move(slowest_);
  }

  const Histogram& durations_of(std::uint32_t name) {
    if (durations_.size() <= name) durations_.resize(name + 1);
    return durations_[name];
  }

  Instance median_of(std::uint32_t name) {
    const auto median = static_cast<std::int64_t>(durations_[name].percentile(50));
    const auto distance = [&](const Instance& sample) {
      return sample.name == name ? std::abs(sample.duration - median) : INT64_MAX;
    };
    const std::deque<Instance>& samples = samples_.values();
    return *std::min_element(samples.begin(), samples.end(), [&](const auto& a, const auto& b) {
      return distance(a) < distance(b);
    });
  }

 private:
  static std::uint64_t band_of(const Instance& instance) {
    return std::uint64_t{instance.name} << 16 | Histogram::bucket_of(instance.duration);
  }

  const std::size_t top_;
  std::vector<Instance> slowest_;  // a heap, with the fastest in front
  std::vector<Histogram> durations_;
  FlatMap<Instance> samples_;
};

Merge open_part(const Part& part, const Selection& times, Progress& progress) {
  std::vector<std::unique_ptr<Source>> sources;
  for (std::unique_ptr<Source>& source : part.trace->open_sources(part.time)) {
    progress.total += source->bytes_total();
    sources.push_back(
        std::make_unique<SelectedSource>(std::move(source), times, nullptr, progress));
  }
  return Merge(std::move(sources));
}

bool is_on(const Part& part, const std::optional<ThreadChoice>& choice) {
  return !choice || choice->host.empty() || choice->host == part.host;
}

// Pairs spans and ranks the wanted ones. Pairing must see every begin and end, wanted or not.
class Search final : SpanListener {
 public:
  Search(const Timeline& timeline, const Selection& selection, const SpanChoice& choice,
         Problems& problems)
      : timeline_(timeline),
        selection_(selection),
        choice_(choice),
        problems_(problems),
        is_picky_(choice.thread || picks_events(selection)),
        directory_(timeline),
        sieve_(timeline, selection),
        tracker_(timeline, directory_, *this),
        ranking_(choice.top) {}

  void add(const Event& event) {
    const Kind kind = event.type->kind;
    if (kind == Kind::instant || kind == Kind::counter) return;
    saw_loss_ = saw_loss_ || kind == Kind::lost;
    tracker_.add(event, kind != Kind::lost && is_wanted(event));
  }

  Slowest explain_all(Progress& progress) {
    for (const OpenSpan& open :
         find_open_spans(timeline_, tracker_, selection_.to, progress, ranking_.least_ranked())) {
      const Span& span = *open.span;
      if (span.begin > INT64_MAX - open.age()) continue;
      ranking_.rank(
          {span.name, span.part, span.tid, span.begin, open.age(), span.slot, span.has_id});
    }
    Explainer explainer(timeline_, progress);
    Slowest slowest{.unpaired = unpaired_, .saw_loss = saw_loss_, .saw_wrapped = saw_wrapped_};
    std::map<std::uint32_t, Population> populations;
    for (const Instance& instance : ranking_.take_slowest()) {
      Explanation& explanation = slowest.explanations.emplace_back(
          explainer.explain(subject_of(instance), Explainer::Depth::full));
      slowest.saw_loss = slowest.saw_loss || explanation.saw_loss;
      const bool is_open = instance.open != kNoSlot;
      if (is_open) {
        std::vector<Waiter> cycle =
            find_deadlock(timeline_, tracker_, tracker_[instance.open], directory_, progress);
        if (!cycle.empty()) explanation.deadlock = std::move(cycle);
      }
      if (explanation.has_no_thread)
        add_likely_work(explanation, tracker_[instance.open], explainer, progress);
      const Histogram& durations = ranking_.durations_of(instance.name);
      if (durations.count() < (is_open ? 1U : 2U)) continue;
      const auto [place, is_new] = populations.try_emplace(instance.name);
      if (is_new) {
        place->second = {
            durations.count(), static_cast<std::int64_t>(durations.percentile(99)),
            std::make_shared<Explanation>(explainer.explain(
                subject_of(ranking_.median_of(instance.name)), Explainer::Depth::shallow))};
      }
      explanation.population = place->second;
    }
    return slowest;
  }

 private:
  // Of the spans with an id that have one name.
  struct Habit {
    std::int64_t last_begin = INT64_MIN;
    bool changes_threads = false;
  };

  // Whether its thread has served such spans by itself, and has begun none since.
  bool is_kept_by_its_thread(const Span& hung) {
    const Habit& habit = habits_.get(hung.name, [] { return Habit(); });
    bool is_alone = !habit.changes_threads && habit.last_begin < hung.begin;
    tracker_.for_each_open([&](const Span& other) {
      is_alone &= &other == &hung || other.name != hung.name || other.tid != hung.tid;
    });
    return is_alone && hung.author->tid != kNoThread;
  }

  void add_likely_work(Explanation& explanation, const Span& hung, Explainer& explainer,
                       Progress& progress) {
    Subject work = explanation.subject;
    if (const Span* span = find_work_for(timeline_, tracker_, hung, directory_, progress)) {
      work = {span->part,
              span->tid,
              std::min(span->begin, work.end),
              work.end,
              tracker_.names()[span->name],
              true};
    } else if (is_kept_by_its_thread(hung)) {
      work = {hung.part, hung.author->tid, work.begin, work.end, "", true};
    } else {
      return;
    }
    auto likely = std::make_shared<Explanation>(explainer.explain(work, Explainer::Depth::full));
    // Only the watcher shows that the thread is stuck somewhere, and not simply idle.
    if (likely->causes.empty() || (work.name.empty() && likely->causes[0].stack.empty())) return;
    explanation.causes = likely->causes;
    for (Cause& cause : explanation.causes) cause.evidence = Evidence::inferred;
    if (explanation.deadlock.empty()) explanation.deadlock = likely->deadlock;
    explanation.likely_work = std::move(likely);
  }

  void end(const Span& span, const Event& event) override {
    if (span.has_id && span.extent == Span::Extent::whole) {
      Habit& habit = habits_.get(span.name, [] { return Habit(); });
      habit = {std::max(habit.last_begin, span.begin),
               habit.changes_threads || event.tid != span.tid};
    }
    if (!span.is_wanted) return;
    const std::int64_t duration = span.duration_until(event.ts);
    if (span.extent != Span::Extent::whole) {
      ++unpaired_;
    } else if (span.begin > INT64_MAX - duration) [[unlikely]] {
      report_wrapped(span, *event.stream().trace);
    } else {
      ranking_.add({span.name, span.part, span.tid, span.begin, duration, kNoSlot, span.has_id});
    }
  }

  bool is_wanted(const Event& event) {
    const bool has_name = has_name_.get(event.type, [&] {
      // It is only a part of the span that it is for.
      if (is_resume(event.type->name))
        return std::ranges::any_of(choice_.globs, [&](const std::string& glob) {
          return is_resume(glob) && matches_glob(glob, event.type->name);
        });
      return choice_.globs.empty() ||
             std::ranges::any_of(choice_.globs, [&](const std::string& glob) {
               return matches_glob(glob, event.type->name);
             });
    });
    if (!has_name || !is_picky_) return has_name;
    const Thread& author = directory_.author_of(event);
    return (!choice_.thread || std::ranges::count(choice_.thread->tids, author.shown_tid()) != 0) &&
           selection_.cpus.contains(event.stream().cpu) && sieve_.passes(event, &author);
  }

  void report_wrapped(const Span& span, const Trace& trace) {
    saw_wrapped_ = true;
    problems_.damaged(
        fmt::format("{}: the times of the {} that begins at {} ns wrap around\n"
                    "Its events or its clock are damaged, so that span is left out.",
                    trace.path, tracker_.names()[span.name], span.begin));
  }

  Subject subject_of(const Instance& instance) const {
    return {instance.part,
            instance.tid,
            instance.begin,
            instance.begin + instance.duration,
            tracker_.names()[instance.name],
            instance.open != kNoSlot};
  }

  const Timeline& timeline_;
  const Selection& selection_;
  const SpanChoice& choice_;
  Problems& problems_;
  const bool is_picky_;
  ThreadDirectory directory_;
  Sieve sieve_;
  SpanTracker tracker_;
  Ranking ranking_;
  FlatMap<bool> has_name_;
  FlatMap<Habit> habits_;
  std::uint64_t unpaired_ = 0;
  bool saw_loss_ = false;
  bool saw_wrapped_ = false;
};

// From the first event of a part that names a thread to the last. The thread is the last to have
// the number by `times.to`. What `times` will replace is not looked for.
std::optional<Subject> life_in(const Timeline& timeline, const Part& part, std::int32_t tid,
                               const Selection& times, Progress& progress) {
  const Selection all;
  MergeAhead merge(open_part(part, all, progress), kSearchChunkSize);
  ThreadTable threads(timeline);
  Scheduler scheduler(part, part.trace->kernel, threads);
  ThreadDirectory directory(timeline);
  const auto named_in = [&](const Event& event) {
    if (event.stream().domain != Domain::kernel) {
      const Thread& author = directory.author_of(event);
      return author.shown_tid() == tid ? threads.id_of(event.stream(), author) : kNoThreadId;
    }
    const KernelAction& action = scheduler.add(event);
    const bool names_it = action.tid == tid || (action.target == tid && action.has_target());
    return names_it ? scheduler.holder_of(tid) : kNoThreadId;
  };
  const bool needs_first_only = times.from != INT64_MIN && times.to != INT64_MAX;
  std::optional<Subject> life;
  ThreadId thread = kNoThreadId;
  for (auto events = merge.read(); !events.empty(); events = merge.read()) {
    for (const Event& event : events) {
      const ThreadId named = named_in(event);
      if (named == kNoThreadId) continue;
      if (life && event.ts >= times.to) return life;
      if (std::exchange(thread, named) != named)
        life = {part.trace->index, tid, event.ts, event.ts};
      life->end = std::max(life->end, event.ts);
    }
    if (life && (needs_first_only || events.back().ts > times.to)) break;
  }
  return life;
}

}  // namespace

std::vector<std::string> span_names(const Timeline& timeline) {
  std::set<std::string> names;
  for (const Part& part : timeline.parts) {
    for (const EventType* type : part.trace->types()) {
      if (type->kind == Kind::begin) names.insert(type->name);
    }
  }
  return {names.begin(), names.end()};
}

std::vector<std::int32_t> threads_named(const Timeline& timeline, const std::string& host,
                                        const std::string& comm, Progress* progress) {
  std::set<std::int32_t> tids;
  const ThreadChoice machine{host};
  for (const Part& part : timeline.parts) {
    if (!is_on(part, machine)) continue;
    for (const ThreadRecord& record : part.threads) {
      if (record.comm == comm) tids.insert(record.tid != 0 ? record.tid : record.vtid());
    }
    for (const auto& [tid, listed] : part.trace->comms) {
      if (listed == comm) tids.insert(tid);
    }
  }
  const Selection all;
  for (const Part& part : timeline.parts) {
    if (!tids.empty() || progress == nullptr) break;
    if (!is_on(part, machine) || !(has_switches(part) || has_spans(part))) continue;
    ThreadTable threads(timeline);
    Scheduler scheduler(part, part.trace->kernel, threads);
    ThreadDirectory directory(timeline);
    visit_each(open_part(part, all, *progress), kSearchChunkSize, [&](const Event& event) {
      if (event.stream().domain == Domain::kernel) {
        scheduler.add(event);
      } else if (const Thread& author = directory.author_of(event); author.comm == comm) {
        tids.insert(author.shown_tid());
      }
      return true;
    });
    for (const ThreadInfo& thread : threads.all()) {
      if (thread.comm == comm) tids.insert(thread.tid);
    }
  }
  return {tids.upper_bound(0), tids.end()};
}

Slowest explain_slowest(const Timeline& timeline, const Selection& selection,
                        const SpanChoice& choice, Progress& progress, Problems& problems) {
  const Selection times{.from = selection.from, .to = selection.to};
  Search search(timeline, selection, choice, problems);
  // No span reaches from one trace into another, so they need no merging.
  for (const Part& part : timeline.parts) {
    if (!has_spans(part) || !is_on(part, choice.thread)) continue;
    visit_each(open_part(part, times, progress), kSearchChunkSize, [&](const Event& event) {
      search.add(event);
      return true;
    });
  }
  return search.explain_all(progress);
}

std::optional<Subject> find_thread(const Timeline& timeline, const Selection& selection,
                                   const ThreadChoice& choice, Progress& progress) {
  std::optional<Subject> found;
  // A kernel sees all of a thread's life, and its program events only some.
  for (const bool in_kernel : {true, false}) {
    for (const Part& part : timeline.parts) {
      if (!(in_kernel ? has_switches(part) : has_spans(part)) || !is_on(part, choice)) continue;
      if (found && timeline.parts[found->part].machine != part.machine) continue;
      const std::optional<Subject> life =
          life_in(timeline, part, choice.tids.at(0), selection, progress);
      if (!life) continue;
      if (!found) found = life;
      found->begin = std::min(found->begin, life->begin);
      found->end = std::max(found->end, life->end);
    }
    if (found) break;
  }
  // The watcher may have seen it after its last event, or without any.
  for (const Part& part : timeline.parts) {
    if (!is_on(part, choice) || (found && timeline.parts[found->part].machine != part.machine))
      continue;
    if (found && has_switches(timeline.parts[found->part])) break;
    read_samples(timeline, part, found ? found->end : INT64_MIN, selection.to,
                 [&](const Sample& sample) {
                   if (sample.activity.tid != choice.tids.at(0)) return;
                   if (!found)
                     found = {part.trace->index, sample.activity.tid, sample.begin, sample.end};
                   found->end = std::max(found->end, sample.end);
                 });
  }
  if (found && selection.from != INT64_MIN) found->begin = selection.from;
  if (found && selection.to != INT64_MAX) found->end = selection.to;
  return found;
}

}  // namespace weft::why
