#include "capture/session/save_schedule.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/units.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "ring/reader.h"

namespace weft {
namespace {

constexpr std::int64_t kAfterTrigger = 100 * kMillisecond;
// Once so many saves have been made, or one has failed, a storm of triggers must not keep the disk
// busy.
constexpr std::uint32_t kPromptSaves = 2 * SaveSchedule::kKeptOfAKind;
constexpr std::int64_t kBetweenLateSaves = 10'000 * kMillisecond;

// Around the duration in a peer's trigger. A recorder of the first release shows it as it is.
constexpr std::string_view kBeforeDuration = " [";
constexpr std::string_view kAfterDuration = " ns]";

// Takes it out of `trigger`; 0 if there is none.
std::int64_t take_duration(std::string& trigger) {
  const std::size_t begin = trigger.find(kBeforeDuration);
  const std::size_t end = trigger.find(kAfterDuration, begin);
  if (end == std::string::npos) return 0;
  std::int64_t ns = 0;
  std::from_chars(trigger.data() + begin + kBeforeDuration.size(), trigger.data() + end, ns);
  trigger.erase(begin, end + kAfterDuration.size() - begin);
  return ns;
}

}  // namespace

std::string SaveSchedule::Save::text_for_recorder() const {
  if (slowest_ns == 0) return trigger;
  return fmt::format("{}{}{}{}", trigger, kBeforeDuration, slowest_ns, kAfterDuration);
}

void SaveSchedule::request_by_signal() {
  request_by_person("SIGUSR1", 1);
}

void SaveSchedule::request_by_peer(std::string trigger) {
  const std::int64_t ns = take_duration(trigger);
  request(trigger, 1, ns);
  if (!disk_keeps_failing()) stop_throttling();
  deadline_ = monotonic_ns();
}

void SaveSchedule::collect(const RecordingClock& clock) {
  const auto take = [](const std::atomic<std::uint32_t>& counter, std::uint32_t& seen) {
    const std::uint32_t total = counter.load();
    return total - std::exchange(seen, total);
  };
  const Ticks now = now_on(clock);
  Sequences sequences = sequences_of_rings();
  ring::Header& header = segment_.header();
  const std::uint32_t spans = take(header.span_requests, span_requests_);
  const std::uint32_t calls = take(header.program_requests, program_requests_);
  // After the count. A span that is not counted yet has been written, so this save holds it too.
  const Ticks slowest{spans != 0 ? header.slowest_span.exchange(0) : 0};
  request("--save-on", spans, clock.scale.since(Ticks{}, slowest));
  request("weft_save()", calls);
  if (pending_ && !pending_->triggered_after && (spans != 0 || calls != 0))
    pending_->triggered_after = collected_at_;
  collected_at_ = now;
  sequences_when_collected_ = std::move(sequences);
  marked_before_save_ = false;
  request_by_person("weft save", take(header.command_requests, command_requests_));
}

void SaveSchedule::note_unwatched_history(std::int64_t ns) {
  // A save of the kernel's events reaches back up to three times as far as its buffer does.
  longest_delay_ = ns / 12;
}

void SaveSchedule::request(const std::string& trigger, std::uint64_t count,
                           std::int64_t slowest_ns) {
  if (count == 0) return;
  if (pending_) {
    pending_->merged += count;
  } else {
    const std::int64_t now = monotonic_ns();
    pending_ = {last_number_ + 1, trigger, count - 1};
    not_before_ =
        saves_ < kPromptSaves && failures_in_a_row_ == 0 ? now : saved_at_ + kBetweenLateSaves;
    if (!disk_keeps_failing() && not_before_ - now > longest_delay_)
      not_before_ = now + longest_delay_;
    deadline_ = now + kAfterTrigger;
    // A trigger that came during the last save is older than it seems.
    // One that has to wait may have been followed by much that was written before weft saw it.
    if (!marked_before_save_)
      sequences_at_trigger_ = not_before_ > now ? sequences_when_collected_ : sequences_of_rings();
  }
  if (slowest_ns <= pending_->slowest_ns) return;
  pending_->slowest_ns = slowest_ns;
  const bool among_slowest = slowest_ns_.size() < kKeptOfAKind || slowest_ns > *slowest_ns_.begin();
  if (among_slowest && !disk_keeps_failing()) stop_throttling();
}

void SaveSchedule::request_by_person(const std::string& trigger, std::uint64_t count) {
  if (count == 0) return;
  request(trigger, count);
  pending_->by_person = true;
  stop_throttling();
}

void SaveSchedule::stop_throttling() {
  const std::int64_t now = monotonic_ns();
  if (not_before_ <= now) return;
  not_before_ = now;
  deadline_ = now + kAfterTrigger;
}

SaveSchedule::Sequences SaveSchedule::sequences_of_rings() const {
  Sequences sequences;
  for (const std::uint32_t ring : segment_.rings_in_use()) sequences[ring] = sequence_of(ring);
  return sequences;
}

std::uint64_t SaveSchedule::sequence_of(std::uint32_t ring) const {
  const std::optional<ring::Head> head = ring::read_head(segment_.view(ring));
  return head ? head->sequence : 0;
}

bool SaveSchedule::history_is_at_risk() const {
  return std::ranges::any_of(segment_.rings_in_use(), [this](std::uint32_t ring) {
    const auto marked = sequences_at_trigger_.find(ring);
    const std::uint64_t then = marked != sequences_at_trigger_.end() ? marked->second : 0;
    const std::uint64_t now = sequence_of(ring);
    const std::uint32_t subbuffers = segment_.view(ring).subbuffers;
    return now - then > subbuffers / 4 && now >= subbuffers / 2;
  });
}

std::optional<std::int64_t> SaveSchedule::wait_ns() const {
  if (!pending_) return std::nullopt;
  return disk_keeps_failing() ? std::max(kMillisecond, not_before_ - monotonic_ns()) : kMillisecond;
}

std::optional<SaveSchedule::Save> SaveSchedule::due(bool last) {
  if (!pending_) return std::nullopt;
  if (!last) {
    const std::int64_t now = monotonic_ns();
    if (now < not_before_ && disk_keeps_failing()) return std::nullopt;
    if (now < std::max(not_before_, deadline_) && !history_is_at_risk()) return std::nullopt;
  }
  sequences_at_trigger_ = sequences_of_rings();
  marked_before_save_ = true;
  return std::exchange(pending_, std::nullopt);
}

void SaveSchedule::done(const Save& save, bool succeeded) {
  failures_in_a_row_ = succeeded ? 0 : failures_in_a_row_ + 1;
  if (succeeded) {
    ++saves_;
    last_number_ = save.number;
    slowest_ns_.insert(save.slowest_ns);
    if (slowest_ns_.size() > kKeptOfAKind) slowest_ns_.erase(slowest_ns_.begin());
  }
  saved_at_ = monotonic_ns();
  ring::Header& header = segment_.header();
  header.last_save = succeeded ? save.number : 0;
  header.commands_served = command_requests_;
  ring::futex_wake(header.commands_served);
}

}  // namespace weft
