#include "remote/agent_capture.h"

#include <algorithm>

#include "base/units.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "capture/programs/remarks.h"
#include "ftrace/session.h"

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
      is_live_(request.is_live),
      options_{
          .clock = choose_clock(request), .program = request.program, .kernel = request.kernel},
      clock_baseline_(kFlushInterval) {
  attach(request);
  const SegmentFile& segment = *subjects_->segment();
  segment.set_recording("another machine's recording");
  schedule_ = std::make_unique<SaveSchedule>(segment);
  if (options_.records_programs()) {
    catalog_ = std::make_unique<Catalog>(segment);
    threads_ = std::make_unique<ThreadLog>(
        segment, options_.is_flight_recorder() ? longest_thread_history(segment) : 0);
    if (!options_.is_flight_recorder()) drain_ = new_drain();
  }
  if (!options_.kernel.wanted()) return;
  schedule_->note_unwatched_history(0);
  options_.kernel.file.all_formats |= ftrace::enables_events(options_.kernel.ftrace);
  kernel_.emplace(options_.kernel,
                  KernelCapture::Plan{.clock = options_.clock,
                                      .flight_recorder = options_.is_flight_recorder(),
                                      .sink = &sink,
                                      .is_live = is_live_});
  kernel_->calibrate(subjects_->manifest().clock);
}

// Programs that nobody asked for are no reason to go without the kernel's events.
void AgentCapture::attach(const Request& request) {
  const ProgramOptions& program = request.program;
  const bool is_asked = !request.kernel.wanted() || !request.attach.empty() ||
                        !program.includes.empty() || !program.save_on.empty();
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

std::unique_ptr<Drain> AgentCapture::new_drain() {
  const RecordingClock& clock = machine().clock;
  PacketSink& sink = *this;
  return std::make_unique<Drain>(*subjects_->segment(), *catalog_, sink,
                                 static_cast<std::uint64_t>(clock.anchor),
                                 [&clock] { return static_cast<std::uint64_t>(now_on(clock)); });
}

void AgentCapture::describe(const Catalog& catalog) {
  if (catalog.has_other_namespaces() && !std::exchange(told_of_namespaces_, true))
    sink_.joined_from_other_namespace();
  for (; described_ < catalog.order().size(); ++described_) {
    const std::uint32_t id = catalog.order()[described_];
    sink_.describe(id, catalog.descriptions().at(id));
  }
}

void AgentCapture::append(RingId ring, const PacketContent& packet) {
  // A recorder takes one ring for each CPU.
  if (ring.ring >= SegmentFile::kFirstAnnexRing) ring.cpu = kNoCpu;
  sink_.packet(ring, packet);
  totals_ += packet.totals();
  bytes_ += packet.size;
}

void AgentCapture::start() {
  if (kernel_) kernel_->start(0);
  subjects_->start();
  for (const std::string& remark : remarks_) sink_.remark(remark);
  sink_.started();
}

void AgentCapture::send_clock() {
  RecordingClock& clock = subjects_->manifest().clock;
  refine_clock(clock);
  if (kernel_) kernel_->calibrate(clock);
  sink_.clock_changed(clock);
}

// A writer may commit a little after it has read the clock, so the time that is reported is that
// of the flush before.
void AgentCapture::flush() {
  const Ticks now = now_on(machine().clock);
  if (drain_ && is_live_) drain_->publish_floor(static_cast<std::uint64_t>(now));
  if (drain_) send_programs(Drain::Reach::everything);
  if (kernel_) kernel_->flush();
  if (is_live_) sink_.caught_up(static_cast<PeerTicks>(std::exchange(last_flush_, now)));
}

void AgentCapture::send_programs(Drain::Reach reach) {
  if (drain_) {
    sink_.threads(threads_->update(reach == Drain::Reach::everything));
    return drain_->run(reach);
  }
  totals_ = {};
  new_drain()->run(reach);
  threads_->update(false);
  sink_.threads(threads_->recent());
}

void AgentCapture::work(int wake) {
  const std::int64_t now = monotonic_ns();
  const bool is_due = now >= next_flush_;
  if (is_due) next_flush_ = now + (is_live_ ? kLiveFlushInterval : kFlushInterval);
  const bool is_warming = subjects_->segment().warm_up();
  if (options_.is_flight_recorder()) {
    if (threads_) threads_->update(is_due);
    schedule_->collect(machine().clock);
    if (const auto save = schedule_->due(false)) {
      sink_.wants_save(save->text_for_recorder());
      if (!wanted_save_) wanted_save_ = save;
      schedule_->done(*save, true);
    }
  } else if (is_due) {
    flush();
  } else if (drain_) {
    send_programs(Drain::Reach::full_subbuffers);
  }
  if (now - machine().clock.anchor_mono_ns >= clock_baseline_) {
    clock_baseline_ *= 16;
    send_clock();
  }
  if (const auto failure = kernel_ ? kernel_->failure() : std::nullopt) throw Error(*failure);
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
  if (threads_) send_programs(Drain::Reach::final);
  if (wanted_save_ && wanted_save_->may_lack_trigger(totals_)) ++late_saves_;
  wanted_save_.reset();
  if (kernel_) kernel_->snapshot();
  sink_.history_complete();
}

void AgentCapture::finish() {
  LiveSegment& segment = subjects_->segment();
  subjects_->close();
  segment->close();
  if (kernel_) kernel_->stop();
  if (const auto failure = kernel_ ? kernel_->failure() : std::nullopt) throw Error(*failure);
  send_clock();
  if (!threads_) return;
  send_programs(Drain::Reach::final);
  for (const std::string& remark : remarks_on_selection(options_, *segment, *catalog_, totals_))
    sink_.remark(remark);
  for (const std::string& remark :
       remarks_on_losses(totals_, segment->layout(), segment.ring_memory(), bytes_))
    sink_.remark(remark);
  if (const auto remark = threads_->remark_on_forgotten(totals_.lowest)) sink_.remark(*remark);
  if (late_saves_ != 0) sink_.remark(remark_on_late_saves(late_saves_));
}

}  // namespace weft::remote
