#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/flat_map.h"
#include "timeline/timeline.h"

namespace weft {

// Who wrote an event. It never changes: a renamed thread is a new Thread. A number that is not
// known is kNoThread, and so are vpid and vtid where they would repeat pid and tid.
struct Thread {
  std::int32_t pid = kNoThread;
  std::int32_t tid = kNoThread;
  std::int32_t vpid = kNoThread;
  std::int32_t vtid = kNoThread;
  std::string comm;  // empty if unknown; not escaped
  // Within a trace, equal for the threads of one process. The top half is its pid namespace.
  std::uint64_t process = 0;
  // The kernel's number for it is not known. If it has a `tid`, that and `pid` repeat its
  // namespace's, which they do only where no kernel's events are read beside it.
  bool is_inner = false;
  std::uint32_t index = 0;  // dense, for tables beside the directory

  Ticks reused_at{};  // as a ThreadRecord's; it tells threads with the same numbers apart

  std::int32_t shown_tid() const { return tid != kNoThread ? tid : vtid; }
};

// Says who wrote each event, from a recording's tables, an event's contexts or a file's list of
// names. One thread at a time may ask; the answers last as long as the directory.
class ThreadDirectory {
  struct Entry;

 public:
  // Saves the look-ups for one who asks about one Event::tid of one trace again and again.
  struct Bookmark {
    const Entry* entry = nullptr;
    const Thread* author = nullptr;  // the last answer
  };

  explicit ThreadDirectory(const Timeline& timeline);

  // A record may come at any time and in any order. It replaces one of the same key and time.
  void add(const Part& part, const ThreadRecord& record);

  const Thread& author_of(const Event& event) {
    const Rule& rule = rule_for(event);
    return author_in(entry_for(event, rule), event, rule);
  }

  // Likewise, and calls `changed` with an author who may not be that of the last call.
  template <class Changed>
  const Thread& author_of(const Event& event, Bookmark& mark, Changed changed) {
    const Entry* entry = mark.entry;
    if (entry == nullptr || entry->thread != mark.author || event.ts < entry->from ||
        event.ts > entry->last) [[unlikely]] {
      changed(set_bookmark(event, mark));
    }
    return *mark.author;
  }

  // For one who shows it every event of a CPU in order, losses too. A kernel's event that does not
  // say its thread, as LTTng's do not by default, then gets the one that the switches put there.
  // Reading may begin anywhere.
  const Thread& follow(const Event& event) {
    const Thread& author = author_of(event);
    return event.tid == kNoThread ? occupant_at(event, author) : author;
  }

  // Takes names from a scheduler event for threads that have none, as trace-cmd does when it prints
  // one.
  void learn_from(const Event& event) { learn_from(event, rule_for(event)); }

  // Gives follow() of each event, and if `learns` calls learn_from() after each.
  void follow_all(std::span<const Event> events, const Thread** authors, bool learns);

 private:
  // A thread that an event names.
  struct Mention {
    const Field* tid;
    const Field* comm;
  };
  // The bytes of an event that hold all its contexts. While they repeat, so does the author.
  struct Window {
    using Word = unsigned __int128;
    using Words = std::pair<Word, Word>;  // the first and the last, which may overlap

    std::uint32_t begin = 0;
    std::uint32_t end = UINT32_MAX;  // past any event, if there is no such window

