#include "analysis/hook_spans.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/hook_rule.h"
#include "base/error.h"
#include "base/units.h"
#include "model/gaps.h"
#include "model/thread_table.h"
#include "timeline/derived_spans.h"
#include "timeline/reader.h"

namespace weft {
namespace {

// That of its start, unless other spans have it.
std::string span_name_of(const Hook& hook, const std::vector<const EventType*>& types,
                         const std::vector<std::string>& taken) {
  const auto is_start = [&](const EventType* type) { return hook.start.selects(type->name); };
  const EventType& start = **std::ranges::find_if(types, is_start);
  const bool is_span = start.kind == Kind::begin || start.kind == Kind::end;
  return is_span || std::ranges::count(taken, start.name) != 0 ? hook.text : start.name;
}

// A hook's spans are scoped if they prove to nest in their threads.
class HookSpanFinder {
 public:
  HookSpanFinder(const Timeline& timeline, const std::vector<Hook>& hooks)
      : timeline_(timeline), threads_(timeline) {
    const std::vector<const EventType*> types = types_of(timeline);
    for (const Hook& hook : hooks) {
      check_hook(hook, types);
      const auto is_same = [&](const Pairing& other) { return other.hook.text == hook.text; };
      if (std::ranges::any_of(pairings_, is_same)) continue;
      Pairing& pairing = pairings_.emplace_back(Pairing{hook, static_cast<Name>(names_.size())});
      pairing.overlaps = hook.global;
      names_.push_back(span_name_of(hook, types, names_));
      for (const Part& part : timeline.parts) {
        const auto is_used = [&](const EventType* type) { return HookRule(hook, *type).is_used(); };
        if (std::ranges::any_of(part.trace->types(), is_used))
          pairing.parts.insert(part.trace->index);
      }
    }
  }

  void add(const Event& event, const Thread& author) {
    if (event.type->kind == Kind::lost) return lose(event);
    for (const auto& [pairing, rule] : rules_.get(event.type, [&] { return rules_for(event); })) {
      const ThreadId task = threads_.id_of(event.stream(), author);
      if (const auto key = rule.end_key(event, task)) end(*pairing, *key, event, author);
      start(*pairing, rule, event, author, task);
    }
  }

  // Returns whether a loss cost any pair.
  bool finish(Problems& problems) {
    bool has_lost = false;
    for (Pairing& pairing : pairings_) {
      std::set<ThreadId> hung;
      for (const auto& [key, start] : pairing.starts) {
        pairing.overlaps |= !hung.insert(key.task).second;
        start.spans->add(pairing.name, start.edge, std::nullopt);
      }
      for (auto& [machine, spans] : by_machine_) {
        if (pairing.overlaps) spans.let_overlap(pairing.name);
      }
      tell_of(pairing, problems);
      has_lost |= pairing.lost != 0;
    }
    return has_lost;
  }

  std::map<std::size_t, DerivedSpans> take_spans() { return std::move(by_machine_); }

 private:
  using Name = DerivedSpans::Name;

  struct Start {
    DerivedSpans::Edge edge;
    DerivedSpans* spans;
    std::uint64_t process;
    std::uint64_t number;
  };
  struct Pairing {
    const Hook& hook;
    Name name;
    std::set<std::uint32_t> parts{};  // that have its events
    std::unordered_map<HookKey, Start, HookKey::Hash> starts{};
    std::map<std::int32_t, std::int64_t> gap_until{};  // by HookKey::cpu; kNoCpu's is for all
    bool overlaps = false;
    std::uint64_t lost = 0;
    std::uint64_t unended = 0;
  };
  using Rules = std::vector<std::pair<Pairing*, HookRule>>;

  Rules rules_for(const Event& event) {
    Rules rules;
    for (Pairing& pairing : pairings_) {
      const HookRule rule(pairing.hook, *event.type);
      if (rule.is_used()) rules.emplace_back(&pairing, rule);
    }
    return rules;
  }

  DerivedSpans& spans_of(const Event& event) {
    const Part& part = timeline_.part_of(event.stream());
    const auto [place, is_new] = by_machine_.try_emplace(part.machine, part);
    for (std::size_t i = 0; is_new && i < names_.size(); ++i) place->second.add_name(names_[i]);
    return place->second;
  }

  // A recording's key tells apart the threads of several pid namespaces.
  static DerivedSpans::Edge edge_of(DerivedSpans& spans, const Event& event, const Thread& author,
                                    bool has_fields = true) {
    return spans.edge(event.ts, author, event.tid != kNoThread ? event.tid : author.shown_tid(),
                      event.stream().cpu, has_fields ? &event : nullptr);
  }

