#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/flat_map.h"
#include "model/saved.h"
#include "timeline/placement.h"
#include "timeline/threads.h"

namespace weft {

// A span's place among the open ones. They are dense, and used again.
using SpanSlot = std::uint32_t;
inline constexpr SpanSlot kNoSlot = UINT32_MAX;

struct Span {
  // How much of it is known. Only a whole span has a duration.
  enum class Extent : std::uint8_t {
    whole,
    open,      // so far, or when the events ended
    cut,       // by a loss that may have had its end, or by the limit on open spans
    left,      // without an end: by a longjmp, by its thread's end, or for another with its id
    end_only,  // its begin was not read
  };

  std::int64_t begin = INT64_MIN;
  const Thread* author = nullptr;  // of its begin, or else of its end
  std::uint64_t id = 0;
  std::uint32_t name = 0;        // its place in SpanTracker::names()
  std::uint32_t part = 0;        // the trace that has it
  std::int32_t tid = kNoThread;  // the Event::tid of `author`
  SpanSlot slot = kNoSlot;       // none if it is `end_only`
  SpanSlot parent = kNoSlot;     // the innermost scoped span that its thread was in at its begin
  std::uint32_t depth = 0;       // how many such there were
  std::uint32_t tag = 0;         // the listener's own
  Extent extent = Extent::open;
  bool has_id = false;
  bool is_wanted = false;  // as its first event was
  bool met_loss = false;   // a scoped span is then whole only as a save's trigger
  bool is_loose = false;   // a scoped span that a fiber has taken out of its thread's nesting

  // Time may run backwards between CPUs.
  std::int64_t duration_until(std::int64_t end) const {
    return std::max<std::int64_t>(wrapping_difference(end, begin), 0);
  }
  bool operator==(const Span&) const = default;
};

// The events that it is shown have the span's fields.
class SpanListener {
 public:
  virtual ~SpanListener() = default;

  // It may set the tag. A span that begins inside a gap is `cut` already, and ends at once.
  virtual void begin(Span& /*span*/, const Event& /*event*/) {}
  // `event` is the span's own end, or else what shows that none will come.
  virtual void end(const Span& span, const Event& event) = 0;
};

// Pairs begins with ends: scoped spans by thread and nesting, others by process, name and id. It
// must see every begin, end and loss of a trace, since a hidden one would do what a lost one does.
//
// A crossed end (event/crossed_end.h) names its begin, which may be on any thread of the process.
// All that is then open on the end's thread will end crossed too, or never.
//
// A lost end followed by a lost begin would make two spans look like one. Threads move between a
// trace's streams, so a loss in any of them counts. A scoped span does not survive a loss that may
// be its thread's: one lost begin, nested in it, would lend it the wrong end. A span with an id
// survives one lost event, since it takes two to confuse it. The span that caused a save survives
// any loss, since its program has said how long it took.
class SpanTracker {
 public:
  // With more open in one trace, those of the commonest names are cut, so that memory stays
  // bounded.
  static constexpr std::size_t kMostOpen = 1 << 20;

  // Until when one trace's gaps last in which these may be missing.
  struct Gaps {
    std::int64_t scoped = INT64_MIN;       // any thread's scoped spans
    std::int64_t some_scoped = INT64_MIN;  // those of one thread or more
    std::map<std::int32_t, std::int64_t> of_thread;
    std::int64_t one_with_id = INT64_MIN;  // one begin or end with an id
    std::int64_t two_with_id = INT64_MIN;  // two or more
  };
  // It points into the directory of the tracker that made it.
  struct Checkpoint {
    Saved<std::string> names;
    Saved<Span> spans;
    std::vector<Gaps> gaps;
  };

  SpanTracker(const Timeline& timeline, ThreadDirectory& directory, SpanListener& listener,
              const Checkpoint& from = {});
  Checkpoint checkpoint();

  // Takes events of any kind, in time order.
  void add(std::span<const Event> events, bool wanted);
  void add(const Event& event, bool wanted) { add({&event, 1}, wanted); }

  const std::vector<std::string>& names() const { return names_; }
  const Span& operator[](SpanSlot slot) const { return slots_[slot]; }

  template <class Visit>
  void for_each_open(Visit visit) const {
    for (const Span& span : slots_) {
      if (span.extent == Span::Extent::open) visit(span);
    }
  }

