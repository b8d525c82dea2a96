#include "analysis/why/inquirer.h"

#include <algorithm>

#include "analysis/why/sampled_time.h"
#include "analysis/why/sleep_stacks.h"
#include "analysis/why/span_ledger.h"
#include "analysis/why/stopwatch.h"
#include "event/time_range.h"
#include "model/gaps.h"
#include "timeline/merge_ahead.h"

namespace weft::why {
namespace {

// How many events are read on each side of the ranges: at least, for the spans that reach into
// them, and at most, in search of a state or a waker.
constexpr std::uint64_t kLeastAround = 2048;
constexpr std::uint64_t kMostAround = 1 << 17;
constexpr std::size_t kChunkSize = 1024;
constexpr std::int64_t kQuotaPeriod = 100'000'000;  // the kernel's default

}  // namespace

// What the kernel of one machine, and that of its host, have said so far in a pass.
struct Inquirer::Kernels {
  ThreadTable threads;
  std::optional<Scheduler> own;
  std::optional<Scheduler> host;
  std::int64_t host_first = INT64_MIN;  // of its events
  std::int64_t host_last = INT64_MAX;
};

// Works out the answer to one question during a pass.
class Inquirer::Sheet {
 public:
  Sheet(Inquirer& inquirer, const Question& question, Kernels& kernels)
      : inquirer_(inquirer),
        question_(question),
        machine_(inquirer.timeline_.machines[question.machine]),
        traces_(inquirer.traces_of(question.machine)),
        kernels_(kernels),
        ledger_(inquirer.timeline_, question.ranges, inquirer.directory_,
                question.wants_bystanders ? std::nullopt : std::optional(question.tid),
                question.parent) {
    if (!kernels.own) return;
    covered_.append(question.ranges, traces_.kernel_first, traces_.kernel_last);
    stopwatch_.emplace(covered_, question.tid, *kernels.own, machine_,
                       kernels.host ? &*kernels.host : nullptr);
  }

  // Called before each event is added. Returns false if the pass must start earlier.
  bool approach(std::int64_t ts) {
    if (!has_lead_) {
      if (ts < question_.ranges.begin()) {
        ++before_;
      } else if (!has_enough_lead()) {
        return false;
      } else {
        has_lead_ = true;
      }
    }
    after_ += ts > question_.ranges.end();
    return true;
  }

  // The time from which approach() has something to do.
  std::int64_t approach_from() const { return has_lead_ ? question_.ranges.end() : INT64_MIN; }

  // There are no earlier events to read.
  void waive_lead() { has_lead_ = true; }

  bool has_enough_lead() {
    if (has_lead_) return true;
    if (!stopwatch_) return before_ >= kLeastAround;
    const bool knows_thread = stopwatch_->state() != ThreadState::unseen;
    if (before_ >= kMostAround) return knows_thread || !question_.is_patient;
    return before_ >= kLeastAround && knows_thread && kernels_.own->knows_every_cpu() &&
           (!kernels_.host || kernels_.host->knows_every_cpu());
  }

  void add_program_event(const Event& event) { ledger_.add(event); }

  void follow_kernels(std::int64_t now, bool is_own) {
    if (!stopwatch_ || now >= (question_.is_open ? question_.ranges.end() : question_.horizon))
      return;
    if (stopwatch_->is_unaffected()) return;
    if (now >= kernels_.host_last) stopwatch_->end_host();
    stopwatch_->update(now, is_own);
  }

  void follow_stacks(const Event& event, const KernelAction& action) {
    if (!stopwatch_) return;
    sleeps_.add(event, action, kernels_.own->decoder(),
                stopwatch_->state() == ThreadState::blocked);
  }

  bool is_done() const {
    if (after_ < kLeastAround) return false;
    if (!stopwatch_ || question_.is_open || (is_settled() && is_scheduled())) return true;
    return after_ >= kMostAround && !question_.is_patient;
  }

  Answer finish() {
    Answer answer;
    Breakdown& breakdown = answer.breakdown;
    breakdown.who = stopwatch_ ? who_is(stopwatch_->thread()) : who_has(question_.tid);
    breakdown.ns = question_.ranges.total();
    add_spans(answer);
    add_items(answer);
    answer.saw_loss = answer.lacks.spans ||
                      std::any_of(breakdown.items.begin(), breakdown.items.end(),
                                  [](const Item& item) { return item.agent == Agent::lost; });
    return answer;
  }

 private:
  struct Entry {
    Item item;
    Question follow_up;
  };

  bool is_scheduled() const { return kernels_.threads[stopwatch_->thread()].is_scheduled; }

  // Whether later events could say little more of the ranges. The end of a sleep names its waker,
  // while that of another stint seldom surprises.
  bool is_settled() const {
    const ThreadState state = stopwatch_->state();
    const bool awaits_end = state == ThreadState::blocked || state == ThreadState::unseen ||
                            (question_.is_patient && is_known(state));
    return (!awaits_end || !stopwatch_->is_waiting()) && !stopwatch_->awaits_result();
  }