    Words words_of(const Event& event) const {
      Words words;
      std::memcpy(&words.first, event.data + begin, sizeof(Word));
      std::memcpy(&words.second, event.data + end - sizeof(Word), sizeof(Word));
      return words;
    }
    bool operator==(const Window&) const = default;
  };
  // How to find the author of one type's events.
  struct Rule {
    const Part* part = nullptr;
    bool has_contexts = false;
    const Field* pid = nullptr;
    const Field* comm = nullptr;
    const Field* vpid = nullptr;
    const Field* vtid = nullptr;
    const Field* pid_ns = nullptr;
    bool has_outer_pid = false;  // `pid` is the kernel's number, and not a namespace's
    bool has_outer_tid = false;  // and Event::tid
    bool is_beside_kernel = false;
    Window window;
    std::vector<Mention> mentions;
    Mention leaving{};  // these two of a switch that does not say its own thread
    Mention entering{};
  };
  struct Occupant {
    const Thread* thread = nullptr;
    std::int64_t gap_until = INT64_MIN;
    std::int64_t switched_at = INT64_MIN;  // only for look_back()
  };
  struct Change {
    std::int64_t from;
    const Thread* thread;
  };
  // One thread number of one trace. `thread` is who had it from `from` to `last`.
  struct Entry {
    const Thread* thread = nullptr;
    std::int64_t from = INT64_MIN;
    std::int64_t last = INT64_MAX;
    Window window;
    Window::Words contexts;
    const Thread* derived = nullptr;  // what `thread` was made from, in a derived part
    std::vector<Change> history;
  };

  static std::uint64_t key_of(const Part& part, std::int32_t tid) {
    return std::uint64_t{part.trace->index} << 32 | static_cast<std::uint32_t>(tid);
  }
  const Rule& rule_for(const Event& event) {
    return rules_.get(event.type, [&] { return make_rule(event); });
  }
  Entry& entry_for(const Part* part, std::int32_t tid) {
    return entries_.get(key_of(*part, tid), [&] { return Entry{listed_thread(*part, tid)}; });
  }
  Entry& entry_for(const Event& event, const Rule& rule) {
    return entry_for(rule.part != nullptr ? rule.part : &timeline_.part_of(event.stream()),
                     event.tid);
  }
  const Thread& author_in(Entry& entry, const Event& event, const Rule& rule) {
    if (rule.has_contexts) {
      if (!repeats_contexts(event, rule, entry)) read_contexts(event, rule, entry);
    } else if (event.ts < entry.from || event.ts > entry.last) [[unlikely]] {
      move_to(event.ts, entry);
    }
    return *entry.thread;
  }

  const Thread& set_bookmark(const Event& event, Bookmark& mark);
  Rule make_rule(const Event& event) const;
  static Window window_of(const Rule& rule);
  const Thread* listed_thread(const Part& part, std::int32_t tid);
  const Thread* recorded_thread(const ThreadRecord& record);
  const Thread* intern(Thread thread);
  static bool repeats_contexts(const Event& event, const Rule& rule, const Entry& entry) {
    if (rule.window != entry.window || rule.window.end > event.size) return false;
    return rule.window.words_of(event) == entry.contexts;
  }
  Thread numbers_in(const Event& event, const Rule& rule);
  void read_contexts(const Event& event, const Rule& rule, Entry& entry);
  static void move_to(std::int64_t ts, Entry& entry);
  void learn_from(const Event& event, const Rule& rule) {
    for (const Mention& mention : rule.mentions) learn(event, rule, mention);
  }
  void learn(const Event& event, const Rule& rule, const Mention& mention);
  const Thread& occupant_at(const Event& event, const Thread& otherwise);
  Occupant& occupant_of(const Stream& stream);
  void look_back(const Part& part, std::int64_t ts);
  bool look_back(Source& source, std::int64_t from, std::int64_t ts);
  const Thread* mentioned(const Event& event, const Mention& mention);

  using Identity = std::tuple<std::int32_t, std::int32_t, std::int32_t, std::int32_t, std::uint64_t,
                              std::string_view, Ticks>;

  const Timeline& timeline_;
  FlatMap<Rule> rules_;
  FlatMap<Entry> entries_;
  FlatMap<const Thread*> mentioned_;  // as the last switch named each
  FlatMap<Occupant> occupants_;       // by trace and CPU
  FlatMap<bool> has_looked_back_;     // by trace
  std::deque<Thread> threads_;
  std::map<Identity, const Thread*> by_identity_;
  std::string scratch_;
};

// Whether ThreadDirectory::follow() needs the switches, so that no filter may drop them before.
bool has_threads_only_in_switches(const Timeline& timeline);

}  // namespace weft
