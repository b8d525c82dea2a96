#include "live/session.h"

#include <unistd.h>

#include <algorithm>

#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "capture/session/subjects.h"
#include "capture/session/wall_watch.h"
#include "live/tally.h"
#include "live/threads.h"
#include "live/writer.h"
#include "timeline/live_reader.h"

namespace weft {
namespace {

// Writers wake nobody for a single event, so quiet sources are looked at this often.
constexpr std::int64_t kTick = 8 * kLiveMillisecond;
// After the consumer has gone.
constexpr std::int64_t kGraceForCommand = 500 * kLiveMillisecond;
// After Ctrl-C has ended the command.
constexpr std::int64_t kGraceForConsumer = 700 * kLiveMillisecond;

std::int64_t tick_of(const KernelOptions& options) {
  const auto asked = static_cast<std::int64_t>(options.interval_us.value_or(0)) * 1000;
  return asked != 0 ? std::min(asked, kTick) : kTick;
}

}  // namespace

// In the order of need: the reader's events are views of what the feeds and the traces hold.
struct LiveSession::State {
  State(const RecordOptions& wanted, const PeerMaker& make_peer, const Selection& selected,
        Problems& told)
      : options(wanted),
        selection(selected),
        problems(told),
        stage{options, subjects, make_peer, [this](bool) { return pause(); }} {}

  void start_clock();
  void place_parts();
  void follow_wall_clock();
  Pause pause();
  // Nothing more will reach any source.
  bool has_all() const { return stopped_at && !sources.any_is_pending(); }
  void begin_round();
  std::int64_t next_round();
  bool attend(std::int64_t ns, int awaited_fd = -1);
  void stop();
  std::size_t write(LiveWriter& writer, std::string_view text);
  void lose_consumer();
  std::vector<std::string> remarks();

  const RecordOptions& options;
  const Selection& selection;
  const Selection everything;
  Problems& problems;
  const std::int64_t tick = tick_of(options.kernel);
  Subjects subjects{options, kGraceForCommand};
  LiveWriter output{STDOUT_FILENO};
  LiveWriter errors{STDERR_FILENO};
  LiveClock clock{subjects.manifest().clock};
  WallWatch wall{clock.clock};
  Timeline timeline;
  const Stage stage;
  ToReader destination{timeline, clock, problems};
  const std::vector<LiveFeed*>& feeds = destination.feeds;
  Sources sources;
  std::optional<LiveReader> reader;
  std::optional<LiveThreads> threads;

