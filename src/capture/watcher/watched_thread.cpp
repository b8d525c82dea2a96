#include "capture/watcher/watched_thread.h"

#include <algorithm>

#include "base/units.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "capture/watcher/waits.h"
#include "recording/python.h"
#include "ring/counter.h"
#include "ring/helper_events.h"

namespace weft {
namespace {

using Call = ThreadFiles::Call;

// Most stacks fit the first size.
constexpr std::size_t kStackSizes[] = {8 << 10, 128 << 10};
constexpr std::size_t kMostFrames = 128;
constexpr std::int64_t kWorthASocketsName = 4 * kMillisecond;
constexpr std::int64_t kLongerThanATick = 5 * kMillisecond;
constexpr std::int64_t kContentionLasts = 20 * kMillisecond;
constexpr std::int64_t kLongestHeldBack = 10 * kSecond;

std::vector<symbols::Location> frames_of(const symbols::Unwound& unwound) {
  const std::size_t count = std::min(unwound.frames.size(), kMostFrames);
  return {unwound.frames.data(), unwound.frames.data() + count};
}

std::string comm_of(pid_t tid) {
  return ThreadFiles(tid).status().value_or(ThreadFiles::Status{}).comm;
}

}  // namespace

std::int64_t Observatory::now() const {
  return ns_at(static_cast<std::uint64_t>(now_on(clock)));
}

WatchedThread::WatchedThread(Observatory& shared, ThreadFiles files, std::uint32_t vtid,
                             std::shared_ptr<WatchedProcess> process)
    : shared_(shared),
      files_(std::move(files)),
      process_(std::move(process)),
      vtid_(vtid),
      own_samples_(shared.segment, process_->pid(), files_.tid(), vtid),
      status_(files_.status().value_or(ThreadFiles::Status{})) {}

Activity WatchedThread::plainly(Activity::State state) const {
  return {.pid = process_->pid(), .tid = files_.tid(), .comm = status_.comm, .state = state};
}

bool WatchedThread::read_status(Look& look) {
  std::optional<ThreadFiles::Status> status = files_.status();
  if (status && status->stack_start != 0 && status_.stack_start != 0 &&
      status->stack_start != status_.stack_start) {
    status.reset();
  }
  if (status) status_ = *status;
  look.minor_faults = status_.minor_faults;
  look.major_faults = status_.major_faults;
  return status.has_value();
}

// Empty if the thread has run since the look began, so that the copy may be of another moment.
std::vector<symbols::Location> WatchedThread::stack_at(const Call& call, const Look& look) {
  std::vector<symbols::Location> frames;
  const PythonProcess::Places in_python = python_stack();
  for (const std::size_t size : kStackSizes) {
    // The second try also has the mappings as they are now, if a library has just been replaced.
    const std::int64_t taken_at = size == kStackSizes[0] ? look.ns : shared_.now();
    shared_.stack.resize(std::max(shared_.stack.size(), size));
    const std::size_t copied = read_memory(files_.tid(), call.sp, shared_.stack.data(), size);
    if (files_.times() != look.times) break;
    const symbols::Unwound& unwound = process_->unwind(
        {call.pc, call.sp}, Bytes(shared_.stack).first(copied), taken_at, shared_.now());
    frames = frames_of(unwound);
    if (!in_python.empty()) process_->put_python_in(frames, in_python);
    if (unwound.is_complete || !in_python.empty()) break;
  }
  shared_.book.ask_for_names(frames);
  return frames;
}

// A lock can change hands while a thread sleeps on it.
void WatchedThread::find_holder(const Call& call, std::shared_ptr<Sight>& wait) {
  PythonProcess* python = process_->python();
  const bool is_gil = python != nullptr && python->is_gil(call.arguments[0]);
  const LockWait lock = is_gil
                            ? LockWait{Activity::Reason::mutex,
                                       static_cast<std::int32_t>(python->gil_holder(files_.tid()))}
                            : lock_at(files_.tid(), call);
  const pid_t holder = process_->thread_with(lock.holder);
  // One that is made to give up the GIL waits for the next to take it.
  if (holder == 0 || holder == wait->activity.other_tid || (is_gil && holder == files_.tid()))
    return;
  if (wait.use_count() > 1) wait = std::make_shared<Sight>(*wait);
  Activity& activity = wait->activity;
  activity.reason = lock.reason;
  activity.other_tid = holder;
  activity.other_comm = python != nullptr ? python->name_of(files_.tid(), lock.holder) : "";
  if (activity.other_comm.empty()) activity.other_comm = comm_of(holder);
}

PythonProcess::Places WatchedThread::python_stack() {
  PythonProcess* python = process_->python();
  if (python == nullptr) return {};
  PythonProcess::Stack stack = python->stack_of(files_.tid(), vtid_, shared_.turn_began);
  python_.was_seen |= !stack.places.empty();
  python_.is_in_task = stack.is_in_task;
  return std::move(stack.places);
}

// Python's frames are not on the thread's stack, and can be read while it runs. So they are sampled
// by the looks. A tick keeps its own frames only if Python was at one place before and after it.
void WatchedThread::place_in_python(std::size_t first_tick, const Look* look) {
  constexpr std::int64_t kMostCarriedOver = 16 * kMillisecond;
  constexpr std::int64_t kPlaceLasts = 50 * kMillisecond;
  PythonProcess::Places places;
  if (look != nullptr && look->wait == nullptr) places = python_stack();
  if (!python_.was_seen) return;
  const std::int64_t now = shared_.now();
  if (looks_.empty() || (was_asleep() && (!places.empty() || now - python_.ran_at > kPlaceLasts)))
    python_.ran_in = places;
  std::int64_t ticked_ns = 0;
  for (Tick& tick : std::span(ticks_).subspan(first_tick)) {
    if (places.empty() || places != python_.ran_in) tick.sight.stack.clear();
    process_->put_python_in(tick.sight.stack, python_.ran_in);
    ticked_ns += tick.cpu_ns;
  }
  // The look stands for the CPU time that no tick does. Ticks are lost if looks are rare.
  if (look != nullptr && !looks_.empty()) {
    python_.unplaced_ns = std::clamp(python_.unplaced_ns, -kMostCarriedOver, kMostCarriedOver) +
                          look->times.cpu_ns - looks_.back().times.cpu_ns - ticked_ns;
    const std::int64_t least_ns = samples_itself_ || perf_ ? 2 * kLongerThanATick : 0;
    if (!places.empty() && python_.unplaced_ns > least_ns) {
      ticks_.push_back(
          {{plainly(Activity::State::on_cpu), places}, now, std::exchange(python_.unplaced_ns, 0)});
    }
  }
  if (places.empty()) return;
  python_.ran_in = std::move(places);
  python_.ran_at = now;
}

void WatchedThread::write_awaits(const Look& look, std::int64_t since) {
  constexpr std::int64_t kPartOfTime = 60;
  PythonProcess* python = process_->python();
  if (python == nullptr || is_refused_ || look.ns < python_.awaits_due_at) return;
  const std::uint64_t began = ring::read_clock(CLOCK_THREAD_CPUTIME_ID);
  const std::int64_t from = std::max(since, std::exchange(python_.awaits_seen_at, look.ns));
  const bool is_idle = look.wait != nullptr && !python_.is_in_task &&
                       look.wait->activity.syscall.starts_with("epoll_");
  for (auto& [span_id, places] : python->awaits_of(files_.tid(), vtid_, shared_.turn_began)) {
    Sight sight{plainly(Activity::State::holding), std::move(places)};
    sight.activity.target = await_target(span_id);
    if (is_idle) sight.activity.syscall = look.wait->activity.syscall;
    if (from < look.ns) shared_.book.add(sight, shared_.ticks_at(from), shared_.ticks_at(look.ns));
  }
  const auto cost = static_cast<std::int64_t>(ring::read_clock(CLOCK_THREAD_CPUTIME_ID) - began);
  python_.awaits_due_at = look.ns + std::min(cost * kPartOfTime, kSecond);
}

// Null if it is not asleep after all.
std::shared_ptr<Sight> WatchedThread::see_wait(const Call& call, Look& look) {
  if (status_.state == 'R') return nullptr;
  auto wait = std::make_shared<Sight>(Sight{plainly(Activity::State::blocked)});
  Activity& activity = wait->activity;
  activity.is_uninterruptible = status_.state == 'D';
  if (status_.state == 'T' || status_.state == 't') {
    activity.reason = Activity::Reason::stopped;
  } else if (call.kind == Call::Kind::inside) {
    activity.syscall = name_of_call(call);
    if (const PythonProcess* python = process_->python();
        python != nullptr && activity.syscall == "futex" && python->is_gil(call.arguments[0])) {
      activity.reason = Activity::Reason::mutex;
      activity.target = kGil;
    }
  } else if (call.kind == Call::Kind::outside) {
    activity.reason = Activity::Reason::major_fault;
    activity.is_inferred = true;
  }
  if (is_refused_) {
    activity.obstacle = Activity::Obstacle::not_permitted;
    if (const std::string place = files_.text_of("wchan"); place.size() > 1 && call.number < 0)
      activity.target = "the kernel's " + place;
  } else {
    wait->stack = stack_at(call, look);
  }
  return wait;
}

// A sleep outside any system call is a major fault if one is counted when it ends.
void WatchedThread::judge_fault(const Look& look) {
  if (looks_.empty() || !was_asleep() || look.times == looks_.back().times) return;
  Activity& activity = looks_.back().wait->activity;
  if (activity.reason != Activity::Reason::major_fault) return;
  // A large fault may sleep more than once before it is counted.
  activity.is_inferred = look.major_faults == looks_.back().major_faults;
}

// The file is slow to read, and the count matters only between two looks that find it awake.
std::int64_t WatchedThread::count_sleeps(const Look& look) const {
  if (!looks_.empty() && !was_asleep() && look.times.switches_in == looks_.back().times.switches_in)
    return looks_.back().sleeps;
  return files_.sleeps();
}

void WatchedThread::close_perf() {
  if (perf_) ++shared_.perf_events_left;
  perf_.reset();
  has_tried_perf_ = false;
}

// `look` is the one that is being taken, if any.
void WatchedThread::take_cpu_samples(std::int64_t since, const Look* look) {
  if (is_refused_) return;
  const bool is_running = look != nullptr && look->wait == nullptr;
  std::vector<CpuSample> samples;
  // The last look may find a thread that is ending.
  if (!perf_)
    samples_itself_ =
        own_samples_.read(shared_.ticks_at(since), samples) || (samples_itself_ && !ticks_.empty());
  if (!samples_itself_ && is_running && shared_.abilities.may_try_perf &&
      shared_.perf_events_left != 0 && !std::exchange(has_tried_perf_, true)) {
    perf_ = PerfSamples::open(files_.tid());
    if (perf_) --shared_.perf_events_left;
  }
  const std::int64_t now = shared_.now();
  if (perf_) perf_->read(shared_.ticks_at(now), shared_.clock.scale, samples);
  const std::size_t first = ticks_.size();
  for (const CpuSample& sample : samples) {
    const std::int64_t time = std::min(shared_.ns_at(sample.time), now);
    ticks_.push_back(
        Tick{{plainly(Activity::State::on_cpu),
              frames_of(process_->unwind(sample.registers, sample.stack, time, now))},
             time,
             sample.cpu_ns,
             sample.was_in_kernel && !is_at_system_call(files_.tid(), sample.registers.pc)});
  }
  place_in_python(first, look);
  for (const Tick& tick : std::span(ticks_).subspan(first))
    shared_.book.ask_for_names(tick.sight.stack);
}

void WatchedThread::watch_rivals(const Look& look) {
  const Look& last = looks_.back();
  if (look.wait != nullptr || look.times != last.times || last.wait != nullptr) moved_at_ = look.ns;
  if (look.ns - moved_at_ > kLongerThanATick ||
      look.times.queued_ns - last.times.queued_ns > kMillisecond) {
    contended_until_ = look.ns + kContentionLasts;
  }
  const bool has_voted = voted_at_ == last.ns;
  if (look.ns > contended_until_ || look.wait != nullptr) return;
  const std::vector<Rivals::Rival>& rivals = shared_.rivals.at(shared_.turn_began);
  if (rivals.empty()) return;
  voted_at_ = look.ns;
  if (has_voted) voted_ns_ += look.ns - last.ns - (look.times.cpu_ns - last.times.cpu_ns);
  for (const Rivals::Rival& rival : rivals) {
    if (rival.tid == files_.tid()) continue;
    const auto [place, is_new] = votes_.try_emplace(rival.tid, Vote{rival.comm, rival.cpu_ns});
    Vote& vote = place->second;
    if (is_new && status_.is_real_time) {
      const std::optional<ThreadFiles::Status> other = ThreadFiles(rival.tid).status();
      vote.is_outranked = other && !other->is_real_time;
    }
    const std::int64_t ran = rival.cpu_ns - std::exchange(vote.last_cpu_ns, rival.cpu_ns);
    if (has_voted && rival.cpu == status_.cpu)
      vote.ns += std::min(ran, look.ns - last.ns + kLongerThanATick);
  }
}

void WatchedThread::was_awake_at(std::int64_t ns) {
  awake_at_ = std::max(awake_at_, ns);
  const auto next = std::ranges::upper_bound(looks_, ns, {}, &Look::ns);
  if (next != looks_.end()) next->awake_before = std::max(next->awake_before, ns);
  if (next != looks_.begin()) next[-1].awake_after = std::min(next[-1].awake_after, ns);
}

bool WatchedThread::look(std::int64_t since) {
  const std::optional<ThreadFiles::Times> times = files_.times();
  if (!times) return false;
  // Old kernels give zeros unless they are told to count.
  if (times->switches_in == 0) return true;
  Look look{.ns = shared_.now(), .times = *times, .awake_before = awake_at_};
  if (shared_.abilities.may_read_memory) process_->find_python(files_, shared_.book, look.ns);
  look.throttled_ns = process_->throttled_ns(files_, look.ns);
  const Call call = files_.call();
  const bool has_run = looks_.empty() || look.times != looks_.back().times;
  const bool knows_more = process_->python() != nullptr && !std::exchange(python_.is_found, true);
  // The watcher may have lost its CPU since it read the counters.
  if (!has_run && !knows_more && was_asleep() && !looks_.back().wait->stack.empty() &&
      !is_refused_ && call.kind >= Call::Kind::outside && files_.times() == look.times) {
    look.minor_faults = looks_.back().minor_faults;
    look.major_faults = looks_.back().major_faults;
    look.wait = looks_.back().wait;
  } else {
    if (!read_status(look)) return false;
    is_refused_ = call.kind == Call::Kind::refused || !shared_.abilities.may_read_memory;
    if (call.kind != Call::Kind::running) look.wait = see_wait(call, look);
  }
  if (look.wait != nullptr && !look.wait->activity.syscall.empty() && !is_refused_) {
    Activity& activity = look.wait->activity;
    if (activity.syscall == "futex") {
      find_holder(call, look.wait);
    } else if (activity.target.empty() || activity.target.starts_with("socket:")) {
      if (const int descriptor = descriptor_of(files_, call, activity.syscall); descriptor >= 0) {
        activity.target =
            process_->target_of(files_, descriptor, look.ns - since > kWorthASocketsName);
      }
    }
  }
  if (look.wait == nullptr) look.sleeps = count_sleeps(look);
  judge_fault(look);
  if (has_run) take_cpu_samples(since, &look);
  write_awaits(look, since);
  if (looks_.empty()) {
    moved_at_ = look.ns;
  } else {
    watch_rivals(look);
  }
  if (look.ns - since > kWorthASocketsName && !is_refused_) write_far_ends(look.ns);
  looks_.push_back(std::move(look));
  return true;
}

// Whoever waits on one of its process's sockets or pipes may be waiting for this slow thread.
void WatchedThread::write_far_ends(std::int64_t now) {
  for (std::string& target : process_->take_far_ends(files_, now)) {
    Sight sight{plainly(Activity::State::holding)};
    sight.activity.target = std::move(target);
    shared_.book.add(sight, shared_.ticks_at(now), shared_.ticks_at(now));
  }
}

std::vector<pid_t> WatchedThread::add_waits(std::span<const SpanScanner::Wait> waits) {
  std::vector<pid_t> holders;
  std::vector<CpuSample> stacks;
  const std::uint64_t since = shared_.ticks_at(shared_.ns_at(waits.front().end) - waits.front().ns);
  if (shared_.abilities.may_read_memory) own_samples_.read_waits(since, waits.back().end, stacks);
  auto stack = stacks.begin();
  for (const SpanScanner::Wait& wait : waits) {
    // Each stack is kept just before its event is written.
    const CpuSample* own = nullptr;
    while (stack != stacks.end() && stack->time <= wait.end) own = &*stack++;
    const std::int64_t end = shared_.ns_at(own != nullptr ? own->time : wait.end);
    Sight sight{plainly(wait.call.empty() ? Activity::State::holding : Activity::State::blocked)};
    if (own != nullptr)
      sight.stack = frames_of(process_->unwind(own->registers, own->stack, end, shared_.now()));
    if (python_.was_seen) process_->put_python_in(sight.stack, {});
    if (wait.call.empty()) {
      if (own != nullptr) shared_.book.add(sight, shared_.ticks_at(end - wait.ns), own->time);
      continue;
    }
    Activity& activity = sight.activity;
    activity.syscall = wait.call;
    if (wait.call == ring::kMutexCall || wait.call == ring::kRwlockCall) {
      activity.syscall = "futex";
      activity.reason =
          wait.call == ring::kMutexCall ? Activity::Reason::mutex : Activity::Reason::rwlock;
      activity.other_tid = process_->thread_with(wait.holder);
    }
    if (activity.other_tid != 0) {
      activity.other_comm = comm_of(activity.other_tid);
      holders.push_back(activity.other_tid);
    }
    // A signal handler's wait lies inside that which it interrupted.
    const std::int64_t begin = std::max(end - wait.ns, waits_.empty() ? 0 : waits_.back().end);
    if (begin < end) waits_.push_back({begin, end, std::move(sight)});
  }
  return holders;
}

void WatchedThread::conclude(std::int64_t since, std::int64_t until, std::int64_t ns) {
  if (looks_.empty()) {
    // It was over before the first look.
    Look unused;
    if (read_status(unused) && shared_.abilities.may_read_memory) take_cpu_samples(since, nullptr);
  } else if (look(since)) {
    // A wait that it is in by now is not of the time before.
    Look& last = looks_.back();
    if (looks_.size() > 1 && last.ns > until && std::exchange(last.wait, nullptr))
      last.sleeps = looks_.end()[-2].sleeps;
  } else {
    take_cpu_samples(since, nullptr);
    Look last = looks_.back();
    last.ns = std::min(last.ns + ns, shared_.now());
    last.throttled_ns = process_->throttled_ns(files_, last.ns);
    looks_.push_back(std::move(last));
  }
  write_down(true, until);
  looks_.clear();
  close_perf();
}

void WatchedThread::write_sleep(std::int64_t since) {
  if (!look(since) || looks_.empty()) return;
  looks_.push_back(looks_.back());
  looks_.front().ns = since;
  if (was_asleep()) write_down(true);
  looks_.clear();
}

void WatchedThread::write_slice(const Slice& slice) {
  using enum Activity::Reason;
  const auto write = [this](const Sight& sight, std::int64_t begin, std::int64_t end) {
    if (begin < end) shared_.book.add(sight, shared_.ticks_at(begin), shared_.ticks_at(end));
  };
  Sight sight = slice.wait != nullptr ? *slice.wait : Sight{plainly(slice.state)};
  Activity& activity = sight.activity;
  activity.is_exact = slice.is_exact;
  if (slice.wait != nullptr) return write(sight, slice.begin, slice.end);
  activity.reason = slice.reason;
  if (slice.state == Activity::State::running) {
    // Where samples see the kernel, they tell which part was faults.
    if (samples_itself_ || (perf_ && perf_->sees_kernel())) activity.reason = none;
    activity.is_inferred = activity.reason == minor_fault;
    if (!samples_itself_ && !perf_ && !python_.was_seen) {
      activity.obstacle =
          is_refused_ ? Activity::Obstacle::not_permitted : Activity::Obstacle::no_sampler;
    }
  }
  std::int64_t begin = slice.begin;
  if (slice.state == Activity::State::runnable && slice.reason == none) {
    // The rivals share the wait as they shared the CPU.
    std::int64_t whole = 0;
    for (const auto& [tid, vote] : votes_) whole += vote.ns;
    if (whole < voted_ns_ / 4 * 3) whole = voted_ns_;
    for (const auto& [tid, vote] : votes_) {
      if (vote.ns <= whole / 8) continue;
      Sight behind = sight;
      if (vote.is_outranked) {
        behind.activity.reason = throttled;
        behind.activity.is_inferred = true;
      } else {
        behind.activity.reason = preempted;
        behind.activity.other_tid = tid;
        behind.activity.other_comm = vote.comm;
      }
      const auto ns = static_cast<std::int64_t>(static_cast<__int128>(slice.end - slice.begin) *
                                                vote.ns / whole);
      write(behind, begin, begin + ns);
      begin += ns;
    }
  }
  write(sight, begin, slice.end);
}

// A tick that found the thread in the kernel, and in no system call, was in a fault or an
// interrupt.
void WatchedThread::write_ticks() {
  const auto exceptions =
      static_cast<std::uint64_t>(std::ranges::count(ticks_, true, &Tick::was_in_exception));
  const std::uint64_t minor = looks_.empty() ? 0 : status_.minor_faults - looks_[0].minor_faults;
  const std::uint64_t major = looks_.empty() ? 0 : status_.major_faults - looks_[0].major_faults;
  for (Tick& tick : ticks_) {
    if (tick.was_in_exception && minor + major >= exceptions) {
      tick.sight.activity.reason =
          major > minor ? Activity::Reason::major_fault : Activity::Reason::minor_fault;
    }
    shared_.book.add(tick.sight, shared_.ticks_at(tick.time - tick.cpu_ns),
                     shared_.ticks_at(tick.time));
  }
  ticks_.clear();
}

void WatchedThread::write_states(std::span<const Look> looks, std::int64_t waits_until,
                                 std::int64_t until) {
  const auto later = std::ranges::lower_bound(waits_, waits_until, {}, &ExactWait::begin);
  for (Slice slice : account_for(looks, {waits_.begin(), later})) {
    slice.begin = std::max(slice.begin, written_until_);
    slice.end = std::min(slice.end, until);
    if (slice.begin >= slice.end) continue;
    written_until_ = slice.end;
    write_slice(slice);
  }
  waits_.erase(waits_.begin(), later);
}

// Whether the time before this look is still in doubt.
bool WatchedThread::holds_back(std::vector<Look>::const_iterator look) const {
  if (look->wait == nullptr) return std::prev(look)->times == look->times;
  return shared_.has_exact_waits && look->times == looks_.back().times;
}

void WatchedThread::write_down(bool all, std::int64_t until) {
  write_ticks();
  if (looks_.empty()) return write_states({}, INT64_MAX, until);
  auto kept = std::prev(looks_.end());
  while (!all && kept != looks_.begin() && holds_back(kept) &&
         looked_at() - kept->ns < kLongestHeldBack) {
    --kept;
  }
  if (looked_at() - kept->ns >= kLongestHeldBack) kept = std::prev(looks_.end());
  write_states({looks_.begin(), std::next(kept)}, all ? INT64_MAX : kept->ns, until);
  if (std::next(kept) == looks_.end() || looked_at() - kept->ns < kContentionLasts) {
    votes_.clear();
    voted_ns_ = 0;
  }
  looks_.erase(looks_.begin(), kept);
}

}  // namespace weft
