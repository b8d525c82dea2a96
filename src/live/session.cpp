#include "live/session.h"

#include <algorithm>

#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"

namespace weft {
namespace {

// Not every source can wake the session for a single event, so all are looked at this often.
constexpr std::int64_t kTick = 8 * kMillisecond;
// After the consumer has gone.
constexpr std::int64_t kGraceForCommand = 500 * kMillisecond;
// After Ctrl-C has ended the command.
constexpr std::int64_t kGraceForConsumer = 700 * kMillisecond;

std::int64_t tick_of(const KernelOptions& options) {
  const auto asked = static_cast<std::int64_t>(options.interval_us.value_or(0)) * 1000;
  return asked != 0 ? std::min(asked, kTick) : kTick;
}

}  // namespace

Pause LiveSession::pause() {
  return [this] {
    std::vector<pollfd> nothing_else;
    subjects_.wait(kMillisecond, nothing_else);
    return !subjects_.interrupted_at();
  };
}

// As late as can be: the rate is measured over the time of setting up, and cannot change
// afterwards.
void LiveSession::start_clock() {
  Manifest& manifest = subjects_.manifest();
  refine_clock(manifest.clock);
  sources_.calibrate(manifest.clock);
  clock_ = {manifest.clock, now_on(manifest.clock)};
  timeline_.inputs.push_back(
      {.cpu_count = manifest.cpu_count, .manifest = manifest, .time = clock_.time_options()});
  timeline_.machines = {{.name = manifest.host}};
  for (Part& part : timeline_.parts) part.host = manifest.host;
}

void LiveSession::place_parts() {
  std::uint32_t index = 0;
  for (Part& part : timeline_.parts) {
    part.trace->index = index++;
    part.time = clock_.time_options();
    part.to_wall = clock_.clock.wall_ns(clock_.origin);
  }
}

void LiveSession::follow_wall_clock() {
  if (!wall_.check(clock_.clock)) return;
  const auto time_of = [this](Ticks ticks) { return clock_.at(static_cast<std::uint64_t>(ticks)); };
  for (Part& part : timeline_.parts)
    part.wall_steps = clock_.clock.wall_steps(time_of, part.to_wall.value_or(0));
}

void LiveSession::begin_round() {
  const bool up_to_date = clock_.now() - round_began_ < 10 * kTick;
  for (const auto& source : sources_) source->service(true);
  if (!stopped_at_ && !options_.records_this_machine() && !sources_.any_is_pending()) stop();
  round_began_ = clock_.now();
  in_last_round_ = has_all();
  // Also the last round has an end, in case a program goes on writing.
  std::int64_t horizon = round_began_ + kLongestSilence;
  std::uint64_t part = 0;
  for (LiveFeed* feed : feeds_) {
    const bool may_grow = !stopped_at_ || timeline_.machine_of(timeline_.parts[part]).is_peer;
    if (may_grow && !in_last_round_) horizon = std::min(horizon, feed->watermark());
    for (LiveSource* source : feed->take_sources())
      reader_->add(*source, part << 32 | source->rank);
    ++part;
  }
  threads_->learn_between_rounds(up_to_date, horizon);
  subjects_.segment().warm_up();
  reader_->begin_round(horizon);
}

std::int64_t LiveSession::next_round() {
  std::int64_t due = round_began_ + tick_;
  if (stopped_at_) return due;
  // A feed that names no time cannot wake the session, and is left to the tick.
  const std::int64_t asked = is_prompt_ && feeds_.size() == 1 ? feeds_[0]->await_events() : kNever;
  if (asked != kNever) due = asked;
  if (!reader_->holds_events()) return due;
  for (LiveFeed* feed : feeds_) due = std::min(due, feed->hurry());
  return due;
}

// Waits for at most `ns`, and does all that cannot wait for the consumer. Returns whether
// `awaited_fd` can be written; without one, any buffer that is filling up is read ahead.
bool LiveSession::attend(std::int64_t ns, int awaited_fd) {
  const bool reads_ahead = awaited_fd < 0 && !stopped_at_ && !consumer_has_gone_;
  // With nothing asked of it, a pipe or a terminal still says when its other end has closed.
  descriptors_ = {{consumer_has_gone_ ? -1 : output_.fd(), 0, 0}, {awaited_fd, POLLOUT, 0}};
  first_descriptors_.clear();
  for (std::size_t i = 0; reads_ahead && i < feeds_.size(); ++i) {
    first_descriptors_.push_back(descriptors_.size());
    feeds_[i]->add_descriptors(descriptors_);
  }
  descriptors_.push_back(wall_.descriptor());
  const Subjects::Woken woken = subjects_.wait(ns, descriptors_);
  follow_wall_clock();
  for (std::size_t i = 0; i < first_descriptors_.size(); ++i)
    feeds_[i]->woken(&descriptors_[first_descriptors_[i]]);
  if (reads_ahead && woken.by_doorbell) {
    for (const auto& source : sources_) source->service(false);
  }
  if (woken.by_doorbell || awaited_fd >= 0) threads_->learn();
  if (descriptors_[0].revents != 0) lose_consumer();
  if (!stopped_at_ && subjects_.has_ended()) stop();
  attended_at_ = clock_.now();
  return descriptors_[1].revents != 0;
}

void LiveSession::stop() {
  for (const auto& source : sources_) source->last_look();
  subjects_.close();
  for (const auto& source : sources_) source->ask_to_stop();
  for (const auto& source : sources_) source->stop();
  stopped_at_ = monotonic_ns();
}

std::size_t LiveSession::write(LiveWriter& writer, std::string_view text) {
  const auto is_out_of_time = [this] {
    const std::optional<std::int64_t> since = subjects_.interrupted_at();
    return since && stopped_at_ &&
           monotonic_ns() >=
               std::max(*since + kGraceForConsumer, *stopped_at_ + 100 * kMillisecond);
  };
  std::size_t done = 0;
  while (done != text.size() && !consumer_has_gone_ && !consumer_is_abandoned_) {
    done += writer.write_some(text.substr(done));
    if (writer.reader_has_gone() && &writer == &output_) lose_consumer();
    if (writer.reader_has_gone()) break;
    for (bool ready = done == text.size();
         !ready && !consumer_has_gone_ && !consumer_is_abandoned_;) {
      ready = attend(4 * kTick, writer.fd());
      consumer_is_abandoned_ = is_out_of_time();
    }
  }
  return done;
}

void LiveSession::lose_consumer() {
  if (!std::exchange(consumer_has_gone_, true) && !stopped_at_ && !subjects_.has_ended()) {
    subjects_.end_now();
  }
}

Outcome LiveSession::finish() {
  Outcome outcome;
  for (const auto& source : sources_) source->finish(outcome);
  try {
    const bool has_seen_types = outcome.totals.events != 0 || timeline_.machines.size() > 1;
    if (!consumer_has_gone_ && has_seen_types) selection_.check(timeline_, problems_);
  } catch (const UsageError& error) {
    outcome.remarks.emplace_back(error.what());
  }
  outcome.add(tally_.remarks());
  if (threads_->missed_some() || std::ranges::any_of(feeds_, &LiveFeed::missed_names)) {
    outcome.remarks.emplace_back(
        "tasks came and went faster than weft could follow, so some may lack their names");
  }
  return outcome;
}

LiveSession::LiveSession(const RecordOptions& options, const PeerMaker& make_peer,
                         const Selection& selection, bool sifts, Authors authors,
                         Problems& problems)
    : options_(options),
      selection_(selection),
      problems_(problems),
      tick_(tick_of(options.kernel)),
      // A command that does its own sifting prints summaries, and not each event as it comes.
      is_prompt_(sifts),
      subjects_(options, kGraceForCommand),
      stage_{options, subjects_, make_peer, [this](bool) { return pause(); }},
      // A command that does its own sifting does so to pair spans.
      screen_(timeline_, {selection, !sifts}) {
  sources_.open(&SourceKind::show, stage_, destination_);
  start_clock();
  // Those that take long to start come last in the table, and no buffer should fill meanwhile.
  for (auto source = sources_.end(); source != sources_.begin();) (*--source)->start();
  place_parts();
  if (!destination_.gains_types) selection_.check(timeline_, problems_);
  reader_.emplace(timeline_, sifts ? selection_ : everything_, authors);
  threads_.emplace(timeline_, feeds_, *reader_);
  subjects_.start();
}

// A failure must not leave the command running.
LiveSession::~LiveSession() {
  lose_consumer();
}

bool LiveSession::read(Chunk& chunk, std::int64_t until) {
  for (bool waited = false; !consumer_has_gone_; waited = true) {
    if (reader_->read(chunk)) {
      screen_.apply(chunk.events, chunk.authors);
      tally_.count(chunk);
      if (now() >= attended_at_ + tick_ / 2) attend(0);
      return true;
    }
    if (in_last_round_) return false;
    if (waited && now() >= until) {
      chunk = {};
      return true;
    }
    if (!has_all()) attend(std::min(next_round(), until) - now());
    begin_round();
  }
  if (stopped_at_) return false;
  // Nobody reads the rings any more, and a command that is still ending must not wait for room.
  stop();
  while (!subjects_.has_ended()) attend(tick_);
  return false;
}

LiveResult LiveSession::result() {
  LiveResult result = tally_.counts();
  Outcome outcome = finish();
  result.remarks = std::move(outcome.remarks);
  result.lost_uncounted = outcome.lost_uncounted;
  result.failed = outcome.failed;
  result.command_status = subjects_.status();
  return result;
}

}  // namespace weft
