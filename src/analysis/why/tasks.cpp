#include "analysis/why/tasks.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "model/spans.h"
#include "model/tasks.h"
#include "model/window.h"
#include "recording/python.h"
#include "timeline/samples.h"

namespace weft::why {
namespace {

class DescendantFinder final : SpanListener {
 public:
  DescendantFinder(Inquirer& inquirer, const Subject& subject)
      : subject_(subject), tracker_(inquirer.timeline(), inquirer.directory(), *this) {}

  bool add(const Event& event) {
    tracker_.add(event, true);
    return id_ || event.ts <= subject_.begin;
  }

  std::optional<TaskSpan> finish() {
    if (!id_) return std::nullopt;
    tracker_.for_each_open([this](const Span& span) { count(span, subject_.end); });
    TaskSpan found{*id_};
    list(kSubject, found.children);
    return found;
  }

 private:
  // A span's tag is its node. What is beyond the last counts as its parent's own time.
  static constexpr std::uint32_t kSubject = 0;
  static constexpr std::uint32_t kMostTaskNodes = 256;
  static constexpr std::uint32_t kUnrelated = UINT32_MAX;

  struct Node {
    std::uint32_t parent = kUnrelated;
    SpanTime time;
    std::int64_t until = INT64_MIN;  // its spans' time is counted up to here
    std::size_t open = 0;
  };

  void begin(Span& span, const Event& event) override {
    span.tag = kUnrelated;
    const std::optional<std::uint64_t> parent = task_parent_of(event);
    if (!parent || !span.has_id) return;
    if (!id_) {
      if (event.ts != subject_.begin || event.tid != subject_.tid ||
          event.type->name != subject_.name) {
        return;
      }
      id_ = span.id;
      process_ = span.author->process;
      nodes_by_id_[span.id] = kSubject;
      return;
    }
    const auto above = nodes_by_id_.find(*parent);
    if (span.author->process != process_ || above == nodes_by_id_.end()) return;
    auto node = std::ranges::find_if(nodes_, [&](const Node& it) {
      return it.parent == above->second && it.time.name == event.type->name;
    });
    if (node == nodes_.end()) {
      if (nodes_.size() == kMostTaskNodes) return;
      const std::uint32_t depth =
          above->second == kSubject ? 0 : nodes_[above->second].time.depth + 1;
      node = nodes_.insert(node, {above->second, {.name = event.type->name, .depth = depth}});
    }
    nodes_by_id_[span.id] = span.tag = node - nodes_.begin();
    if (node->open++ == 0) node->until = span.begin;
  }

  void end(const Span& span, const Event& event) override {
    if (span.extent != Span::Extent::end_only) count(span, event.ts);
  }

  // Time in which several of a name were open counts once.
  void count(const Span& span, std::int64_t end) {
    if (span.tag == kUnrelated) return;
    nodes_by_id_.erase(span.id);
    Node& node = nodes_[span.tag];
    SpanTime& time = node.time;
    --node.open;
    time.ns += std::max<std::int64_t>(wrapping_difference(end, node.until), 0);
    node.until = std::max(node.until, end);
    const std::int64_t ns = span.duration_until(end);
    if (time.count++ != 0 && ns <= time.longest.end - time.longest.begin) return;
    time.has_ended = span.extent == Span::Extent::whole;
    time.longest = {span.part, span.tid, span.begin, span.begin + ns, time.name};
  }

  void list(std::uint32_t parent, SpanTree& spans) const {
    std::vector<const Node*> children;
    for (const Node& node : nodes_) {
      if (node.parent == parent) children.push_back(&node);
    }
    std::ranges::stable_sort(children, std::greater(), [](const Node* it) { return it->time.ns; });
    for (const Node* child : children) {
      spans.push_back(child->time);
      list(child - nodes_.data(), spans);
    }
  }

