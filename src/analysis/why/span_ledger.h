#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/why.h"
#include "analysis/why/ranges.h"
#include "model/spans.h"

namespace weft::why {

// Adds up, within some ranges, the time that threads spend in each nesting of scoped spans. A span
// that is not whole counts for as long as it is known.
class SpanLedger final : SpanListener {
 public:
  // Takes the spans of `only`, or else of every thread. Of the thread of `parent`, a scoped span,
  // it takes just those inside it, and those with an id too. All must outlive the ledger.
  SpanLedger(const Timeline& timeline, const Ranges& ranges, ThreadDirectory& directory,
             std::optional<std::int32_t> only, const Subject* parent)
      : ranges_(ranges),
        directory_(directory),
        only_(only),
        parent_(parent),
        tracker_(timeline, directory, *this) {}

  // Takes one machine's program events and losses in time order.
  void add(const Event& event);

  struct Result {
    const Thread* thread;
    SpanTree spans;
    bool is_parents;
  };
  // Leaves out the threads and spans that have no time in the ranges.
  std::vector<Result> finish();

  bool met_loss() const { return met_loss_; }

 private:
  // A span's tag is its node, or one of these. The parent's is kRoot.
  static constexpr std::uint32_t kRoot = UINT32_MAX;
  static constexpr std::uint32_t kUnlisted = kRoot - 1;

  struct Node {
    std::uint32_t name;
    std::uint32_t parent;
    bool has_id;
    std::uint64_t count = 0;
    std::int64_t ns = 0;
    std::int64_t longest_ns = 0;
    std::int64_t longest_begin = 0;
    std::int64_t longest_end = 0;
    bool longest_has_ended = false;
  };
  enum class Stage : std::uint8_t { plain, before_parent, in_parent, after_parent };
  struct Tree {
    const Thread* thread = nullptr;
    std::uint32_t part = 0;
    std::int32_t tid = kNoThread;  // as its events have it
    Stage stage = Stage::plain;
    std::vector<Node> nodes;
  };

  void begin(Span& span, const Event& event) override;
  void end(const Span& span, const Event& event) override;

  Tree& tree_of(const Span& span);
  std::uint32_t node_of(Tree& tree, const Span& span) const;
  void count(Tree& tree, std::uint32_t place, const Span& span, std::int64_t end);
  void end_only(Tree& tree, const Span& span, std::int64_t end);
  void list(const Tree& tree, std::uint32_t parent, std::uint32_t depth, SpanTree& spans) const;

  const Ranges& ranges_;
  ThreadDirectory& directory_;
  const std::optional<std::int32_t> only_;
  const Subject* const parent_;
  SpanTracker tracker_;
  FlatMap<Tree> trees_;
  std::int64_t lost_until_ = INT64_MIN;
  bool met_loss_ = false;
};

}  // namespace weft::why
