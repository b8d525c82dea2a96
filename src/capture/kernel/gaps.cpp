#include "capture/kernel/gaps.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace weft {
namespace {

constexpr std::size_t kMostGaps = 256;
// In check intervals: an open gap reaches as far ahead as it is long, within these bounds.
constexpr std::uint64_t kLeastLead = 3;
constexpr std::uint64_t kMostLead = 9;

std::string gaps_path(const std::string& spool, std::size_t buffer) {
  return fmt::format("{}/buffer{}-gaps", spool, buffer);
}

}  // namespace

GapWatch::GapWatch(ftrace::Session& session)
    : session_(session), writes_(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  for (const ftrace::Session::Buffer& buffer : session.buffers()) {
    const std::string path = buffer.instance.path("tracing_on");
    buffers_.push_back(
        {ftrace::Switches(buffer), ::inotify_add_watch(fd(), path.c_str(), IN_MODIFY)});
    if (buffers_.back().watch >= 0) continue;
    tell_user(fmt::format(
        "cannot watch {}, so a very short stop of tracing may go unmarked\nRaise the sysctls "
        "fs.inotify.max_user_instances and max_user_watches.",
        path));
  }
}

void GapWatch::start() {
  const std::lock_guard lock(mutex_);
  for (Buffer& buffer : buffers_)
    buffer.started_at = buffer.checked_at = buffer.settings_checked_at =
        time_in(buffer.switches.instance());
  started_at_ = std::chrono::steady_clock::now();
  session_.start();
  take_written();
  is_started_ = true;
}

void GapWatch::stop() {
  const std::lock_guard lock(mutex_);
  if (!is_started_) return;
  check(true);
  is_started_ = false;
  session_.stop();
  for (Buffer& buffer : buffers_) {
    if (buffer.gaps.empty()) continue;
    const ftrace::Instance& instance = buffer.switches.instance();
    if (buffer.is_off) buffer.gaps.back().until = time_in(instance);
    tell_user(fmt::format(
        "a trigger or another program turned off tracing in {}\nThat time is marked as a loss of "
        "unknown size.",
        instance.title()));
  }
}

// A watch of one file gives events without names, which all have the same size.
std::vector<int> GapWatch::take_written() {
  std::vector<int> watches;
  for (inotify_event event; ::read(fd(), &event, sizeof event) == sizeof event;)
    watches.push_back(event.wd);
  return watches;
}

bool GapWatch::check() {
  const std::lock_guard lock(mutex_);
  if (is_started_) return check(false);
  take_written();
  return false;
}

bool GapWatch::check(bool is_last) {
  const auto now = std::chrono::steady_clock::now();
  const bool settings_too = is_last || now >= settings_due_;
  if (settings_too) settings_due_ = now + kInterval;
  // The times come first: whatever the rest of this check misses happened after them.
  std::vector<std::uint64_t> times;
  times.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) times.push_back(time_in(buffer.switches.instance()));
  const std::vector<int> written = take_written();
  const double age =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started_at_) / kInterval;
  bool has_changed = false;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    Buffer& buffer = buffers_[i];
    // A queue that has overflowed gives -1.
    const auto is_its = [&](int watch) { return watch == buffer.watch || watch < 0; };
    has_changed |= buffer.check(std::ranges::any_of(written, is_its), settings_too, age);
    buffer.checked_at = times[i];
    if (settings_too) buffer.settings_checked_at = times[i];
  }
  return has_changed;
}

bool GapWatch::Buffer::check(bool was_written, bool settings_too, double age) {
  const bool has_flipped = switches.was_triggered() || was_written;
  if (settings_too) has_its_settings = switches.has_its_settings();
  const bool was_off = std::exchange(is_off, !has_its_settings || !is_on(switches.instance()));
  if (!is_off && !was_off && !has_flipped) return false;

  const std::uint64_t now = time_in(switches.instance()) + ftrace::kTimeGrain;
  if (!was_off) add_gap(gaps, {has_its_settings ? checked_at : settings_checked_at, now});
  dat::OffGap& gap = gaps.back();
  const auto interval =
      static_cast<std::uint64_t>(static_cast<double>(now - std::min(now, started_at)) / age);
  if (is_off && was_off && gap.until > now + 2 * interval) return false;
  const std::uint64_t length = now - std::min(now, gap.from);
  gap.until = is_off ? now + std::clamp(length, kLeastLead * interval, kMostLead * interval) : now;
  return true;
}

BufferGaps GapWatch::gaps() const {
  const std::lock_guard lock(mutex_);
  BufferGaps all;
  for (const Buffer& buffer : buffers_) all.push_back(buffer.gaps);
  return all;
}

void add_gap(std::vector<dat::OffGap>& gaps, dat::OffGap gap) {
  for (; !gaps.empty() && gaps.back().until >= gap.from; gaps.pop_back())
    gap.from = std::min(gap.from, gaps.back().from);
  gaps.push_back(gap);
  if (gaps.size() <= kMostGaps) return;
  auto closest = gaps.begin();
  for (auto next = closest; next + 1 != gaps.end(); ++next) {
    if (next[1].from - next->until < closest[1].from - closest->until) closest = next;
  }
  closest[1].from = closest->from;
  gaps.erase(closest);
}

void note_gaps(KernelEnding& ending, const KernelSetup& setup, const BufferGaps& gaps) {
  for (std::size_t buffer = 0; buffer < gaps.size(); ++buffer) {
    if (gaps[buffer].empty()) continue;
    ending.cpu_stats.resize(gaps.size() * setup.cpu_count);
    const std::string lines = dat::off_gap_lines(gaps[buffer]);
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu)
      ending.cpu_stats[buffer * setup.cpu_count + cpu] += lines;
  }
}

void save_gaps(const std::string& spool, const BufferGaps& gaps) {
  for (std::size_t buffer = 0; buffer < gaps.size(); ++buffer) {
    if (!gaps[buffer].empty())
      replace_file(gaps_path(spool, buffer), dat::off_gap_lines(gaps[buffer]));
  }
}

BufferGaps load_gaps(const std::string& spool, const KernelSetup& setup) {
  BufferGaps gaps;
  for (std::size_t buffer = 0; buffer < setup.buffers.size(); ++buffer)
    gaps.push_back(dat::off_gaps_in(try_read_file(gaps_path(spool, buffer)).value_or("")));
  return gaps;
}

}  // namespace weft