 private:
  struct Stack {
    SpanSlot top = kNoSlot;
    bool is_listed = false;  // in TraceState::used_stacks
    ThreadDirectory::Bookmark writer;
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
  using OpenById = std::unordered_map<Identity, SpanSlot, Hash>;
  struct Trigger {
    std::int32_t tid;
    std::int64_t begin;
    std::int64_t end;
    std::string name;
  };
  struct TraceState {
    FlatMap<Stack> stacks;  // by thread
    std::vector<Stack*> used_stacks;
    OpenById by_id;
    std::unordered_multimap<Identity, SpanSlot, Hash> loose;  // with the begin's time as the id
    std::set<std::string> crossing_names;  // as of `type_count` types; a live trace gains more
    std::size_t type_count = 0;
    std::size_t open_count = 0;
    Gaps gaps;
    std::optional<std::vector<Trigger>> triggers;  // looked for when a loss first matters
    // By thread and name: when a long search of the stack last found no such span.
    std::map<std::pair<std::int32_t, std::uint32_t>, std::int64_t> absent_at;

    Stack& stack_of(std::int32_t tid) {
      return stacks.get(static_cast<std::uint32_t>(tid), [] { return Stack(); });
    }
    void push(Stack& stack, SpanSlot slot) {
      if (!std::exchange(stack.is_listed, true)) used_stacks.push_back(&stack);
      stack.top = slot;
    }
  };
  struct Rule {
    std::uint32_t name;
    std::uint32_t part;
    const Field* id;     // null for a scoped span
    const Field* began;  // of a crossed end
    bool is_nested;      // it has neither
    TraceState* trace;
  };

  Rule make_rule(const Event& event);
  TraceState& state_of(std::uint32_t part);
  const Thread& author_in(const Event& event, TraceState& trace, Stack& stack);
  Span& open(const Event& event, const Rule& rule, const Thread& author, const Stack& stack,
             bool wanted);
  void close(TraceState& trace, SpanSlot slot, Span::Extent extent, const Event& event);
  void begin_scoped(const Event& event, const Rule& rule, bool wanted);
  void end_scoped(const Event& event, const Rule& rule, bool wanted);
  bool unwind_to(const Rule& rule, Stack& stack, const Event& event);
  void end_crossed(const Event& event, const Rule& rule, bool wanted);
  SpanSlot take_begin(TraceState& trace, Stack& own, const Identity& begin, const Event& event);
  void loosen_above(SpanSlot kept, TraceState& trace, Stack& stack, const Event& event);
  template <class Choose>
  void cut_loose(TraceState& trace, const Event& event, Choose choose);
  static Identity by_begin(const Span& span) {
    return {span.author->process, static_cast<std::uint64_t>(span.begin), span.name};
  }
  void add_with_id(const Event& event, const Rule& rule, bool wanted);
  void end_only(const Event& event, const Rule& rule, const Thread& author, bool wanted);
  void close_stack(TraceState& trace, Stack& stack, Span::Extent extent, const Event& event);
  std::vector<Trigger> find_triggers(const Part& part) const;
  const Trigger* as_trigger(const Span& span);
  void end_trigger(const Event& event, const Rule& rule, const Thread& author, bool wanted);
  void cut_stack(TraceState& trace, Stack& stack, const Event& event);
  void cut_stacks(TraceState& trace, const Event& event);
  void cut_leaks(TraceState& trace, const Event& event);
  void cut_by_id(TraceState& trace, const Event& event);
  void lose(const Event& event);
  void lose_by_id(TraceState& trace, const Event& event);

  const Timeline& timeline_;
  ThreadDirectory& directory_;
  SpanListener& listener_;
  FlatMap<Rule> rules_;
  std::vector<std::unique_ptr<TraceState>> traces_;
  std::vector<Span> slots_;  // the free ones are not `open`, and are chained by `parent`
  SpanSlot free_ = kNoSlot;
  std::vector<OpenById::node_type> spare_nodes_;  // so that a span costs no allocation
  std::vector<std::string> names_;
  std::map<std::string, std::uint32_t> name_places_;
  Saver<std::string> name_saver_;
  Saver<Span> span_saver_;
  std::string scratch_;
};

// Of the scoped spans that may end out of order, or on another thread.
std::set<std::string> crossing_names(const Trace& trace);

// Whether any of its event types is a begin or an end.
bool has_spans(const Part& part);
bool has_spans(const Timeline& timeline);

}  // namespace weft
