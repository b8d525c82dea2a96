#include "analysis/why/accountant.h"

#include <algorithm>

#include "analysis/why/span_ledger.h"
#include "analysis/why/stopwatch.h"
#include "analysis/why/window.h"
#include "event/time_range.h"

namespace weft::why {
namespace {

using State = Scheduler::State;

// How many events are read on each side of the ranges: at least, for the spans that reach into
// them, and at most, in search of a state or a waker.
constexpr std::uint64_t kLeastAround = 2048;
constexpr std::uint64_t kMostAround = 1 << 17;
constexpr std::size_t kChunkSize = 1024;

}  // namespace

// One reading of the events around a question's ranges.
class Accountant::Pass {
 public:
  Pass(Accountant& accountant, const Question& question)
      : accountant_(accountant),
        question_(question),
        machine_(accountant.timeline_.machines[question.machine]),
        traces_(accountant.traces_of(question.machine)),
        parts_(traces_.programs),
        ledger_(question.ranges, accountant.directory_,
                question.wants_bystanders ? std::nullopt : std::optional(question.tid),
                question.parent) {
    if (traces_.kernels.empty() || !question.has_kernel_tid) return;
    covered_.append(question.ranges, traces_.kernel_first, traces_.kernel_last);
    own_.emplace(*traces_.kernels[0]->trace);
    add_parts(traces_.kernels);
    if (machine_.is_guest() && machine_.is_synchronised()) {
      const Traces& host = accountant.traces_of(*machine_.recorder);
      if (!host.kernels.empty()) host_.emplace(*host.kernels[0]->trace);
      add_parts(host.kernels);
      host_first_ = host.kernel_first;
      host_last_ = host.kernel_last;
    }
    stopwatch_.emplace(covered_, question.tid, *own_, machine_, host_ ? &*host_ : nullptr);
  }

  // Returns false, before it has come to the ranges, if it must start earlier.
  bool read_from(std::int64_t from) {
    const Ranges& ranges = question_.ranges;
    bool has_lead = from == INT64_MIN;
    std::uint64_t before = 0;
    std::uint64_t after = 0;
    Merge merge = open_window(parts_, from, accountant_.progress_);
    for (MergedEvents merged; !is_done(after) && merge.read(merged, kChunkSize);) {
      accountant_.events_read_ += merged.events.size();
      for (const Event& event : merged.events) {
        if (!has_lead && event.ts >= ranges.begin()) {
          if (!is_enough_lead(before)) return false;
          has_lead = true;
        }
        before += !has_lead;
        after += event.ts > ranges.end();
        add(event);
      }
    }
    return has_lead || is_enough_lead(before) || accountant_.progress_.cancelled;
  }

  Answer finish() {
    Answer answer;
    Account& account = answer.account;
    account.who = who_is(question_.tid, question_.machine, own_);
    account.ns = question_.ranges.total();
    add_spans(answer);
    add_items(answer);
    answer.saw_loss = answer.lacks.spans ||
                      std::any_of(account.items.begin(), account.items.end(),
                                  [](const Item& item) { return item.agent == Agent::lost; });
    return answer;
  }

 private:
  struct Entry {
    Item item;
    Question follow_up;
  };

  void add_parts(const std::vector<const Part*>& parts) {
    for (const Part* part : parts) {
      if (std::find(parts_.begin(), parts_.end(), part) == parts_.end()) parts_.push_back(part);
    }
  }

  void add(const Event& event) {
    const Stream& stream = event.stream();
    const bool is_own =
        !host_ || accountant_.timeline_.part_of(stream).machine == question_.machine;
    if (stream.domain != Domain::kernel) {
      if (is_own) ledger_.add(event);
    } else if (stopwatch_) {
      (is_own ? *own_ : *host_).add(event);
      if (event.ts >= host_last_) stopwatch_->end_host();
      stopwatch_->update(event.ts);
    }
  }

  bool is_enough_lead(std::uint64_t events) {
    if (!stopwatch_) return events >= kLeastAround;
    const bool knows_thread = own_->state_of(stopwatch_->task()) != State::unseen;
    if (events >= kMostAround) return knows_thread || !question_.is_patient;
    return events >= kLeastAround && knows_thread && own_->knows_every_cpu() &&
           (!host_ || host_->knows_every_cpu());
  }

  bool is_done(std::uint64_t events_after) const {
    if (events_after < kLeastAround) return false;
    if (!stopwatch_ || (stopwatch_->is_settled() && stopwatch_->task().is_named)) return true;
    return events_after >= kMostAround && !question_.is_patient;
  }

  Who who_is(std::int32_t tid, std::size_t machine, std::optional<Scheduler>& scheduler) const {
    Who who{accountant_.timeline_.machines[machine].name, "", tid};
    if (scheduler) who.comm = scheduler->task(tid).comm;
    for (const Part* part : accountant_.traces_of(machine).kernels) {
      const auto listed = part->trace->comms.find(tid);
      if (who.comm.empty() && listed != part->trace->comms.end()) who.comm = listed->second;
    }
    return who;
  }

  // A thread that has only a namespace's number is not the kernel's thread of that number.
  bool is_asked_about(const Thread& thread) const {
    return (stopwatch_ ? thread.tid : thread.shown_tid()) == question_.tid;
  }

  void add_spans(Answer& answer) {
    answer.lacks.spans = ledger_.met_loss();
    for (auto& [thread, spans, is_parents] : ledger_.finish()) {
      Who who{machine_.name, thread->comm, thread->shown_tid()};
      if (who.comm.empty()) who = who_is(who.tid, question_.machine, own_);
      if (question_.parent != nullptr ? !is_parents : !is_asked_about(*thread)) {
        answer.bystanders.push_back({std::move(who), std::move(spans)});
        continue;
      }
      answer.account.spans = std::move(spans);
      answer.account.who = std::move(who);
    }
  }