  Who who_is(ThreadId id) const {
    const ThreadInfo& thread = kernels_.threads[id];
    return {inquirer_.timeline_.machine_of(inquirer_.timeline_.parts[thread.part]).name,
            thread.comm, thread.tid};
  }

  Who who_has(std::int32_t tid) const {
    return kernels_.own ? who_is(kernels_.own->holder_of(tid)) : Who{machine_.name, "", tid};
  }

  // A thread that has only a namespace's number is not the kernel's thread of that number.
  bool is_asked_about(const Thread& thread) const {
    return (stopwatch_ ? thread.tid : thread.shown_tid()) == question_.tid;
  }

  void add_spans(Answer& answer) {
    answer.lacks.spans = ledger_.met_loss();
    for (auto& [thread, spans, is_parents] : ledger_.finish()) {
      Who who{machine_.name, thread->comm, thread->shown_tid()};
      if (who.comm.empty()) who = who_has(who.tid);
      if (question_.parent != nullptr ? !is_parents : !is_asked_about(*thread)) {
        answer.bystanders.push_back({std::move(who), std::move(spans)});
        continue;
      }
      answer.breakdown.spans = std::move(spans);
      answer.breakdown.who = std::move(who);
    }
  }

  // Without the events that end them, interrupts and system calls seem to last for ever.
  Situation believable(Situation situation) const {
    const Scheduler::Seen& seen = kernels_.own->seen();
    const Agent agent = situation.agent;
    if (situation.share == Share::interrupted &&
        !(agent == Agent::irq ? seen.irq_exits : seen.softirq_exits)) {
      return {Share::running};
    }
    if (!seen.syscall_exits) situation.syscall = kNoNumber;
    if (!seen.stall_ends && situation.stall != Stall::Kind::minor_faults) situation.stall = {};
    return situation;
  }

  Entry describe(const Situation& situation, Tally& tally) {
    const Agent agent = situation.agent;
    const bool is_hosts = situation.share == Share::stolen;
    const std::size_t machine = is_hosts ? *machine_.recorder : question_.machine;
    Item item{.share = situation.share,
              .agent = agent,
              .who = {inquirer_.timeline_.machines[machine].name},
              .is_uninterruptible = situation.is_uninterruptible,
              .is_in_fault = situation.is_in_fault,
              .evidence = situation.evidence,
              .throttle = situation.throttle,
              .stall = situation.stall,
              .ns = tally.ns,
              .count = tally.count};
    const auto number = situation.id;
    if (agent == Agent::thread || agent == Agent::host_wait) {
      item.who = who_is(situation.id);
    } else if (agent == Agent::irq && number != kNoNumber) {
      item.who.comm = kernels_.own->decoder().irq_name(number);
    } else if (agent == Agent::softirq && number != kNoNumber) {
      item.who.comm = softirq_name(number);
    } else if (agent == Agent::disk) {
      item.who.comm = device_name(number);
    }
    if (situation.syscall != kNoNumber) {
      item.syscall = kernels_.own->decoder().syscall_name(situation.syscall);
    }
    const std::int32_t tid = item.who.tid;
    return {std::move(item), {machine, tid, std::move(tally.ranges)}};
  }

  std::vector<Entry> kernel_entries() {
    stopwatch_->finish();
    std::map<Situation, Tally> tallies;
    for (auto& [situation, tally] : stopwatch_->tallies()) {
      if (situation.share == Share::unknown && situation.agent == Agent::none) continue;
      Tally& sum = tallies[believable(situation)];
      sum.ns += tally.ns;
      sum.count += tally.count;
      if (tally.ranges.total() > sum.ranges.total()) sum.ranges = std::move(tally.ranges);
    }
    std::vector<Entry> entries;
    entries.reserve(tallies.size());
    for (auto& [situation, tally] : tallies) entries.push_back(describe(situation, tally));
    return entries;
  }

  void add_samples(std::vector<Entry>& entries, Answer& answer) const {
    if (!question_.has_kernel_tid) return;
    const SampledTime sampled(inquirer_.timeline_, question_.machine, question_.tid,
                              question_.ranges, question_.parent != nullptr && !question_.is_open);
    for (Entry& entry : entries) {
      sampled.complete(entry.item, entry.follow_up.ranges);
      entry.follow_up.tid = entry.item.who.tid;
    }
    if (entries.empty()) {
      for (auto& [item, ranges] : sampled.entries())
        entries.push_back({item, {question_.machine, item.who.tid, std::move(ranges)}});
    }
    answer.breakdown.places = sampled.places();
    answer.breakdown.unlocked_at = sampled.unlocked_at();
    sampled.note_obstacles(answer.lacks);
    if (answer.breakdown.who.comm.empty()) answer.breakdown.who.comm = sampled.comm();
  }

