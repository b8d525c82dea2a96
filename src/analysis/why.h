#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/evidence.h"
#include "model/span_events.h"
#include "model/stacks.h"
#include "model/stall.h"

// Where the time of one span, or of one thread in a range, went. Text from a trace is not escaped.
namespace weft {

// What to explain: a span, or a thread's range. A range has no name, any part of its machine, and
// the kernel's number of its thread.
using Subject = SpanPlace;

// An instant goes to the first that applies.
enum class Share : std::uint8_t { unknown, stolen, interrupted, running, runnable, blocked };
inline constexpr std::array kShares = {Share::unknown, Share::stolen,   Share::interrupted,
                                       Share::running, Share::runnable, Share::blocked};

// What had the CPU instead of a thread, what woke it, or why that is unknown.
enum class Agent : std::uint8_t {
  none,
  thread,
  irq,
  softirq,
  disk,        // an interrupt told that it had completed a request
  throttle,    // a CPU quota or the real-time limit kept the thread off the run queue
  queue,       // nobody was working for the request, until this thread took it up
  network,     // a request or its reply was on its way; only the host is known
  idle,        // its CPU had nothing else to do, and was slow to wake
  hypervisor,  // its vCPU had the host's core, but had left the guest
  host_wait,   // its vCPU's thread was blocked
  lost,        // events were lost
  missing,     // events contradict each other, so some were not recorded
};

struct Who {
  std::string host;
  std::string comm;  // or an interrupt's name
  std::int32_t tid = 0;

  bool operator==(const Who&) const = default;
};

// All the spans with one name and one parent.
struct SpanTime {
  std::string name;
  std::uint32_t depth = 0;
  std::uint64_t count = 0;
  std::int64_t ns = 0;
  bool has_id = false;  // so it may overlap its siblings

  // Of the longest.
  Subject longest;  // `name` is empty if its begin was not read
  bool has_ended = false;
  std::shared_ptr<const KeptFields> fields;  // only where an answer shows them
};
// Each is followed by its children, the largest first.
using SpanTree = std::vector<SpanTime>;

// The deepest span that holds most of the largest outermost one. Null if there is no span.
const SpanTime* main_span(const SpanTree& spans);

// What the threads behind a queue were doing while a request waited in it.
struct Ahead {
  std::uint64_t count = 0;  // of the other requests that they served
  std::uint64_t threads = 0;
  // A field with one value in those that took most of the time. Empty if there is none.
  std::string field;
  std::string value;
  bool is_text = false;
  std::uint64_t count_with_value = 0;
};

// How a request spent time between the threads that worked for it.
struct Passage {
  bool is_in_socket = false;  // or a pipe, and not a pool's queue
  std::optional<Ahead> ahead;
  std::string span;                      // a child with an id that was open meanwhile
  std::optional<std::int64_t> error_ns;  // of the clocks at the ends of a network
};

// One stretch of a request's way.
struct Step {
  enum class Kind : std::uint8_t { work, queued, network, served, unrecorded };

  Kind kind = Kind::work;
  Who who;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  Evidence evidence = Evidence::traced;
  std::optional<std::int64_t> error_ns;
  std::string target;        // of the connection, if it crosses a network
  bool is_requests = false;  // its own work or queue, and no part of a call
};

struct Breakdown;

// All the time that a thread spent in one way.
struct Item {
  Share share = Share::unknown;
  Agent agent = Agent::none;
  Who who;  // the agent
  std::string syscall;
  bool is_uninterruptible = false;
  bool is_in_fault = false;
  Evidence evidence = Evidence::traced;
  Throttle throttle = Throttle::none;
  Stall::Kind stall = Stall::Kind::none;  // minor faults, reclaim or compaction
  std::int64_t ns = 0;
  std::uint64_t count = 0;
  // What the agent did in this time. Small items are not followed.
  std::shared_ptr<const Breakdown> agents_breakdown;

  // From the watcher's samples, which may also add to what events show.
  bool is_sampled = false;  // its time is too
  Activity::Reason reason = Activity::Reason::none;
  std::string target;  // of the system call
  Stack stack;
  std::int64_t stack_ns = 0;  // the part of its time that was seen in that function

  // The thread whose time it is, where several worked for a request in turn and it was not the
  // last.
  std::optional<Who> owner;
  bool is_reply = false;  // it waited for one, on a socket or a pipe
  Passage passage;

