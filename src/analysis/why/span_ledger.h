#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/why.h"
#include "analysis/why/ranges.h"
#include "timeline/threads.h"

namespace weft::why {

// Adds up, within some ranges, the time that threads spend in each nesting of scoped spans. Unlike
// a SpanPairer, it also counts spans that began before its first event or end after its last.
class SpanLedger {
 public:
  // Takes the spans of `only`, or else of every thread. Of the thread of `parent`, a scoped span,
  // it takes just those inside it, and those with an id too. All must outlive the ledger.
  SpanLedger(const Ranges& ranges, ThreadDirectory& directory, std::optional<std::int32_t> only,
             const Subject* parent)
      : ranges_(ranges), directory_(directory), only_(only), parent_(parent) {}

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
  static constexpr std::uint32_t kRoot = UINT32_MAX;
  static constexpr std::uint32_t kUnlisted = kRoot - 1;

  struct Rule {
    const std::string* name;
    const Field* id;
  };
  struct Node {
    const std::string* name;
    std::uint32_t parent;
    bool has_id;
    std::uint64_t count = 0;
    std::int64_t ns = 0;
    std::int64_t longest_ns = 0;
    std::int64_t longest_begin = 0;
    std::int64_t longest_end = 0;
    bool longest_has_ended = false;
  };
  struct Open {
    const std::string* name;
    std::uint32_t node;
    std::int64_t begin;  // INT64_MIN if it was not read
  };
  enum class Stage : std::uint8_t { plain, before_parent, in_parent, after_parent };
  struct Stack {
    const Thread* thread = nullptr;
    std::uint32_t part = 0;
    std::int32_t tid = kNoThread;  // as its events have it
    Stage stage = Stage::plain;
    bool is_opened = false;
    std::vector<Node> nodes;
    std::vector<Open> opens;
  };

  Stack& stack_of(const Event& event);
  static std::uint32_t node_of(Stack& stack, const std::string* name, bool has_id);
  void close(Stack& stack, const Open& open, std::int64_t end, bool has_ended = true);
  // These stop counting, and do not say that the spans ended.
  void close_all(Stack& stack, std::int64_t end);
  void close_all_with_ids(std::int64_t end);
  void begin_scoped(Stack& stack, const Event& event, const Rule& rule);
  void end_scoped(Stack& stack, const Event& event, const Rule& rule);
  void end_unread(Stack& stack, const Event& event, const Rule& rule);
  void add_with_id(Stack& stack, const Event& event, const Rule& rule);
  void lose(const Event& event);
  static void list(const Stack& stack, std::uint32_t parent, std::uint32_t depth, SpanTree& tree);

  const Ranges& ranges_;
  ThreadDirectory& directory_;
  const std::optional<std::int32_t> only_;
  const Subject* const parent_;
  FlatMap<Rule> rules_;
  std::set<std::string> names_;
  FlatMap<Stack> stacks_;
  std::vector<Stack*> opened_;  // those that have had an open span since the last loss
  Stack* parents_stack_ = nullptr;
  std::map<std::pair<const std::string*, std::uint64_t>, Open> by_id_;  // inside the parent
  std::int64_t lost_until_ = INT64_MIN;
  bool met_loss_ = false;
  std::string scratch_;
};

}  // namespace weft::why