  std::vector<pollfd> descriptors;
  std::vector<std::size_t> first_descriptors;  // of each feed
  std::int64_t round_began = 0;
  std::int64_t attended_at = 0;
  std::optional<std::int64_t> stopped_at;
  bool in_last_round = false;
  bool consumer_has_gone = false;
  bool consumer_is_abandoned = false;
  LiveTally tally{timeline};
};

Pause LiveSession::State::pause() {
  return [this] {
    std::vector<pollfd> nothing_else;
    subjects.wait(kLiveMillisecond, nothing_else);
    return !subjects.interrupted_at();
  };
}

// As late as can be: the rate is measured over the time of setting up, and cannot change
// afterwards.
void LiveSession::State::start_clock() {
  Manifest& manifest = subjects.manifest();
  refine_clock(manifest.clock);
  sources.calibrate(manifest.clock);
  clock = {manifest.clock, now_on(manifest.clock)};
  timeline.inputs.push_back(
      {.cpu_count = manifest.cpu_count, .manifest = manifest, .time = clock.time_options()});
  timeline.machines = {{.name = manifest.host}};
  for (Part& part : timeline.parts) part.host = manifest.host;
}

void LiveSession::State::place_parts() {
  std::uint32_t index = 0;
  for (Part& part : timeline.parts) {
    part.trace->index = index++;
    part.time = clock.time_options();
    part.to_wall = clock.clock.wall_ns(clock.origin);
  }
}

void LiveSession::State::follow_wall_clock() {
  if (!wall.check(clock.clock)) return;
  const auto time_of = [this](Ticks ticks) { return clock.at(static_cast<std::uint64_t>(ticks)); };
  for (Part& part : timeline.parts)
    part.wall_steps = clock.clock.wall_steps(time_of, part.to_wall.value_or(0));
}

void LiveSession::State::begin_round() {
  const bool up_to_date = clock.now() - round_began < 10 * kTick;
  for (const auto& source : sources) source->service(true);
  if (!stopped_at && !options.records_this_machine() && !sources.any_is_pending()) stop();
  round_began = clock.now();
  in_last_round = has_all();
  // Also the last round has an end, in case a program goes on writing.
  std::int64_t horizon = round_began + kLongestSilence;
  std::uint64_t part = 0;
  for (LiveFeed* feed : feeds) {
    const bool may_grow = !stopped_at || timeline.machine_of(timeline.parts[part]).is_peer;
    if (may_grow && !in_last_round) horizon = std::min(horizon, feed->watermark());
    for (LiveSource* source : feed->take_sources()) reader->add(*source, part << 32 | source->rank);
    ++part;
  }
  threads->learn_between_rounds(up_to_date, horizon);
  subjects.segment().warm_up();
  reader->begin_round(horizon);
}

std::int64_t LiveSession::State::next_round() {
  std::int64_t due = round_began + tick;
  if (stopped_at || !reader->holds_events()) return due;
  for (LiveFeed* feed : feeds) due = std::min(due, feed->hurry());
  return due;
}

// Waits for at most `ns`, and does all that cannot wait for the consumer. Returns whether
// `awaited_fd` can be written; without one, any buffer that is filling up is read ahead.
bool LiveSession::State::attend(std::int64_t ns, int awaited_fd) {
  const bool reads_ahead = awaited_fd < 0 && !stopped_at && !consumer_has_gone;
  // With nothing asked of it, a pipe or a terminal still says when its other end has closed.
  descriptors = {{consumer_has_gone ? -1 : output.fd(), 0, 0}, {awaited_fd, POLLOUT, 0}};
  first_descriptors.clear();
  for (std::size_t i = 0; reads_ahead && i < feeds.size(); ++i) {
    first_descriptors.push_back(descriptors.size());
    feeds[i]->add_descriptors(descriptors);
  }
  descriptors.push_back(wall.descriptor());
  const Subjects::Woken woken = subjects.wait(ns, descriptors);
  follow_wall_clock();
  for (std::size_t i = 0; i < first_descriptors.size(); ++i)
    feeds[i]->woken(&descriptors[first_descriptors[i]]);
  if (reads_ahead && woken.by_doorbell) {
    for (const auto& source : sources) source->service(false);
  }
  if (woken.by_doorbell || awaited_fd >= 0) threads->learn();
  if (descriptors[0].revents != 0) lose_consumer();
  if (!stopped_at && subjects.has_ended()) stop();
  attended_at = clock.now();
  return descriptors[1].revents != 0;
}

void LiveSession::State::stop() {
  subjects.close();
  for (const auto& source : sources) source->ask_to_stop();
  for (const auto& source : sources) source->stop();
  stopped_at = monotonic_ns();
}

std::size_t LiveSession::State::write(LiveWriter& writer, std::string_view text) {
  const auto is_out_of_time = [this] {
    const std::optional<std::int64_t> since = subjects.interrupted_at();
    return since && stopped_at &&
           monotonic_ns() >=
               std::max(*since + kGraceForConsumer, *stopped_at + 100 * kLiveMillisecond);
  };
  std::size_t done = 0;
  while (done != text.size() && !consumer_has_gone && !consumer_is_abandoned) {
    done += writer.write_some(text.substr(done));
    if (writer.reader_has_gone() && &writer == &output) lose_consumer();
    if (writer.reader_has_gone()) break;
    for (bool ready = done == text.size();
         !ready && !consumer_has_gone && !consumer_is_abandoned;) {
      ready = attend(4 * kTick, writer.fd());
      consumer_is_abandoned = is_out_of_time();
    }
  }
  return done;
}

void LiveSession::State::lose_consumer() {
  if (!std::exchange(consumer_has_gone, true) && !stopped_at && !subjects.has_ended()) {
    subjects.end_now();
  }
}

std::vector<std::string> LiveSession::State::remarks() {
  Outcome outcome;
  // Once the consumer has gone, what is missing was not wanted.
  for (const auto& source : sources) {
    if (!consumer_has_gone) source->finish(outcome);
  }
  try {
    const bool has_seen_types = outcome.totals.events != 0 || timeline.machines.size() > 1;
    if (!consumer_has_gone && has_seen_types) selection.check(timeline, problems);
  } catch (const UsageError& error) {
    outcome.remarks.emplace_back(error.what());
  }
  outcome.add(tally.remarks());
  if (threads->missed_some() || std::ranges::any_of(feeds, &LiveFeed::missed_names)) {
    outcome.remarks.emplace_back(
        "tasks came and went faster than weft could follow, so some may lack their names");
  }
  return outcome.remarks;
}

LiveSession::LiveSession(const RecordOptions& options, const PeerMaker& make_peer,
                         const Selection& selection, bool sifts, Authors authors,
                         Problems& problems)
    : state_(std::make_unique<State>(options, make_peer, selection, problems)) {
  State& state = *state_;
  state.sources.open(&SourceKind::show, state.stage, state.destination);
  state.start_clock();
  // Those that take long to start come last in the table, and no buffer should fill meanwhile.
  for (auto source = state.sources.end(); source != state.sources.begin();) (*--source)->start();
  state.place_parts();
  if (!state.destination.gains_types) selection.check(state.timeline, problems);
  state.reader.emplace(state.timeline, sifts ? selection : state.everything, authors);
  state.threads.emplace(state.timeline, state.feeds, *state.reader);
  state.subjects.start();
}

// A failure must not leave the command running.
LiveSession::~LiveSession() {
  state_->lose_consumer();
}

const Timeline& LiveSession::timeline() const {
  return state_->timeline;
}

ThreadDirectory& LiveSession::directory() {
  return state_->reader.value().directory();
}

void LiveSession::forget_ended_threads(std::function<void()> forgotten) {
  state_->threads->allow_forgetting(std::move(forgotten));
}

std::map<std::size_t, std::string> LiveSession::peer_architectures() const {
  return state_->destination.architectures;
}

Problems& LiveSession::problems() {
  return state_->problems;
}

std::int64_t LiveSession::now() const {
  return state_->clock.now();
}

bool LiveSession::read(Chunk& chunk, std::int64_t until) {
  State& state = *state_;
  for (bool waited = false; !state.consumer_has_gone; waited = true) {
    if (state.reader->read(chunk)) {
      state.tally.count(chunk);
      if (now() >= state.attended_at + state.tick / 2) state.attend(0);
      return true;
    }
    if (state.in_last_round) return false;
    if (waited && now() >= until) {
      chunk = {};
      return true;
    }
    if (!state.has_all()) state.attend(std::min(state.next_round(), until) - now());
    state.begin_round();
  }
  if (state.stopped_at) return false;
  // Nobody reads the rings any more, and a command that is still ending must not wait for room.
  state.stop();
  while (!state.subjects.has_ended()) state.attend(state.tick);
  return false;
}

std::size_t LiveSession::write(std::string_view text) {
  return state_->write(state_->output, text);
}

void LiveSession::warn(std::string_view lines) {
  state_->write(state_->errors, lines);
}

bool LiveSession::consumer_has_gone() const {
  return state_->consumer_has_gone;
}

LiveResult LiveSession::result() const {
  LiveResult result = state_->tally.counts();
  result.remarks = state_->remarks();
  result.command_status = state_->subjects.status();
  return result;
}

}  // namespace weft