  bool is_on_lock() const {
    return reason == Activity::Reason::mutex || reason == Activity::Reason::rwlock;
  }

  bool has_doubtful_waker() const {
    return agent == Agent::thread && evidence == Evidence::inferred && !is_in_fault && !is_reply;
  }
};

// The sampled time of one of the program's functions, at its heaviest line.
struct Place {
  Frame frame;
  bool is_on_cpu = false;
  std::int64_t ns = 0;
};

// One thread's time, in the subject or while it held up another thread.
struct Breakdown {
  Who who;
  std::int64_t ns = 0;
  std::vector<Item> items;  // the largest first; they add up to `ns`
  SpanTree spans;
  std::vector<Place> places;  // the largest first
  Stack unlocked_at;          // where it let go of a lock that was waited for
  std::vector<Step> steps;    // in time order; there is no work among them if one thread did all

  // Another thread began the request, and only samples say what this one did meanwhile.
  bool is_handover_unknown = false;

  // The item that holds most of the time and has a stack, if there is one.
  const Item* main_place() const;
  std::int64_t total(Share share) const;
};

// The far end of a chain of items.
struct Cause {
  enum class Kind : std::uint8_t {
    preempted,
    woken,
    irq,
    stolen,
    throttled,
    faults,
    blocked,
    running,
    queued,
    reclaim,
    compaction,
    network
  };

  Kind kind = Kind::woken;
  Who who;
  std::int64_t ns = 0;
  std::string syscall;       // that the subject blocked in
  std::string span;          // that `who` was mostly in
  std::vector<Who> through;  // the wakers in between, from the subject on
  std::string device;        // that `who` waited for
  Evidence evidence = Evidence::traced;
  bool is_major = false;  // of faults
  Throttle throttle = Throttle::none;
  std::string target;
  Stack stack;  // of `who`
  std::int64_t stack_ns = 0;
  Stack waited_at;  // of the subject, if `who` is another thread
  Passage passage;
};

// The largest first.
std::vector<Cause> root_causes(const Breakdown& breakdown);

// Another thread's spans during the subject.
struct Bystander {
  Who who;
  SpanTree spans;
  // Its main span looks like what the subject waited for: the subject's has another name, and ended
  // this much later.
  std::optional<std::int64_t> ended_before;
};

// A thread of a deadlock, and the span that it never left. The next thread holds the like of that.
struct Waiter {
  Who who;
  std::string span;
  std::shared_ptr<const KeptFields> fields;
  Stack stack;  // in place of a span, if the watcher saw the locks themselves
};

struct Explanation;

// The other spans of the subject's name.
struct Population {
  std::uint64_t count = 0;
  std::int64_t p99_ns = 0;
  std::shared_ptr<const Explanation> median;
};

// What the trace lacks, which limits the answer.
struct Lacks {
  bool scheduler = false;
  bool thread = false;  // there are scheduler events, but none that names the thread
  bool wakeups = false;
  bool syscalls = false;
  bool interrupts = false;  // so a waker may only have been interrupted by the true one
  bool host = false;        // the thread is in a guest whose host cannot be consulted
  bool spans = false;       // program events were lost meanwhile
  bool permission = false;  // the watcher was not allowed to read a thread
  bool sampler = false;     // it had no way to see a running thread's stack
  bool fibers = false;      // the span may have been suspended, while its thread ran others
};

struct Explanation {
  Subject subject;
  Who who;
  std::shared_ptr<const KeptFields> fields;  // null for a range
  bool in_nanoseconds = true;
  bool is_unsynchronised = false;
  bool has_no_thread = false;  // it has an id and never ended, so any thread may have had it
  // Then what is likely to be its work, if anything is: another open span, or its own thread's
  // time.
  std::shared_ptr<const Explanation> likely_work;

  // Of the thread that ended the span, which for one with an id may be another than `who`.
  Breakdown breakdown;
  std::vector<Cause> causes;
  std::vector<Bystander> meanwhile;  // the likeliest culprit first
  std::vector<Waiter> deadlock;      // a cycle
  std::optional<Population> population;
  Lacks lacks;
  bool saw_loss = false;

  std::int64_t duration() const { return subject.end - subject.begin; }
  // The main span, if it has ended and took most of the time.
  const SpanTime* longest_wait() const;
};

// Reads only the events in and around the subject, in memory that does not grow with their number.
// Several threads may call it at once.
Explanation explain(const Timeline& timeline, const Subject& subject, Progress& progress);

}  // namespace weft
