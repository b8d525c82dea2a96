#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/flat_map.h"
#include "timeline/threads.h"

namespace weft {

// A begin and its end.
struct Span {
  std::uint32_t name;  // its place in SpanPairer::names()
  std::uint32_t tag;   // what came with its begin
  std::int64_t begin;
  std::int64_t duration;
};

// Whether any of its event types is a begin or an end.
bool has_spans(const Timeline& timeline);

// Pairs begins with ends: scoped spans by thread and nesting, others by process, name and id.
//
// A lost end followed by a lost begin would make two spans look like one. Threads move between a
// trace's streams, so a loss in any of them counts. A scoped span does not survive a loss that may
// be its thread's: one lost begin, nested in it, would lend it the wrong end. A span with an id
// survives one lost event, since it takes two to confuse it.
class SpanPairer {
 public:
  // With more open in one trace, those are given up, so that memory stays bounded.
  static constexpr std::size_t kMostOpen = 1 << 20;

  struct Name {
    std::string text;
    std::uint64_t unmatched = 0;  // wanted begins and ends that have no partner
  };

  explicit SpanPairer(ThreadDirectory& directory) : directory_(directory) {}

  // Takes all events in time order, and appends the spans that they complete to `spans`. A span is
  // left out if its begin was not `wanted`.
  void add(std::span<const Event> events, bool wanted, std::vector<Span>& spans,
           std::uint32_t tag = 0);

  // From now on, appends to `tags` the tag of every begin that is given up.
  void list_abandoned_in(std::vector<std::uint32_t>& tags) { abandoned_ = &tags; }

  // Counts what is still open as unmatched.
  void finish();

  const std::vector<Name>& names() const { return names_; }
  // The wanted begins that a loss, kMostOpen or finish() left without a duration.
  std::uint64_t dropped() const { return dropped_; }

 private:
  struct TraceState;
  struct Rule {
    std::uint32_t name;
    const Field* id;  // null for a scoped span
    TraceState* state;
  };
  struct Open {
    std::int64_t begin;
    std::uint32_t tag;
    std::uint32_t name : 30;
    std::uint32_t wanted : 1;
    std::uint32_t met_loss : 1 = 0;  // only with an id
  };
  struct Stack {
    std::vector<Open> opens;
    bool listed = false;                  // in TraceState::used_stacks
    std::int64_t lost_until = INT64_MIN;  // of the losses that are known to be this thread's
  };
  struct Identity {
    std::uint64_t process;
    std::uint64_t id;
    std::uint32_t name;
    bool operator==(const Identity&) const = default;
  };
  struct Hash {
    std::size_t operator()(const Identity& key) const noexcept {
      return key.id + (key.process << 20 ^ key.name) * 0x9e3779b97f4a7c15;
    }
  };
  using OpenById = std::unordered_map<Identity, Open, Hash>;
  struct TraceState {
    FlatMap<Stack> stacks;  // by thread
    std::vector<Stack*> used_stacks;
    OpenById by_id;
    std::size_t open_count = 0;
    // Until when the gaps last in which these may be missing:
    std::int64_t lost_until = INT64_MIN;      // any thread's scoped spans
    std::int64_t one_lost_until = INT64_MIN;  // one begin or end with an id
    std::int64_t two_lost_until = INT64_MIN;  // two or more

    Stack& stack_of(std::uint32_t tid) {
      return stacks.get(tid, [] { return Stack(); });
    }
  };

  Rule make_rule(const Event& event);
  TraceState& state_of(std::uint32_t trace);
  Identity identity_of(const Event& event, const Rule& rule);
  void begin(const Event& event, const Rule& rule, const Open& open);
  void begin_by_id(const Event& event, const Rule& rule, Open open);
  bool end(const Event& event, const Rule& rule, Open& open);
  bool end_by_id(const Event& event, const Rule& rule, Open& open);
  bool unwind_to(const Rule& rule, Stack& stack);
  void give_up(const Open& open) {
    names_[open.name].unmatched += open.wanted;
    if (abandoned_ != nullptr) abandoned_->push_back(open.tag);
  }
  void drop(const Open& open);
  void lose(const Event& event);
  void lose_by_id(TraceState& state, const Event& event);
  void drop_stack(TraceState& state, Stack& stack);
  void drop_stacks(TraceState& state);
  void drop_by_id(TraceState& state);
  void give_up_all(TraceState& state);

  ThreadDirectory& directory_;
  FlatMap<Rule> rules_;
  std::vector<std::unique_ptr<TraceState>> traces_;
  std::vector<OpenById::node_type> spare_nodes_;  // so that a span costs no allocation
  std::vector<Name> names_;
  std::map<std::string, std::uint32_t> name_places_;
  std::uint64_t dropped_ = 0;
  std::vector<std::uint32_t>* abandoned_ = nullptr;
  std::string scratch_;
};

}  // namespace weft
