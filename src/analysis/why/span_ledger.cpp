#include "analysis/why/span_ledger.h"

#include <algorithm>

#include "event/suspect.h"
#include "model/gaps.h"

namespace weft::why {
namespace {

// What is beyond these in one thread counts as its parent's own time.
constexpr std::size_t kMostNodes = 256;

}  // namespace

inline SpanLedger::Tree& SpanLedger::tree_of(const Span& span) {
  return trees_.get(std::uint64_t{span.part} << 32 | static_cast<std::uint32_t>(span.tid), [&] {
    const bool is_parents =
        parent_ != nullptr && parent_->part == span.part && parent_->tid == span.tid;
    return Tree{span.author, span.part, span.tid, is_parents ? Stage::before_parent : Stage::plain};
  });
}

std::uint32_t SpanLedger::node_of(Tree& tree, const Span& span) const {
  const std::uint32_t parent = span.parent != kNoSlot ? tracker_[span.parent].tag : kRoot;
  const auto found = std::find_if(tree.nodes.begin(), tree.nodes.end(), [&](const Node& node) {
    return node.name == span.name && node.parent == parent && node.has_id == span.has_id;
  });
  if (found != tree.nodes.end()) return found - tree.nodes.begin();
  if (tree.nodes.size() == kMostNodes) return kUnlisted;
  tree.nodes.push_back({span.name, parent, span.has_id});
  return tree.nodes.size() - 1;
}

void SpanLedger::count(Tree& tree, std::uint32_t place, const Span& span, std::int64_t end) {
  const bool has_begin = span.extent != Span::Extent::end_only;
  const std::int64_t ns = ranges_.total_between(has_begin ? span.begin : lost_until_, end);
  if (ns == 0 || place >= kUnlisted) return;
  if (span.is_loose && tree.stage != Stage::plain) return;  // it may be another fiber's
  Node& node = tree.nodes[place];
  ++node.count;
  node.ns += ns;
  if (ns <= node.longest_ns) return;
  node.longest_ns = ns;
  node.longest_begin = span.begin;
  node.longest_end = end;
  node.longest_has_ended = span.extent == Span::Extent::whole || !has_begin;
}

void SpanLedger::begin(Span& span, const Event& /*event*/) {
  span.tag = kUnlisted;
  if (!span.is_wanted) return;
  Tree& tree = tree_of(span);
  if (!ranges_.empty() && span.begin <= ranges_.end()) tree.thread = span.author;
  if (tree.stage == Stage::in_parent || (tree.stage == Stage::plain && !span.has_id)) {
    span.tag = node_of(tree, span);
  } else if (tree.stage == Stage::before_parent && !span.has_id && span.begin == parent_->begin &&
             tracker_.names()[span.name] == parent_->name) {
    tree.stage = Stage::in_parent;
    span.tag = kRoot;
  }
}

// An end with no begin is of a span around all that the thread has done so far.
void SpanLedger::end_only(Tree& tree, const Span& span, std::int64_t end) {
  if (span.has_id || span.depth != 0 || tree.stage != Stage::plain ||
      tree.nodes.size() == kMostNodes || ranges_.total_between(lost_until_, end) == 0) {
    return;
  }
  const auto node = static_cast<std::uint32_t>(tree.nodes.size());
  // What came before a loss may have been outside it.
  if (!met_loss_) {
    for (Node& other : tree.nodes) other.parent = other.parent == kRoot ? node : other.parent;
  }
  tree.nodes.push_back({span.name, kRoot, false});
  count(tree, node, span, end);
}

void SpanLedger::end(const Span& span, const Event& event) {
  if (!span.is_wanted) return;
  Tree& tree = tree_of(span);
  if (span.extent == Span::Extent::end_only) return end_only(tree, span, event.ts);
  if (span.tag == kRoot) tree.stage = Stage::after_parent;
  count(tree, span.tag, span, event.ts);
}

void SpanLedger::add(const Event& event) {
  const Kind kind = event.type->kind;
  if (kind == Kind::instant || kind == Kind::counter) return;
  if (kind != Kind::lost) {
    const bool wanted = !only_ || directory_.author_of(event).shown_tid() == *only_;
    // Another thread may end a child of the parent.
    if (wanted || parent_ != nullptr) tracker_.add(event, wanted);
    return;
  }
  tracker_.add(event, true);
  if (suspect_of(event) == kNoSuspect) return;
  const std::int64_t until = end_of_gap(event);
  lost_until_ = std::max(lost_until_, until);
  met_loss_ =
      met_loss_ || (!ranges_.empty() && event.ts < ranges_.end() && until >= ranges_.begin());
}

void SpanLedger::list(const Tree& tree, std::uint32_t parent, std::uint32_t depth,
                      SpanTree& spans) const {
  std::vector<const Node*> children;
  for (const Node& node : tree.nodes) {
    if (node.parent == parent && node.ns != 0) children.push_back(&node);
  }
  std::stable_sort(children.begin(), children.end(),
                   [](const Node* a, const Node* b) { return a->ns > b->ns; });
  for (const Node* node : children) {
    const std::string& name = tracker_.names()[node->name];
    const bool has_begin = node->longest_begin != INT64_MIN;
    spans.push_back({.name = name,
                     .depth = depth,
                     .count = node->count,
                     .ns = node->ns,
                     .has_id = node->has_id,
                     .longest = {tree.part, tree.tid, node->longest_begin, node->longest_end,
                                 has_begin ? name : ""},
                     .has_ended = node->longest_has_ended});
    list(tree, node - tree.nodes.data(), depth + 1, spans);
  }
}

std::vector<SpanLedger::Result> SpanLedger::finish() {
  tracker_.for_each_open([&](const Span& span) {
    if (span.is_wanted) count(tree_of(span), span.tag, span, INT64_MAX);
  });
  std::vector<Result> results;
  for (const Tree& tree : trees_.values()) {
    SpanTree spans;
    list(tree, kRoot, 0, spans);
    if (spans.empty()) continue;
    results.push_back({tree.thread, std::move(spans), tree.stage != Stage::plain});
  }
  return results;
}

}  // namespace weft::why