  void add_items(Answer& answer) {
    Lacks& lacks = answer.lacks;
    lacks.scheduler = traces_.kernels.empty() || (kernels_.own && !kernels_.own->seen().switches);
    const bool is_lost = stopwatch_ && stopwatch_->state() == ThreadState::lost;
    lacks.scheduler = lacks.scheduler && !is_lost;
    lacks.thread = !lacks.scheduler && !is_lost && !(stopwatch_ && is_scheduled());
    std::vector<Entry> entries;
    if (!lacks.scheduler && !lacks.thread) {
      entries = kernel_entries();
      const bool has_slept = std::any_of(entries.begin(), entries.end(), [](const Entry& entry) {
        return entry.item.share == Share::blocked;
      });
      lacks.wakeups = has_slept && !kernels_.own->seen().wakeups;
      lacks.interrupts = std::any_of(entries.begin(), entries.end(), [](const Entry& entry) {
        return entry.item.has_doubtful_waker();
      });
      lacks.syscalls = has_slept && !kernels_.own->seen().syscall_exits;
      const bool is_covered =
          covered_.total_between(kernels_.host_first, kernels_.host_last) == covered_.total();
      lacks.host =
          machine_.is_guest() && !(kernels_.host && kernels_.host->seen().switches && is_covered);
    }
    add_samples(entries, answer);
    std::int64_t unknown = answer.breakdown.ns;
    for (const Entry& entry : entries) unknown -= entry.item.ns;
    const bool is_sampled = !entries.empty() && entries[0].item.is_sampled;
    if (unknown != 0) entries.push_back({{.ns = unknown, .count = 1, .is_sampled = is_sampled}});
    std::stable_sort(entries.begin(), entries.end(),
                     [](const Entry& a, const Entry& b) { return a.item.ns > b.item.ns; });
    for (Entry& entry : entries) {
      answer.breakdown.items.push_back(std::move(entry.item));
      answer.follow_ups.push_back(std::move(entry.follow_up));
    }
    sleeps_.complete(answer.breakdown.items);
  }

  Inquirer& inquirer_;
  const Question& question_;
  const Machine& machine_;
  const Traces& traces_;
  Kernels& kernels_;
  Ranges covered_;  // by the kernel's events
  SpanLedger ledger_;
  std::optional<Stopwatch> stopwatch_;
  SleepStacks sleeps_{question_.ranges, question_.tid};
  bool has_lead_ = false;
  std::uint64_t before_ = 0;  // events before the ranges
  std::uint64_t after_ = 0;
};

// One reading of the events around the ranges of some questions.
class Inquirer::Pass {
 public:
  Pass(Inquirer& inquirer, std::span<const Question> questions)
      : inquirer_(inquirer),
        machine_(questions[0].machine),
        parts_(inquirer.traces_of(machine_).programs),
        kernels_{ThreadTable(inquirer.timeline_)},
        answers_(questions.size()) {
    if (questions[0].has_kernel_tid) add_kernels();
    for (std::size_t i = 0; i < questions.size(); ++i) {
      open_.push_back({std::make_unique<Sheet>(inquirer, questions[i], kernels_), i});
    }
  }

  // Returns false if it must start earlier.
  bool read_from(std::int64_t from) {
    if (from == INT64_MIN) {
      for (const Open& open : open_) open.sheet->waive_lead();
    }
    MergeAhead merge(open_window(parts_, from, inquirer_.progress_), kChunkSize);
    for (std::span<const Event> events; !open_.empty() && !(events = merge.read()).empty();) {
      inquirer_.events_read_ += events.size();
      if (!add(events)) return false;
      close_done();
    }
    return inquirer_.progress_.cancelled ||
           std::all_of(open_.begin(), open_.end(),
                       [](const Open& open) { return open.sheet->has_enough_lead(); });
  }

  std::vector<Answer> finish() {
    for (const Open& open : open_) answers_[open.question] = open.sheet->finish();
    return std::move(answers_);
  }

 private:
  struct Open {
    std::unique_ptr<Sheet> sheet;
    std::size_t question;
  };

  void add_kernels() {
    const Traces& own = inquirer_.traces_of(machine_);
    if (own.kernels.empty()) return;
    add_kernel(kernels_.own, own.kernels);
    const Machine& machine = inquirer_.timeline_.machines[machine_];
    if (!machine.is_guest() || !machine.is_synchronised()) return;
    const Traces& host = inquirer_.traces_of(*machine.recorder);
    if (!host.kernels.empty()) add_kernel(kernels_.host, host.kernels);
    kernels_.host_first = host.kernel_first;
    kernels_.host_last = host.kernel_last;
  }

