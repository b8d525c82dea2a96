#include "view/arranger.h"

namespace weft::view {
namespace {

using What = KernelAction::What;

constexpr std::uint32_t kSoftRow = 0;
constexpr std::uint32_t kHardRow = 1;

NameId state_after(const LeavingState& leaving) {
  if (leaving.state == TaskState::dead) return kNowhere;
  if (leaving.state == TaskState::runnable) return kRunnable;
  return leaving.letter == "D" ? kBlocked : kSleeping;
}

}  // namespace

TrackId Arranger::thread_for(const StreamState& stream, std::int32_t tid, std::string_view comm) {
  const TrackId track = tids_.get(writer_of(stream.machine, tid), [&] {
    return track_for({TrackKind::thread, stream.machine, tid});
  });
  if (growing_ != nullptr) growing_->name_thread(track, comm);
  return track;
}

// LTTng's events often do not say their thread.
TrackId Arranger::thread_on(const Step& step, TrackId cpu) {
  if (step.event.tid != kNoThread) return step.event.tid > 0 ? author_of(step).track : kNowhere;
  const Open& running = lanes_.open_on(catalog_.tracks[cpu].lane(LaneKind::running));
  return running ? running.name : kNowhere;
}

void Arranger::set_state(const Step& step, TrackId thread, NameId state) {
  const LaneId lane = lane_for(thread, LaneKind::state);
  lanes_.close(lane, step.open.begin);
  if (state != kNowhere) {
    lanes_.open(lane, {step.open.begin, step.stream.cpu, state, step.open.part});
  }
}

void Arranger::switch_task(const Step& step, const KernelAction& action, TrackId cpu) {
  const Time now = step.open.begin;
  if (action.tid > 0) {
    set_state(step, thread_for(step.stream, action.tid, action.comm), state_after(action.leaving));
  }
  const TrackId next =
      action.target > 0 ? thread_for(step.stream, action.target, action.target_comm) : kNowhere;
  if (next != kNowhere) set_state(step, next, kRunning);
  // Streams that do not say their CPU share a track, where these would overlap.
  if (action.cpu == kNoCpu) return;
  const LaneId running = lane_for(cpu, LaneKind::running);
  lanes_.close(running, now);
  if (next != kNowhere) lanes_.open(running, {now, 0, next, step.open.part});
}

void Arranger::wake(const Step& step, const KernelAction& action, TrackId cpu) {
  if (action.target <= 0) return;
  const TrackId woken = thread_for(step.stream, action.target, action.target_comm);
  const Open& state = lanes_.open_on(catalog_.tracks[woken].lane(LaneKind::state));
  if (state && (state.name == kRunning || state.name == kRunnable)) return;
  set_state(step, woken, kRunnable);
  if (lanes_.effects == nullptr) return;
  const auto is_in = [&](std::uint32_t row) {
    return static_cast<bool>(lanes_.open_on(catalog_.tracks[cpu].lane(LaneKind::irq, row)));
  };
  const TrackId waker = is_in(kSoftRow) || is_in(kHardRow) ? kNowhere : thread_on(step, cpu);
  lanes_.effects->waker = waker != kNowhere ? waker : cpu;
  lanes_.effects->woken = woken;
}

void Arranger::enter_irq(const Step& step, const KernelAction& action, TrackId cpu) {
  if (action.cpu == kNoCpu) return;
  const bool is_hard = action.what == What::irq_entry;
  const std::uint64_t key = std::uint64_t{step.stream.part * 2 + (is_hard ? 1 : 0)} << 32;
  const NameId name = irq_names_.get(key | action.number, [&] {
    return name_for(is_hard ? "irq " + step.stream.decoder->irq_name(action.number)
                            : "softirq " + softirq_name(action.number));
  });
  const LaneId lane = lane_for(cpu, LaneKind::irq, is_hard ? kHardRow : kSoftRow);
  lanes_.close(lane, step.open.begin, true);
  lanes_.open(lane, {step.open.begin, 0, name, step.open.part});
}

void Arranger::add_kernel_event(const Step& step) {
  const Event& event = step.event;
  const TrackId cpu = cpu_of(event.stream(), step.stream);
  const TrackId thread = thread_on(step, cpu);
  if (growing_ != nullptr && step.rule.member != nullptr && step.rule.process != nullptr) {
    const auto id = [&](const Field* field) {
      return static_cast<std::int32_t>(event.type->read(event, *field, scratch_).bits);
    };
    growing_->put_in_process(thread_for(step.stream, id(step.rule.member), {}),
                             id(step.rule.process));
  }
  const KernelAction& action = step.stream.decoder->decode(event);
  switch (action.what) {
    case What::task_switch:
      switch_task(step, action, cpu);
      break;
    case What::waking:
    case What::wakeup:
    case What::wakeup_new:
      wake(step, action, cpu);
      break;
    case What::irq_entry:
    case What::softirq_entry:
      enter_irq(step, action, cpu);
      break;
    case What::irq_exit:
    case What::softirq_exit: {
      const std::uint32_t row = action.what == What::irq_exit ? kHardRow : kSoftRow;
      lanes_.close(catalog_.tracks[cpu].lane(LaneKind::irq, row), step.open.begin);
      break;
    }
    default:
      return mark(step, thread != kNowhere ? thread : cpu);
  }
  mark(step, cpu);
}

// The lost events may have woken or run any thread that was not running elsewhere.
void Arranger::cut_schedule(const StreamState& stream, Time since) {
  lanes_.cut(since, [&](const Lane& lane, const Open& open) {
    if (open.part != stream.part) return false;
    if (lane.kind != LaneKind::state) return lane.track == stream.cpu;
    return open.name != kRunning || open.detail == stream.cpu;
  });
}

}  // namespace weft::view
