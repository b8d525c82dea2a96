#include "capture/save_schedule.h"

#include <algorithm>

#include "base/units.h"
#include "capture/machine.h"
#include "ring/reader.h"

namespace weft {
namespace {

constexpr std::int64_t kAfterTrigger = 100 * kMillisecond;
// Once kMostSaves have been made, or one has failed, a storm of triggers must not keep the disk
// busy.
constexpr std::int64_t kBetweenLateSaves = 10'000 * kMillisecond;

}  // namespace

void SaveSchedule::request_by_signal() {
  request("SIGUSR1", 1, true);
}

void SaveSchedule::request_by_peer(const std::string& trigger) {
  request(trigger, 1, false);
  deadline_ = monotonic_ns();
}

void SaveSchedule::collect(Ticks now) {
  const auto take = [](const std::atomic<std::uint32_t>& counter, std::uint32_t& seen) {
    const std::uint32_t total = counter.load();
    return total - std::exchange(seen, total);
  };
  const ring::Header& header = segment_.header();
  const std::uint32_t spans = take(header.span_requests, span_requests_);
  const std::uint32_t calls = take(header.program_requests, program_requests_);
  request("--save-on", spans, false);
  request("weft_save()", calls, false);
  if (pending_ && !pending_->triggered_after && (spans != 0 || calls != 0))
    pending_->triggered_after = collected_at_;
  collected_at_ = now;
  request("weft save", take(header.command_requests, command_requests_), true);
}

void SaveSchedule::request(const std::string& trigger, std::uint64_t count, bool by_person) {
  if (count == 0) return;
  const std::int64_t now = monotonic_ns();
  if (pending_) {
    pending_->merged += count;
  } else {
    pending_ = {saves_ + 1, trigger, count - 1};
    not_before_ = saves_ < kMostSaves && !last_failed_ ? now : saved_at_ + kBetweenLateSaves;
    deadline_ = now + kAfterTrigger;
    sequences_at_trigger_.clear();
    for (const std::uint32_t ring : segment_.rings_in_use())
      sequences_at_trigger_[ring] = sequence_of(ring);
  }
  if (by_person) not_before_ = now;
}

std::uint64_t SaveSchedule::sequence_of(std::uint32_t ring) const {
  const std::optional<ring::Head> head = ring::read_head(segment_.view(ring));
  return head ? head->sequence : 0;
}

bool SaveSchedule::history_is_at_risk() const {
  return std::any_of(sequences_at_trigger_.begin(), sequences_at_trigger_.end(),
                     [this](const auto& entry) {
                       const std::uint64_t now = sequence_of(entry.first);
                       const std::uint32_t subbuffers = segment_.view(entry.first).subbuffers;
                       return now - entry.second > subbuffers / 4 && now >= subbuffers / 2;
                     });
}

std::optional<std::int64_t> SaveSchedule::wait_ns() const {
  if (!pending_) return std::nullopt;
  return std::max(kMillisecond, not_before_ - monotonic_ns());
}

std::optional<SaveSchedule::Save> SaveSchedule::due(bool last) {
  if (!pending_) return std::nullopt;
  const std::int64_t now = monotonic_ns();
  if (!last && (now < not_before_ || (now < deadline_ && !history_is_at_risk())))
    return std::nullopt;
  return std::exchange(pending_, std::nullopt);
}

void SaveSchedule::done(const Save& save, bool succeeded) {
  if (succeeded) saves_ = save.number;
  last_failed_ = !succeeded;
  saved_at_ = monotonic_ns();
  ring::Header& header = segment_.header();
  header.last_save = succeeded ? save.number : 0;
  header.commands_served = command_requests_;
  ring::futex_wake(header.commands_served);
}

}  // namespace weft
