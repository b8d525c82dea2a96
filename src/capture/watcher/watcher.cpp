#include "capture/watcher/watcher.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>

#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"

namespace weft {
namespace {

// After the last event, it looks every millisecond for this long. A writer then pays for a wake-up
// at most this often.
constexpr std::int64_t kStaysAlert = 20 * kMillisecond;
constexpr std::int64_t kLongestSleep = 500 * kMillisecond;
// Programs of the first release do not wake it, and those in an annex cannot. It takes a while to
// learn whether there are any.
constexpr std::int64_t kLongestSleepIfUnwoken = 8 * kMillisecond;
constexpr std::int64_t kTimeToLearn = kSecond;
constexpr std::int64_t kBetweenMoves = 4 * kMillisecond;
constexpr std::int64_t kBetweenPollsForNames = 5 * kMillisecond;
constexpr std::int64_t kBetweenChunks = kSecond;

// A woken thread often stays on its waker's CPU although another is idle. There the watcher would
// take the program's time, and the ticks at which that samples itself.
void step_aside_from(const std::vector<int>& busy) {
  cpu_set_t allowed{};
  if (std::ranges::count(busy, ::sched_getcpu()) == 0 ||
      ::sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return;
  }
  cpu_set_t quiet = allowed;
  for (const int cpu : busy) CPU_CLR(cpu, &quiet);
  if (CPU_COUNT(&quiet) != 0 && ::sched_setaffinity(0, sizeof quiet, &quiet) == 0)
    ::sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

Watcher::Watcher(const SegmentFile& segment, const RecordOptions& options,
                 const RecordingClock& clock)
    : segment_(segment),
      clock_(clock),
      saves_(!options.program.save_on.empty()),
      triggers_(segment, options.program.save_on, clock.scale),
      scanner_(segment, std::min(triggers_.shortest(), clock.scale.ticks_in(SlowThreads::kSlow)),
               clock.scale.ticks_in(kMillisecond), saves_) {
  if (!options.program.watches) return;
  const Abilities abilities = find_abilities();
  failure_ = abilities.no_watching;
  if (failure_) return;
  threads_.emplace(segment, clock, abilities, options);
  may_move_ = abilities.may_choose_cpu;
  segment.extras().tried_filters = abilities.filters;
  segment.extras().wants_samples = !abilities.no_timers && abilities.may_read_memory;
}

void Watcher::start() {
  if (threads_ || saves_) thread_ = std::thread([this] { run(); });
}

void Watcher::stop() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  segment_.extras().alarm = ring::Extras::nothing;
  ring::futex_wake(segment_.extras().alarm);
  thread_.join();
}

void Watcher::hand_over() {
  threads_->book().collect_names();
  const std::string chunks = threads_->book().take_named();
  const std::lock_guard lock(chunks_mutex_);
  chunks_ += chunks;
}

// Returns how long there is until the next look.
std::int64_t Watcher::take_turn(bool is_last) {
  const std::lock_guard lock(turn_mutex_);
  const auto now = static_cast<std::uint64_t>(now_on(clock_));
  const std::vector<SpanScanner::Ended>& ended = scanner_.scan(now);
  if (std::exchange(slept_unwoken_, false) && scanner_.last_activity() == now)
    unwoken_turns_ = std::min(unwoken_turns_ + 1, 2);
  if (may_move_ && scanner_.knows_of_spans() &&
      now - moved_at_ > clock_.scale.ticks_in(kBetweenMoves)) {
    moved_at_ = now;
    step_aside_from(scanner_.busy_cpus(now - clock_.scale.ticks_in(kStaysAlert)));
  }
  std::int64_t ns = triggers_.check(scanner_, ended, now, is_last);
  if (threads_ && !failure_) ns = std::min(ns, sample(ended, now, is_last));
  const bool is_alert = now - scanner_.last_activity() < clock_.scale.ticks_in(kStaysAlert);
  return scanner_.knows_of_spans() && is_alert ? 0 : ns;
}

// --save-on goes on if this fails.
std::int64_t Watcher::sample(const std::vector<SpanScanner::Ended>& ended, std::uint64_t now,
                             bool is_last) try {
  std::int64_t ns = threads_->attend(scanner_, ended, now);
  if (is_last || now - written_down_at_ > clock_.scale.ticks_in(kBetweenChunks)) {
    written_down_at_ = now;
    threads_->write_down(is_last);
    hand_over();
  }
  if (threads_->book().awaits_names()) {
    threads_->book().collect_names();
    ns = std::min(ns, kBetweenPollsForNames);
  }
  return ns;
} catch (const std::exception& error) {
  failure_ = error.what();
  return INT64_MAX;
}

void Watcher::sleep(std::int64_t ns) {
  using Alarm = ring::Extras::Alarm;
  std::atomic<std::uint32_t>& alarm = segment_.extras().alarm;
  // An event can slip past the alarm as it is set, so one such turn proves nothing.
  const bool may_stay_unwoken = unwoken_turns_ > 1 || segment_.parts().size() > 1 ||
                                monotonic_ns() - clock_.anchor_mono_ns < kTimeToLearn;
  ns = std::min(ns, may_stay_unwoken ? kLongestSleepIfUnwoken : kLongestSleep);
  const Alarm wanted = ns < 2 * kMillisecond       ? Alarm::nothing
                       : scanner_.knows_of_spans() ? Alarm::any_event
                                                   : Alarm::span;
  if (alarm.load() != wanted) alarm = wanted;
  // An event that came before the alarm was set has woken nobody.
  if (wanted == Alarm::any_event && !scanner_.mark_rings()) ns = 0;
  if (wanted == Alarm::span && scanner_.learns_of_spans()) ns = 0;
  if (!is_stopping_)
    ring::futex_wait(alarm, wanted, static_cast<int>(std::max(ns / kMillisecond, 1L)));
  if (wanted != Alarm::any_event || ns == 0) return;
  slept_unwoken_ = alarm.load() == wanted;
  if (!slept_unwoken_) unwoken_turns_ = 0;
}

void Watcher::run() try {
  ::pthread_setname_np(::pthread_self(), "weft-watcher");
  while (!is_stopping_) sleep(take_turn(false));
  take_turn(true);
} catch (const std::exception& error) {
  failure_ = error.what();
}

std::string Watcher::take_chunks() {
  const std::lock_guard lock(chunks_mutex_);
  return std::exchange(chunks_, {});
}

std::string Watcher::flush(std::int64_t ns) {
  if (!threads_) return "";
  std::unique_lock lock(turn_mutex_);
  if (thread_.joinable() && !failure_) threads_->write_down(true);
  // The watcher goes on meanwhile, and may ask for further names.
  const std::int64_t until = monotonic_ns() + ns;
  for (hand_over(); threads_->book().holds_chunks() && monotonic_ns() < until; hand_over()) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock.lock();
  }
  if (!thread_.joinable()) {
    threads_->book().give_up();
    hand_over();
  }
  return threads_->book().rest();
}

std::vector<std::string> Watcher::remarks() const {
  std::vector<std::string> remarks;
  if (failure_)
    remarks.push_back(fmt::format("weft could not watch slow spans to the end: {}", *failure_));
  if (threads_ && threads_->outsiders().has_left_some_out()) {
    remarks.emplace_back(
        "the attached processes had too many threads to watch them all\nAttach to fewer, or raise "
        "the limit on open files (ulimit -Hn).");
  }
  if (triggers_.may_have_missed(scanner_)) {
    remarks.emplace_back(
        "--save-on could not follow all open spans, so it may have missed one that hung or has an "
        "id\nGive it more time with a larger --memory, and end the spans that are left open.");
  }
  return remarks;
}

}  // namespace weft