  // Without the events that end them, interrupts and system calls seem to last for ever.
  Situation believable(Situation situation) const {
    const Scheduler::Seen& seen = own_->seen();
    const Agent agent = situation.actor.agent;
    if (situation.share == Share::interrupted &&
        !(agent == Agent::irq ? seen.irq_exits : seen.softirq_exits)) {
      return {Share::running};
    }
    if (!seen.syscall_exits) situation.syscall = KernelAction::kNoNumber;
    return situation;
  }

  Entry describe(const Situation& situation, Tally& tally) {
    const auto [agent, id] = situation.actor;
    const bool is_hosts = situation.share == Share::stolen;
    const std::size_t machine = is_hosts ? *machine_.recorder : question_.machine;
    Item item{.share = situation.share,
              .agent = agent,
              .who = {accountant_.timeline_.machines[machine].name},
              .is_uninterruptible = situation.is_uninterruptible,
              .ns = tally.ns,
              .count = tally.count};
    const auto number = static_cast<std::uint32_t>(id);
    if (agent == Agent::thread || agent == Agent::host_wait) {
      item.who = who_is(id, machine, is_hosts ? host_ : own_);
    } else if (agent == Agent::irq && number != KernelAction::kNoNumber) {
      item.who.comm = own_->decoder().irq_name(number);
    } else if (agent == Agent::softirq && number != KernelAction::kNoNumber) {
      item.who.comm = softirq_name(number);
    }
    if (situation.syscall != KernelAction::kNoNumber) {
      item.syscall = own_->decoder().syscall_name(situation.syscall);
    }
    return {std::move(item), {machine, id, std::move(tally.ranges)}};
  }

  std::vector<Entry> kernel_entries() {
    stopwatch_->finish();
    std::map<Situation, Tally> tallies;
    for (auto& [situation, tally] : stopwatch_->tallies()) {
      if (situation.share == Share::unknown && situation.actor.agent == Agent::none) continue;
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

  void add_items(Answer& answer) {
    Lacks& lacks = answer.lacks;
    lacks.scheduler = traces_.kernels.empty() || (own_ && !own_->seen().switches);
    const bool is_lost = stopwatch_ && own_->state_of(stopwatch_->task()) == State::lost;
    lacks.scheduler = lacks.scheduler && !is_lost;
    lacks.thread = !lacks.scheduler && !is_lost && !(stopwatch_ && stopwatch_->task().is_named);
    std::vector<Entry> entries;
    if (!lacks.scheduler && !lacks.thread) {
      entries = kernel_entries();
      const bool has_slept = std::any_of(entries.begin(), entries.end(), [](const Entry& entry) {
        return entry.item.share == Share::blocked;
      });
      lacks.wakeups = has_slept && !own_->seen().wakeups;
      lacks.syscalls = has_slept && !own_->seen().syscall_exits;
      const bool is_covered = covered_.total_between(host_first_, host_last_) == covered_.total();
      lacks.host = machine_.is_guest() && !(host_ && host_->seen().switches && is_covered);
    }
    std::int64_t unknown = answer.account.ns;
    for (const Entry& entry : entries) unknown -= entry.item.ns;
    if (unknown != 0) entries.push_back({{.ns = unknown, .count = 1}});
    std::stable_sort(entries.begin(), entries.end(),
                     [](const Entry& a, const Entry& b) { return a.item.ns > b.item.ns; });
    for (Entry& entry : entries) {
      answer.account.items.push_back(std::move(entry.item));
      answer.follow_ups.push_back(std::move(entry.follow_up));
    }
  }

  Accountant& accountant_;
  const Question& question_;
  const Machine& machine_;
  const Traces& traces_;
  std::vector<const Part*> parts_;
  Ranges covered_;  // by the kernel's events
  SpanLedger ledger_;
  std::optional<Scheduler> own_;
  std::optional<Scheduler> host_;
  std::int64_t host_first_ = INT64_MIN;  // of its kernel's events
  std::int64_t host_last_ = INT64_MAX;
  std::optional<Stopwatch> stopwatch_;
};

const Accountant::Traces& Accountant::traces_of(std::size_t machine) {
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
    traces.kernel_first = std::min(traces.kernel_first, first);
    traces.kernel_last =
        std::max(traces.kernel_last, peek_last_time(*part.trace, part.time).value_or(INT64_MIN));
  }
  return traces;
}

Answer Accountant::answer(const Question& question) {
  constexpr std::int64_t kGrowth = 8;
  constexpr std::int64_t kLongestLead = 100'000'000;
  if (question.ranges.empty()) return Pass(*this, question).finish();
  for (std::int64_t lead = lead_;; lead = lead < INT64_MAX / kGrowth ? lead * kGrowth : INT64_MAX) {
    std::int64_t from = 0;
    if (__builtin_sub_overflow(question.ranges.begin(), lead, &from) || lead == INT64_MAX ||
        from <= traces_of(question.machine).first) {
      from = INT64_MIN;
    }
    const std::uint64_t read_before = events_read_;
    Pass pass(*this, question);
    if (pass.read_from(from)) return pass.finish();
    // So few events lie within this lead that the next question need not try it.
    if (events_read_ - read_before <= kLeastAround && lead < kLongestLead) lead_ = lead * kGrowth;
  }
}

}  // namespace weft::why
