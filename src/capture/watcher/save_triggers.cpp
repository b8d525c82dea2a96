#include "capture/watcher/save_triggers.h"

#include "base/units.h"
#include "capture/session/machine.h"
#include "capture/watcher/thread_files.h"
#include "ring/glob.h"

namespace weft {
namespace {

// A span that ends soon after its limit gets one save, which holds all of it. Soon is twice the
// limit, within these bounds.
constexpr std::int64_t kLeastTimeToEnd = 200 * kMillisecond;
constexpr std::int64_t kMostTimeToEnd = 2 * kSecond;
constexpr std::int64_t kBetweenChecks = 5 * kMillisecond;
// With many spans open, checks are rarer by this much for each.
constexpr std::int64_t kPauseForEachSpan = 1000;

enum OpenStage : std::uint8_t { kWithinLimit, kPastLimit, kDealtWith };

}  // namespace

SaveTriggers::SaveTriggers(const SegmentFile& segment, const std::vector<SaveOn>& rules,
                           const Scale& scale)
    : segment_(segment), rules_(rules), scale_(scale) {}

std::uint64_t SaveTriggers::shortest() const {
  std::uint64_t least = UINT64_MAX;
  for (const SaveOn& rule : rules_) least = std::min(least, scale_.ticks_in(rule.longer_than_ns));
  return least;
}

std::uint64_t SaveTriggers::limit_for(const std::string& name) const {
  std::uint64_t least = UINT64_MAX;
  for (const SaveOn& rule : rules_) {
    if (!ring::matches_glob(rule.span.data(), rule.span.size(), name.data(), name.size())) continue;
    least = std::min(least, scale_.ticks_in(rule.longer_than_ns));
    for (ring::Rule& shared : segment_.header().rules) {
      const std::string_view glob(shared.glob, strnlen(shared.glob, sizeof shared.glob));
      if (shared.kind == ring::Rule::save_on && glob == rule.span) shared.matched = 1;
    }
  }
  return least;
}

void SaveTriggers::request(std::uint64_t ticks) const {
  segment_.header().request_save(&ring::Header::span_requests, ticks);
}

// A span that its thread left by an exit or an exec has not hung.
bool SaveTriggers::has_thread(const SpanScanner::Open& span) const {
  const pid_t tid = segment_.outer_tid(span.thread);
  return tid == 0 || !proc_is_ours() ||
         ThreadFiles(tid).may_map(segment_name(segment_.layout().token));
}

bool SaveTriggers::may_have_missed(const SpanScanner& scanner) const {
  for (std::size_t name = 0; name < limits_.size(); ++name) {
    if (limits_[name] != UINT64_MAX &&
        (scanner.may_have_missed_spans() || scanner.names()[name].was_thinned)) {
      return true;
    }
  }
  return false;
}

std::int64_t SaveTriggers::check(SpanScanner& scanner, const std::vector<SpanScanner::Ended>& ended,
                                 std::uint64_t now, bool is_last) {
  if (rules_.empty()) return INT64_MAX;
  while (limits_.size() < scanner.names().size())
    limits_.push_back(limit_for(scanner.names()[limits_.size()].text));
  for (const SpanScanner::Ended& one : ended) {
    const std::uint64_t ticks = one.end - one.span.begin;
    if (one.has_id && ticks > limits_[one.span.name]) request(ticks);
  }
  const auto check_open = [&](SpanScanner::Open& span, bool is_scoped) {
    const std::uint64_t age = now - span.begin;
    const std::uint64_t limit = limits_[span.name];
    if (span.stage == kDealtWith || limit == UINT64_MAX) return;
    if (age <= limit) {
      next_limit_ = std::min(next_limit_, span.begin + limit);
      return;
    }
    if (span.stage == kWithinLimit)
      span.stage = !is_scoped || is_last || has_thread(span) ? kPastLimit : kDealtWith;
    const std::uint64_t grace = is_last ? 0
                                        : std::clamp(2 * limit, scale_.ticks_in(kLeastTimeToEnd),
                                                     scale_.ticks_in(kMostTimeToEnd));
    // Its begin must still be in the save.
    const bool can_wait = scanner.subbuffers_since(span) <= segment_.view(span.ring).subbuffers / 4;
    if (span.stage == kDealtWith || (age - limit < grace && can_wait)) return;
    span.stage = kDealtWith;
    request(age);
  };
  if (now >= next_check_ || is_last) {
    next_check_ =
        now + scale_.ticks_in(kBetweenChecks + kPauseForEachSpan * std::ssize(scanner.with_ids()));
    next_limit_ = UINT64_MAX;
    for (SpanScanner::Open& span : scanner.with_ids()) check_open(span, false);
    scanner.for_busy_threads([&](std::uint32_t, SpanScanner::Thread& thread) {
      for (SpanScanner::Open& span : thread.open) check_open(span, true);
    });
  }
  return next_limit_ == UINT64_MAX
             ? INT64_MAX
             : scale_.since(Ticks{now}, Ticks{std::max(next_limit_, next_check_)});
}

}  // namespace weft