  void start(Pairing& pairing, const HookRule& rule, const Event& event, const Thread& author,
             ThreadId task) {
    const bool is_named = !pairing.hook.global && !pairing.hook.task_field.empty();
    const std::int32_t named = rule.named_thread(event).value_or(kNoThread);
    if (is_named) task = threads_.holder_of(timeline_.part_of(event.stream()), named);
    const std::optional<HookKey> key = rule.start_key(event, task);
    if (!key) return;
    if (is_in_gap(pairing, kNoCpu, event.ts) || is_in_gap(pairing, key->cpu, event.ts)) {
      ++pairing.lost;
      return;
    }
    if (pairing.starts.size() == kMostOpenStarts) pairing.unended += drop(pairing, kNoCpu);
    DerivedSpans& spans = spans_of(event);
    const ThreadInfo& info = threads_[task];
    const DerivedSpans::Edge edge =
        is_named ? spans.edge(event.ts, {.pid = info.pid, .tid = named, .comm = info.comm}, named,
                              event.stream().cpu, &event)
                 : edge_of(spans, event, author);
    const auto [place, is_new] = pairing.starts.try_emplace(*key);
    if (!is_new) {
      ++pairing.unended;
      nesting_.erase({key->task, place->second.number});
    }
    place->second = {edge, &spans, author.process, starts_made_++};
    if (!pairing.hook.global) nesting_.emplace(key->task, place->second.number);
  }

  void end(Pairing& pairing, const HookKey& key, const Event& event, const Thread& author) {
    auto node = pairing.starts.extract(key);
    if (node.empty()) {
      DerivedSpans& spans = spans_of(event);
      return spans.add_end_without_begin(pairing.name, edge_of(spans, event, author, false));
    }
    Start& start = node.mapped();
    DerivedSpans::Edge last = edge_of(*start.spans, event, author);
    const auto give = [](const DerivedSpans::Edge& from, DerivedSpans::Edge& to) {
      to.author = from.author;
      to.tid = from.tid;
    };
    if (!pairing.hook.global) {
      const auto inner = nesting_.erase(nesting_.find({key.task, start.number}));
      pairing.overlaps |= inner != nesting_.end() && inner->first == key.task;
      pairing.hook.task_field.empty() ? give(start.edge, last) : give(last, start.edge);
    } else if (event.stream().domain == Domain::kernel || author.process != start.process ||
               &spans_of(event) != start.spans) {
      // The kernel's event may be an interrupt's, in whatever thread happened to run.
      give(start.edge, last);
    }
    start.spans->add(pairing.name, start.edge, last);
  }

  static bool is_in_gap(const Pairing& pairing, std::int32_t cpu, std::int64_t ts) {
    const auto gap = pairing.gap_until.find(cpu);
    return gap != pairing.gap_until.end() && ts < gap->second;
  }

  std::size_t drop(Pairing& pairing, std::int32_t cpu) {
    return std::erase_if(pairing.starts, [&](const auto& open) {
      if (cpu != kNoCpu && open.first.cpu != cpu) return false;
      nesting_.erase({open.first.task, open.second.number});
      return true;
    });
  }

  void lose(const Event& event) {
    for (Pairing& pairing : pairings_) {
      if (!pairing.parts.contains(event.stream().trace->index) ||
          !may_break_pairs(pairing.hook, event.loss())) {
        continue;
      }
      const std::int32_t cpu = pairing.hook.pinned ? event.stream().cpu : kNoCpu;
      std::int64_t& until = pairing.gap_until.try_emplace(cpu, INT64_MIN).first->second;
      until = std::max(until, end_of_gap(event));
      pairing.lost += drop(pairing, cpu);
    }
  }

  static void tell_of(const Pairing& pairing, Problems& problems) {
    if (pairing.lost != 0) {
      problems.warn(
          fmt::format("the hook {}: losses broke {} of its pairs, so a slower one may be missing\n"
                      "`weft stats` shows the losses.",
                      pairing.hook.text, format_count(pairing.lost)));
    }
    if (pairing.unended != 0) {
      problems.warn(fmt::format("the hook {}: {} of its starts had no end before the next start",
                                pairing.hook.text, format_count(pairing.unended)));
    }
  }

  const Timeline& timeline_;
  ThreadTable threads_;
  std::deque<Pairing> pairings_;
  std::vector<std::string> names_;
  FlatMap<Rules> rules_;
  std::map<std::size_t, DerivedSpans> by_machine_;
  std::uint64_t starts_made_ = 0;
  std::set<std::pair<ThreadId, std::uint64_t>> nesting_;  // each task's open starts, in order
};

}  // namespace

bool derive_hook_spans(Timeline& timeline, const std::vector<Hook>& hooks, Problems& problems,
                       Progress& progress) {
  HookSpanFinder finder(timeline, hooks);
  const Selection all;
  Reader reader(timeline, all, Authors::learned, progress);
  reader.resume(open_for_tracking(timeline));
  for (Chunk chunk; reader.read(chunk);) {
    for (std::size_t i = 0; i < chunk.events.size(); ++i)
      finder.add(chunk.events[i], *chunk.authors[i]);
  }
  const bool has_lost = finder.finish(problems);
  for (auto& [machine, spans] : finder.take_spans()) spans.move_to(timeline);
  return has_lost;
}

}  // namespace weft
