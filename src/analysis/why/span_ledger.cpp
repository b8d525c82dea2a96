#include "analysis/why/span_ledger.h"

#include <algorithm>

#include "event/suspect.h"

namespace weft::why {
namespace {

// What is beyond these in one thread counts as its parent's own time.
constexpr std::size_t kMostNodes = 256;
constexpr std::size_t kMostOpen = 4096;

}  // namespace

inline SpanLedger::Stack& SpanLedger::stack_of(const Event& event) {
  const std::uint32_t part = event.stream().trace->index;
  return stacks_.get(std::uint64_t{part} << 32 | static_cast<std::uint32_t>(event.tid), [&] {
    const bool is_parents =
        parent_ != nullptr && parent_->part == part && parent_->tid == event.tid;
    return Stack{
        .part = part, .tid = event.tid, .stage = is_parents ? Stage::before_parent : Stage::plain};
  });
}

std::uint32_t SpanLedger::node_of(Stack& stack, const std::string* name, bool has_id) {
  const std::uint32_t parent = stack.opens.empty() ? kRoot : stack.opens.back().node;
  const auto found = std::find_if(stack.nodes.begin(), stack.nodes.end(), [&](const Node& node) {
    return node.name == name && node.parent == parent && node.has_id == has_id;
  });
  if (found != stack.nodes.end()) return found - stack.nodes.begin();
  if (stack.nodes.size() == kMostNodes) return kUnlisted;
  stack.nodes.push_back({name, parent, has_id});
  return stack.nodes.size() - 1;
}

void SpanLedger::close(Stack& stack, const Open& open, std::int64_t end, bool has_ended) {
  const std::int64_t ns =
      ranges_.total_between(open.begin == INT64_MIN ? lost_until_ : open.begin, end);
  if (ns == 0 || open.node == kUnlisted) return;
  Node& node = stack.nodes[open.node];
  ++node.count;
  node.ns += ns;
  if (ns <= node.longest_ns) return;
  node.longest_ns = ns;
  node.longest_begin = open.begin;
  node.longest_end = end;
  node.longest_has_ended = has_ended;
}

void SpanLedger::close_all(Stack& stack, std::int64_t end) {
  for (const Open& open : stack.opens) close(stack, open, end, false);
  stack.opens.clear();
}

void SpanLedger::close_all_with_ids(std::int64_t end) {
  for (const auto& [key, open] : std::exchange(by_id_, {}))
    close(*parents_stack_, open, end, false);
}

void SpanLedger::begin_scoped(Stack& stack, const Event& event, const Rule& rule) {
  if (stack.opens.size() == kMostOpen) close_all(stack, event.ts);
  if (!std::exchange(stack.is_opened, true)) opened_.push_back(&stack);
  stack.opens.push_back({rule.name, node_of(stack, rule.name, false), event.ts});
}

// An end with no begin is of a span around all that the thread has done so far.
void SpanLedger::end_unread(Stack& stack, const Event& event, const Rule& rule) {
  if (stack.nodes.size() == kMostNodes || ranges_.total_between(lost_until_, event.ts) == 0) return;
  const auto node = static_cast<std::uint32_t>(stack.nodes.size());
  // What came before a loss may have been outside it.
  if (!met_loss_) {
    for (Node& other : stack.nodes) other.parent = other.parent == kRoot ? node : other.parent;
  }
  stack.nodes.push_back({rule.name, kRoot, false});
  close(stack, {rule.name, node, INT64_MIN}, event.ts);
}

void SpanLedger::end_scoped(Stack& stack, const Event& event, const Rule& rule) {
  const auto is_its_begin = [&](const Open& open) { return open.name == rule.name; };
  if (std::none_of(stack.opens.rbegin(), stack.opens.rend(), is_its_begin)) {
    if (stack.stage == Stage::in_parent && *rule.name == parent_->name) {
      close_all(stack, event.ts);
      stack.stage = Stage::after_parent;
    } else if (stack.stage == Stage::plain && stack.opens.empty()) {
      end_unread(stack, event, rule);
    }
    return;
  }
  // A longjmp skips the ends of the spans that it leaves.
  while (!is_its_begin(stack.opens.back())) {
    close(stack, stack.opens.back(), event.ts);
    stack.opens.pop_back();
  }
  close(stack, stack.opens.back(), event.ts);
  stack.opens.pop_back();
}

void SpanLedger::add_with_id(Stack& stack, const Event& event, const Rule& rule) {
  if (parents_stack_ == nullptr || stack.thread->process != parents_stack_->thread->process) return;
  const std::pair key(rule.name, event.type->read(event, *rule.id, scratch_).bits);
  if (event.type->kind == Kind::end) {
    if (const auto open = by_id_.extract(key)) close(*parents_stack_, open.mapped(), event.ts);
  } else if (stack.stage == Stage::in_parent && by_id_.size() < kMostOpen) {
    by_id_[key] = {rule.name, node_of(stack, rule.name, true), event.ts};
  }
}

void SpanLedger::lose(const Event& event) {
  if (suspect_of(event) == kNoSuspect) return;
  const std::int64_t until = std::max(event.ts, event.loss().until);
  // The parent was paired, so the loss was not its thread's.
  for (Stack* stack : std::exchange(opened_, {})) {
    if (stack->stage != Stage::in_parent) close_all(*stack, event.ts);
    stack->is_opened = false;
  }
  close_all_with_ids(event.ts);
  lost_until_ = std::max(lost_until_, until);
  met_loss_ =
      met_loss_ || (!ranges_.empty() && event.ts < ranges_.end() && until >= ranges_.begin());
}

void SpanLedger::add(const Event& event) {
  const Kind kind = event.type->kind;
  if (kind == Kind::lost) return lose(event);
  if (kind != Kind::begin && kind != Kind::end) return;
  const Thread& author = directory_.author_of(event);
  if (only_ && author.shown_tid() != *only_) return;
  Stack& stack = stack_of(event);
  if (stack.thread == nullptr || (!ranges_.empty() && event.ts <= ranges_.end())) {
    stack.thread = &author;
  }
  const Rule& rule = rules_.get(event.type, [&] {
    return Rule{&*names_.insert(event.type->name).first,
                event.type->find_field(Field::Role::span_id)};
  });
  if (rule.id != nullptr) return add_with_id(stack, event, rule);
  if (stack.stage == Stage::before_parent) {
    if (kind != Kind::begin || event.ts != parent_->begin || *rule.name != parent_->name) return;
    stack.stage = Stage::in_parent;
    parents_stack_ = &stack;
  } else if (stack.stage == Stage::in_parent ||
             (stack.stage == Stage::plain && event.ts >= lost_until_)) {
    kind == Kind::begin ? begin_scoped(stack, event, rule) : end_scoped(stack, event, rule);
  }
}

void SpanLedger::list(const Stack& stack, std::uint32_t parent, std::uint32_t depth,
                      SpanTree& tree) {
  std::vector<const Node*> children;
  for (const Node& node : stack.nodes) {
    if (node.parent == parent && node.ns != 0) children.push_back(&node);
  }
  std::stable_sort(children.begin(), children.end(),
                   [](const Node* a, const Node* b) { return a->ns > b->ns; });
  for (const Node* node : children) {
    const bool has_begin = node->longest_begin != INT64_MIN;
    tree.push_back({.name = *node->name,
                    .depth = depth,
                    .count = node->count,
                    .ns = node->ns,
                    .has_id = node->has_id,
                    .longest = {stack.part, stack.tid, node->longest_begin, node->longest_end,
                                has_begin ? *node->name : ""},
                    .has_ended = node->longest_has_ended});
    list(stack, node - stack.nodes.data(), depth + 1, tree);
  }
}

std::vector<SpanLedger::Result> SpanLedger::finish() {
  close_all_with_ids(INT64_MAX);
  std::vector<Result> results;
  for (Stack& stack : stacks_.values()) {
    close_all(stack, INT64_MAX);
    SpanTree spans;
    list(stack, kRoot, 0, spans);
    if (!spans.empty())
      results.push_back({stack.thread, std::move(spans), &stack == parents_stack_});
  }
  return results;
}

}  // namespace weft::why
