#include "remote/agent_capture.h"

#include <algorithm>

#include "base/units.h"
#include "capture/programs/remarks.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"

namespace weft::remote {
namespace {

constexpr std::int64_t kFlushInterval = 100 * kMillisecond;
constexpr std::int64_t kLiveFlushInterval = 10 * kMillisecond;

std::string choose_clock(const Request& request) {
  const bool has_it = request.clock == kCounterClock && !counter_objection() &&
                      (request.clock == kTscClock || !request.kernel.wanted());
  return request.insists_on_clock || has_it ? request.clock : "mono";
}

}  // namespace

AgentCapture::AgentCapture(const Request& request, PeerSink& sink)
    : sink_(sink),
      recorder_{sink, request.is_live},
      options_{
          .clock = choose_clock(request), .program = request.program, .kernel = request.kernel},
      clock_baseline_(kFlushInterval) {
  attach(request);
  const SegmentFile& segment = *subjects_->segment();
  segment.set_recording("another machine's recording");
  schedule_ = std::make_unique<SaveSchedule>(segment);
  sources_.open(&SourceKind::send, stage_.emplace(Stage{options_, *subjects_}), recorder_);
  if (!sources_.all_outlast_triggers()) schedule_->note_unwatched_history(0);
  sources_.calibrate(subjects_->manifest().clock);
}

// Programs that nobody asked for are no reason to go without the kernel's events.
void AgentCapture::attach(const Request& request) {
  const ProgramOptions& program = request.program;
  const bool is_asked =
      !request.kernel.wanted() || !request.attach.empty() || program.chooses_events();
  if (std::count(program.excludes.begin(), program.excludes.end(), "*") == 0) {
    try {
      if (!clock_id_of(options_.clock)) fail("programs cannot read the clock {}", options_.clock);
      options_.attach = request.attach;
      options_.attach_all = options_.attach_any = request.attach.empty();
      subjects_ = std::make_unique<Subjects>(options_);
      remarks_ = subjects_->left_out();
      return;
    } catch (const Error& error) {
      if (is_asked) throw;
      remarks_.push_back(fmt::format("no program events: {}", error.what()));
    }
  }
  options_.attach.clear();
  options_.attach_all = options_.attach_any = false;
  subjects_ = std::make_unique<Subjects>(options_);
}

void AgentCapture::start() {
  for (const auto& source : sources_) source->start();
  subjects_->start();
  for (const std::string& remark : remarks_) sink_.remark(remark);
  sink_.started();
}

void AgentCapture::send_clock() {
  RecordingClock& clock = subjects_->manifest().clock;
  refine_clock(clock);
  sources_.calibrate(clock);
  sink_.clock_changed(clock);
}

void AgentCapture::throw_any_failure() const {
  if (const std::optional<std::string> failure = sources_.failure()) throw Error(*failure);
}

void AgentCapture::work(int wake) {
  const std::int64_t now = monotonic_ns();
  const bool is_due = now >= next_flush_;
  if (is_due) next_flush_ = now + (recorder_.is_live ? kLiveFlushInterval : kFlushInterval);
  const bool is_warming = subjects_->segment().warm_up();
  const Ticks ticks = now_on(machine().clock);
  for (const auto& source : sources_) source->service(is_due);
  if (options_.is_flight_recorder()) {
    schedule_->collect(machine().clock);
    if (const auto save = schedule_->due(false)) {
      sink_.wants_save(save->text_for_recorder());
      if (!wanted_save_) wanted_save_ = save;
      schedule_->done(*save, true);
    }
  } else if (is_due && recorder_.is_live) {
    // A writer may commit a little after it has read the clock, so the time that is reported is
    // that of the flush before.
    sink_.caught_up(static_cast<PeerTicks>(std::exchange(last_flush_, ticks)));
  }
  if (now - machine().clock.anchor_mono_ns >= clock_baseline_) {
    clock_baseline_ *= 16;
    send_clock();
  }
  throw_any_failure();
  std::vector<pollfd> also{{wake, POLLIN, 0}};
  const std::int64_t ns =
      std::min(next_flush_ - monotonic_ns(), schedule_->wait_ns().value_or(INT64_MAX));
  if (subjects_->wait(is_warming ? 0 : ns, also).asked_to_save) schedule_->request_by_signal();
}

// A flight recorder's history is still wanted when its processes have ended.
bool AgentCapture::has_ended() {
  return was_interrupted() || (!options_.is_flight_recorder() && subjects_->has_ended());
}

void AgentCapture::send_history() {
  if (!options_.is_flight_recorder()) fail("the recorder asked for a history that is not kept");
  send_clock();
  Snapshot snapshot;
  for (const auto& source : sources_) {
    source->snapshot(snapshot);
    if (source->holds_triggers() && wanted_save_ && wanted_save_->may_lack_trigger(snapshot.totals))
      ++late_saves_;
  }
  wanted_save_.reset();
  sink_.history_complete();
}

void AgentCapture::finish() {
  for (const auto& source : sources_) source->last_look();
  subjects_->close();
  for (const auto& source : sources_) source->stop();
  throw_any_failure();
  send_clock();
  Outcome outcome;
  for (const auto& source : sources_) source->finish(outcome);
  for (const std::string& remark : outcome.remarks) sink_.remark(remark);
  if (late_saves_ != 0) sink_.remark(remark_on_late_saves(late_saves_));
}

}  // namespace weft::remote
