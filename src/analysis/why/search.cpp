#include "analysis/why/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/histogram.h"
#include "analysis/why/explainer.h"
#include "analysis/why/window.h"
#include "timeline/kernel_actions.h"
#include "timeline/picking.h"
#include "timeline/spans.h"

namespace weft::why {
namespace {

constexpr std::size_t kChunkSize = 2048;

struct Instance {
  std::uint32_t name = 0;
  std::uint32_t part = 0;
  std::int32_t tid = kNoThread;
  std::int64_t begin = 0;
  std::int64_t duration = 0;
};

bool is_slower(const Instance& a, const Instance& b) {
  return a.duration != b.duration ? a.duration > b.duration : a.begin < b.begin;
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
    if (slowest_.size() == top_) {
      if (!is_slower(instance, slowest_.front())) return;
      std::pop_heap(slowest_.begin(), slowest_.end(), is_slower);
      slowest_.pop_back();
    }
    slowest_.push_back(instance);
    std::push_heap(slowest_.begin(), slowest_.end(), is_slower);
  }

  std::vector<Instance> take_slowest() {
    std::sort_heap(slowest_.begin(), slowest_.end(), is_slower);
    return std::move(slowest_);
  }

  const Histogram& durations_of(std::uint32_t name) const { return durations_[name]; }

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
  // Each power of two has 128 bands, as in a Histogram.
  static std::uint64_t band_of(const Instance& instance) {
    const auto duration = static_cast<std::uint64_t>(instance.duration);
    const std::uint64_t dropped = std::bit_width(duration >> 7 | 1) - 1;
    return std::uint64_t{instance.name} << 16 | ((dropped << 7) + (duration >> dropped));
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
class Search {
 public:
  Search(const Timeline& timeline, const Selection& selection, const SpanChoice& choice,
         Problems& problems)
      : selection_(selection),
        choice_(choice),
        problems_(problems),
        is_picky_(choice.thread || picks_events(selection)),
        directory_(timeline),
        sieve_(timeline, selection),
        pairer_(directory_),
        ranking_(choice.top) {}

  void add(const Event& event) {
    const Kind kind = event.type->kind;
    if (kind == Kind::instant || kind == Kind::counter) return;
    saw_loss_ = saw_loss_ || kind == Kind::lost;
    pairer_.add({&event, 1}, kind != Kind::lost && is_wanted(event), ended_, event.tid);
    if (ended_.empty()) return;
    const Span& span = ended_.front();
    const Trace& trace = *event.stream().trace;
    if (span.begin > INT64_MAX - span.duration) [[unlikely]] {
      report_wrapped(span, trace);
    } else {
      ranking_.add(
          {span.name, trace.index, static_cast<std::int32_t>(span.tag), span.begin, span.duration});
    }
    ended_.clear();
  }

  Slowest explain_with(Explainer& explainer) {
    pairer_.finish();
    Slowest slowest{.saw_loss = saw_loss_, .saw_wrapped = saw_wrapped_};
    for (const SpanPairer::Name& name : pairer_.names()) slowest.unpaired += name.unmatched;
    std::map<std::uint32_t, Population> populations;
    for (const Instance& instance : ranking_.take_slowest()) {
      Explanation& explanation = slowest.explanations.emplace_back(
          explainer.explain(subject_of(instance), Explainer::Depth::full));
      slowest.saw_loss = slowest.saw_loss || explanation.saw_loss;
      const Histogram& durations = ranking_.durations_of(instance.name);
      if (durations.count() < 2) continue;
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
  bool is_wanted(const Event& event) {
    const bool has_name = choice_.name.empty() || has_name_.get(event.type, [&] {
      return event.type->name == choice_.name;
    });
    if (!has_name || !is_picky_) return has_name;
    const Thread& author = directory_.author_of(event);
    return (!choice_.thread || author.shown_tid() == choice_.thread->tid) &&
           selection_.cpus.contains(event.stream().cpu) && sieve_.passes(event, &author);
  }

  void report_wrapped(const Span& span, const Trace& trace) {
    saw_wrapped_ = true;
    problems_.damaged(
        fmt::format("{}: the times of the {} that begins at {} ns wrap around\n"
                    "Its events or its clock are damaged, so that span is left out.",
                    trace.path, pairer_.names()[span.name].text, span.begin));
  }

  Subject subject_of(const Instance& instance) const {
    return {instance.part, instance.tid, instance.begin, instance.begin + instance.duration,
            pairer_.names()[instance.name].text};
  }

  const Selection& selection_;
  const SpanChoice& choice_;
  Problems& problems_;
  const bool is_picky_;
  ThreadDirectory directory_;
  Sieve sieve_;
  SpanPairer pairer_;
  Ranking ranking_;
  FlatMap<bool> has_name_;
  std::vector<Span> ended_;
  bool saw_loss_ = false;
  bool saw_wrapped_ = false;
};

// From the first event of a part that names a thread to the last. `first_only` is quicker.
std::optional<Subject> life_in(const Timeline& timeline, const Part& part, std::int32_t tid,
                               bool first_only, Progress& progress) {
  const Selection all;
  Merge merge = open_part(part, all, progress);
  KernelDecoder decoder(*part.trace);
  ThreadDirectory directory(timeline);
  const auto names_it = [&](const Event& event) {
    if (event.stream().domain != Domain::kernel) {
      return directory.author_of(event).shown_tid() == tid;
    }
    const KernelAction& action = decoder.decode(event);
    return action.tid == tid || action.target == tid;
  };
  std::optional<Subject> life;
  for (MergedEvents merged; !(life && first_only) && merge.read(merged, kChunkSize);) {
    for (const Event& event : merged.events) {
      if (!names_it(event)) continue;
      if (!life) life = Subject{part.trace->index, tid, event.ts, event.ts};
      life->end = std::max(life->end, event.ts);
    }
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

Slowest explain_slowest(const Timeline& timeline, const Selection& selection,
                        const SpanChoice& choice, Progress& progress, Problems& problems) {
  const Selection times{.from = selection.from, .to = selection.to};
  Search search(timeline, selection, choice, problems);
  // No span reaches from one trace into another, so they need no merging.
  for (const Part& part : timeline.parts) {
    if (!has_spans(part) || !is_on(part, choice.thread)) continue;
    Merge merge = open_part(part, times, progress);
    for (MergedEvents merged; merge.read(merged, kChunkSize);) {
      for (const Event& event : merged.events) search.add(event);
    }
  }
  Explainer explainer(timeline, progress);
  return search.explain_with(explainer);
}

std::optional<Subject> find_thread(const Timeline& timeline, const Selection& selection,
                                   const ThreadChoice& choice, Progress& progress) {
  const bool has_end = selection.to != INT64_MAX;
  std::optional<Subject> found;
  // A kernel sees all of a thread's life, and its program events only some.
  for (const auto has_events : {has_switches, has_spans}) {
    for (const Part& part : timeline.parts) {
      if (!has_events(part) || !is_on(part, choice)) continue;
      if (found && timeline.parts[found->part].machine != part.machine) continue;
      const std::optional<Subject> life = life_in(timeline, part, choice.tid, has_end, progress);
      if (!life) continue;
      if (!found) found = life;
      found->begin = std::min(found->begin, life->begin);
      found->end = std::max(found->end, life->end);
    }
    if (found) break;
  }
  if (found && selection.from != INT64_MIN) found->begin = selection.from;
  if (found && has_end) found->end = selection.to;
  return found;
}

}  // namespace weft::why