  void add_kernel(std::optional<Scheduler>& scheduler, const std::vector<const Part*>& parts) {
    scheduler.emplace(*parts[0], parts[0]->trace->kernel, kernels_.threads);
    for (const Part* part : parts) {
      if (std::find(parts_.begin(), parts_.end(), part) == parts_.end()) parts_.push_back(part);
    }
  }

  // Returns false if the pass must start earlier.
  [[gnu::flatten]] bool add(std::span<const Event> events) {
    std::int64_t approach_from = INT64_MAX;
    for (const Open& open : open_)
      approach_from = std::min(approach_from, open.sheet->approach_from());
    return visit_each(events, [&](const Event& event) {
      if (event.ts >= approach_from && !approach(event.ts)) return false;
      add(event);
      return true;
    });
  }

  [[gnu::noinline]] bool approach(std::int64_t ts) {
    return std::ranges::all_of(open_, [ts](const Open& open) { return open.sheet->approach(ts); });
  }

  void add(const Event& event) {
    const Stream& stream = event.stream();
    const bool is_own = !kernels_.host || inquirer_.timeline_.part_of(stream).machine == machine_;
    if (stream.domain != Domain::kernel) {
      if (!is_own) return;
      for (const Open& open : open_) open.sheet->add_program_event(event);
    } else if (kernels_.own) {
      const KernelAction& action = (is_own ? *kernels_.own : *kernels_.host).add(event);
      for (const Open& open : open_) {
        open.sheet->follow_kernels(event.ts, is_own);
        if (is_own) open.sheet->follow_stacks(event, action);
      }
    }
  }

  // At once, since later events could rename the threads.
  void close_done() {
    for (Open& open : open_) {
      if (!open.sheet->is_done()) continue;
      answers_[open.question] = open.sheet->finish();
      open.sheet.reset();
    }
    std::erase_if(open_, [](const Open& open) { return open.sheet == nullptr; });
  }

  Inquirer& inquirer_;
  const std::size_t machine_;
  std::vector<const Part*> parts_;
  Kernels kernels_;
  std::vector<Open> open_;
  std::vector<Answer> answers_;
};

void Answer::add(Item item, Question follow_up) {
  std::vector<Item>& items = breakdown.items;
  const auto place = std::ranges::find_if(items, [&](const Item& it) { return it.ns < item.ns; });
  follow_ups.insert(follow_ups.begin() + (place - items.begin()), std::move(follow_up));
  items.insert(place, std::move(item));
}

const Inquirer::Traces& Inquirer::traces_of(std::size_t machine) {
  const auto [place, is_new] = traces_.try_emplace(machine);
  Traces& traces = place->second;
  if (!is_new) return traces;
  for (const Part& part : timeline_.parts) {
    if (part.machine != machine) continue;
    const bool is_kernel = has_switches(part);
    if (is_kernel) traces.kernels.push_back(&part);
    if (has_spans(part)) {
      traces.programs.push_back(&part);
    } else if (!is_kernel) {
      continue;
    }
    const std::int64_t first = peek_first_time(*part.trace, part.time).value_or(INT64_MAX);
    traces.first = std::min(traces.first, first);
    if (!is_kernel) continue;
    // A thread may wake up to a throttle that began up to a period earlier.
    if (has_throttles(part)) lead_ = std::max(lead_, kQuotaPeriod);
    traces.kernel_first = std::min(traces.kernel_first, first);
    traces.kernel_last =
        std::max(traces.kernel_last, peek_last_time(*part.trace, part.time).value_or(INT64_MIN));
  }
  return traces;
}

Answer Inquirer::answer(const Question& question) {
  const std::span<const Question> one(&question, 1);
  return std::move((question.ranges.empty() ? Pass(*this, one).finish() : answer_together(one))[0]);
}

std::vector<Answer> Inquirer::answer_together(std::span<const Question> questions) {
  constexpr std::int64_t kGrowth = 8;
  constexpr std::int64_t kLongestLead = 100'000'000;
  std::int64_t begin = INT64_MAX;
  for (const Question& question : questions) begin = std::min(begin, question.ranges.begin());
  const std::int64_t first = traces_of(questions[0].machine).first;
  for (std::int64_t lead = lead_;; lead = lead < INT64_MAX / kGrowth ? lead * kGrowth : INT64_MAX) {
    std::int64_t from = 0;
    if (__builtin_sub_overflow(begin, lead, &from) || lead == INT64_MAX || from <= first) {
      from = INT64_MIN;
    }
    const std::uint64_t read_before = events_read_;
    Pass pass(*this, questions);
    if (pass.read_from(from)) return pass.finish();
    // So few events lie within this lead that the next question need not try it.
    if (events_read_ - read_before <= kLeastAround && lead < kLongestLead) lead_ = lead * kGrowth;
  }
}

}  // namespace weft::why