  const Subject& subject_;
  SpanTracker tracker_;
  std::optional<std::uint64_t> id_;
  std::uint64_t process_ = 0;
  std::vector<Node> nodes_{1};
  std::unordered_map<std::uint64_t, std::uint32_t> nodes_by_id_;  // of the open ones
};

// What the watcher saw of a task while it was suspended.
struct Suspensions {
  Ranges all;
  Ranges waiting;  // up to the last time in each await at which the loop slept
  std::int64_t idle_ns = 0;
  std::string idle_call;
  StackTally stacks;  // of `waiting`
  StackTally all_stacks;
};

Suspensions read_suspensions(const Timeline& timeline, std::uint64_t id, const Question& whole) {
  Suspensions seen;
  const std::string target = await_target(id);
  Stack last;
  std::int64_t since = INT64_MIN;  // of this await, and not yet known to be waiting
  std::int64_t until = INT64_MIN;
  const auto add = [&](const Sample& sample) {
    const Activity& it = sample.activity;
    if (it.tid != whole.tid || it.target != target || sample.begin < until) return;
    Stack stack = sample.stack();
    if (sample.begin != until || stack != last) since = sample.begin;
    last = std::move(stack);
    until = sample.end;
    seen.all.append(whole.ranges, sample.begin, until);
    seen.all_stacks.add(last, whole.ranges.total_between(sample.begin, until));
    if (it.syscall.empty()) return;
    seen.idle_call = it.syscall;
    seen.idle_ns += whole.ranges.total_between(sample.begin, until);
    seen.waiting.append(whole.ranges, since, until);
    seen.stacks.add(last, whole.ranges.total_between(std::exchange(since, until), until));
  };
  for (const Part& part : timeline.parts) {
    if (part.machine == whole.machine && whole.has_kernel_tid && !whole.ranges.empty())
      read_samples(timeline, part, whole.ranges.begin(), whole.ranges.end(), add, Marks::included);
  }
  return seen;
}

void put_at_awaits(Breakdown& breakdown, const Suspensions& seen) {
  const auto [stack, in_it] = seen.stacks.main_stack();
  if (stack.empty()) return;
  for (Item& item : breakdown.items) {
    if (item.share != Share::blocked || item.syscall != seen.idle_call) continue;
    std::erase_if(breakdown.places, [&](const Place& place) {
      return !place.is_on_cpu && !item.stack.empty() && place.frame == own_frame(item.stack);
    });
    item.stack = stack;
    item.stack_ns =
        static_cast<std::int64_t>(static_cast<__int128>(item.ns) * in_it / seen.stacks.total());
  }
  std::map<Frame, std::int64_t> lines;
  for (const auto& [one, ns] : seen.stacks.stacks()) lines[own_frame(one)] += ns;
  for (const auto& [frame, ns] : lines) breakdown.places.push_back({frame, false, ns});
  std::ranges::stable_sort(breakdown.places, std::greater(), &Place::ns);
}

// Nothing shows when the task was ready, so it is not certain that the others held it up.
void mark_others_work(Breakdown& breakdown, const Suspensions& seen, const Ranges& ranges) {
  const std::int64_t own_ns = ranges.without(seen.all).total();
  for (Item& item : breakdown.items) {
    const bool is_work = item.share == Share::running ||
                         (item.share == Share::blocked && item.agent == Agent::none &&
                          !item.is_on_lock() && !item.syscall.starts_with("epoll_"));
    if (!is_work) continue;
    // Even where the kernel's events give the time, only samples tell whose it was.
    item.evidence = std::max(item.evidence, Evidence::sampled);
    if (item.ns / 2 <= own_ns) continue;
    item.evidence = Evidence::inferred;
    if (item.share == Share::running) item.target = "other tasks";
  }
}

}  // namespace

std::optional<TaskSpan> find_task_span(Inquirer& inquirer, const Subject& subject) {
  const std::array parts = {&inquirer.timeline().parts[subject.part]};
  DescendantFinder finder(inquirer, subject);
  for_each_between(open_window(parts, subject.begin, inquirer.progress()), subject.end,
                   [&](const Event& event) { return finder.add(event); });
  return finder.finish();
}

Answer answer_for_task(Inquirer& inquirer, Replies* replies, TaskSpan& span,
                       const Question& whole) {
  const Suspensions seen = read_suspensions(inquirer.timeline(), span.id, whole);
  // A loop with little else to do waited for this task, so its wakers and servers are the task's.
  const bool is_shared = seen.waiting.total() - seen.idle_ns > whole.ranges.total() / 10;
  Question own = whole;
  if (is_shared) own.ranges = whole.ranges.without(seen.waiting);
  Answer answer = answer_with_replies(inquirer, is_shared ? nullptr : replies, own);
  Breakdown& breakdown = answer.breakdown;
  mark_others_work(breakdown, seen, own.ranges);
  if (is_shared) {
    Item wait{.share = Share::blocked,
              .who = {breakdown.who.host},
              .syscall = seen.idle_call,
              .evidence = Evidence::sampled,
              .ns = seen.waiting.total(),
              .count = 1,
              .is_sampled = true};
    const auto same = std::ranges::find_if(breakdown.items, [&](const Item& item) {
      return item.is_sampled && item.share == wait.share && item.syscall == wait.syscall;
    });
    if (same != breakdown.items.end()) {
      wait.ns += same->ns;
      answer.follow_ups.erase(answer.follow_ups.begin() + (same - breakdown.items.begin()));
      breakdown.items.erase(same);
    }
    answer.add(std::move(wait), {});
    breakdown.ns = whole.ranges.total();
  }
  put_at_awaits(breakdown, seen);
  breakdown.spans = span.children;
  span.awaited_at = seen.all_stacks.main_stack().first;
  return answer;
}

}  // namespace weft::why
