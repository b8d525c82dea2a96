#include "capture/kernel/kernel_capture.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>

#include "base/error.h"
#include "capture/kernel/drain.h"
#include "capture/kernel/file.h"
#include "capture/kernel/gaps.h"
#include "capture/kernel/relay.h"
#include "capture/kernel/room.h"
#include "capture/kernel/task_log.h"
#include "capture/session/output_place.h"
#include "ftrace/session.h"

namespace weft {
namespace {

// A quarter full: late enough for large batches, and most of the buffer is left for a slow wake-up.
constexpr int kWakePercent = 25;

ftrace::Session::Plan session_plan(const KernelOptions& options, const KernelCapture::Plan& plan) {
  return {.clock = plan.clock,
          .top_level = options.top_level,
          .wake_percent = options.interval_us == 0 ? 1 : kWakePercent};
}

// For buffers that no TaskWatch followed. ftrace has the names, and /proc the processes.
std::vector<dat::TaskName> tasks_as_of_now() {
  std::map<std::int32_t, dat::TaskName> by_tid;
  for (const dat::TaskName& task : scan_tasks()) by_tid[task.tid] = task;
  for (const dat::TaskName& saved : saved_task_names()) {
    by_tid.try_emplace(saved.tid, saved).first->second.comm = saved.comm;
  }
  std::vector<dat::TaskName> tasks;
  tasks.reserve(by_tid.size());
  for (auto& [tid, task] : by_tid) tasks.push_back(std::move(task));
  return tasks;
}

}  // namespace

// In the order of need: threads end before files close, and files close before tracefs is restored.
struct KernelCapture::State {
  KernelOptions options;
  Plan plan;
  KernelSetup setup;
  std::optional<ftrace::Session> session;
  std::unique_ptr<GapWatch> gap_watch;
  std::mutex saving_gaps;
  std::atomic<bool> has_unsent_gaps = false;
  std::unique_ptr<ftrace::Changes> adopted;
  // In a recovery: when the recording started, and by buffer, when it was found to be turned off.
  std::uint64_t started_at = 0;
  std::map<std::size_t, std::uint64_t> found_off_at;
  std::unique_ptr<KernelSpool> spool;
  std::unique_ptr<KernelRelay> relay;
  std::unique_ptr<KernelDrain> drain;
  std::unique_ptr<TaskLog> tasks;
  ftrace::Pollers pollers;
  std::unique_ptr<KernelFile> file;

  void open_buffers() {
    TaskLog::Keeper keep_tasks = plan.sink != nullptr ? open_relay() : open_spool();
    if (setup.task_instance.empty()) return;
    tasks = std::make_unique<TaskLog>(ftrace::Instance(setup.task_instance), std::move(keep_tasks),
                                      plan.flight_recorder);
  }

  TaskLog::Keeper open_spool() {
    const std::size_t cpus = std::max(::sysconf(_SC_NPROCESSORS_ONLN), 1L);
    spool = std::make_unique<KernelSpool>(plan.spool_directory, plan.disk_budget,
                                          cpus * setup.buffers.size() + 1);
    std::vector<std::uint64_t> limits;
    limits.reserve(setup.buffers.size());
    for (const KernelSetup::Buffer& buffer : setup.buffers)
      limits.push_back(limit_for_cpu(options, plan.flight_recorder, ring_bytes(buffer.instance)));
    drain = std::make_unique<KernelDrain>(setup, *spool, limits);
    KernelSpool::Stream& stream =
        spool->add_stream(kTaskStream, limit_for_tasks(limits[0], cpus), 1);
    return [&stream](auto records) { spool_tasks(stream, records); };
  }

  TaskLog::Keeper open_relay() {
    for (KernelSetup::Buffer& buffer : setup.buffers)
      buffer.ring_bytes = ring_bytes(buffer.instance);
    relay = std::make_unique<KernelRelay>(setup, *plan.sink);
    if (plan.is_live) relay->pass_all_symbols(options.ftrace);
    drain = std::make_unique<KernelDrain>(setup, *relay);
    return [this](auto records) { relay->pass(records); };
  }

  void check_for_gaps() {
    const std::lock_guard lock(saving_gaps);
    if (!gap_watch->check()) return;
    has_unsent_gaps = true;
    try {
      if (spool) save_gaps(plan.spool_directory, gap_watch->gaps());
    } catch (const SystemError&) {
      // A full disk is reported when it costs an event.
    }
  }

  BufferGaps gaps() const {
    if (gap_watch || relay) return gap_watch ? gap_watch->gaps() : BufferGaps();
    BufferGaps all = load_gaps(plan.spool_directory, setup);
    for (const auto& [buffer, until] : found_off_at)
      add_gap(all[buffer], {last_time_of(buffer, until), until});
    return all;
  }

  // Tracing was on then. Without an event to say so, it may never have been.
  std::uint64_t last_time_of(std::size_t buffer, std::uint64_t latest) const {
    KernelSpool::Listing listing = KernelSpool::list(plan.spool_directory);
    std::uint64_t last = 0;
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu) {
      const auto& segments = listing[KernelSetup::stream_name(buffer, cpu)];
      if (segments.empty()) continue;
      last = std::max(last, last_time_in(segments.back(), setup.buffers[buffer].layout()));
    }
    return std::min(last != 0 ? last : started_at, latest);
  }

  KernelEnding ending(std::vector<std::string> cpu_stats) const {
    KernelEnding all{std::move(cpu_stats), tasks ? tasks->living() : tasks_as_of_now()};
    note_gaps(all, setup, gaps());
    return all;
  }

  // Tracing is off and no thread runs. Tracefs is restored before the slow part, writing the file.
  void finish() {
    try {
      if (!pollers.failure()) drain->drain_all();
      if (!pollers.failure() && tasks) tasks->flush();
    } catch (const Error& error) {
      pollers.record_failure(error.what());
    }
    KernelEnding last =
        ending(pollers.failure() && spool
                   ? drain->cpu_stats_after_failure(KernelSpool::list(plan.spool_directory))
                   : drain->cpu_stats());
    try {
      if (spool) release_room_for_ending(plan.spool_directory);
      if (spool) save_ending(plan.spool_directory, last);
    } catch (const SystemError& error) {
      pollers.record_failure(error.what());
    }
    tasks.reset();
    drain.reset();
    gap_watch.reset();
    session.reset();
    adopted.reset();
    take_stock(std::move(last));
  }

  void take_stock(KernelEnding last) {
    if (relay) return relay->pass(last);
    file = std::make_unique<KernelFile>(setup, plan.spool_directory, std::move(last));
  }

  // Leaves part of the file if it throws.
  Totals write(const std::string& path, const RecordingClock& clock,
               std::optional<Ticks> lowest_of_others) const {
    if (!file) fail("cannot write {}: the kernel's buffers were not read", path);
    // A flight recorder's save leaves the room for the end.
    if (!session) release_room_for_file(plan.spool_directory);
    Totals totals{.lowest = file->lowest_timestamp()};
    totals += Totals{.lowest = lowest_of_others};
    return totals += file->write(path, clock, totals.lowest.value_or(clock.anchor));
  }

  // For a write() that `failure` shows to lack room. Returns false if no events are left to drop.
  bool make_room(const std::string& failure) {
    pollers.record_failure(failure);
    KernelEnding last = file->ending();
    if (!drop_newest_events(plan.spool_directory, setup, last)) return false;
    take_stock(std::move(last));
    return true;
  }

  // The spool names the instances, but only what tracefs and the journal confirm is trusted.
  bool adopt_buffers() {
    if (setup.is_this_boot()) adopted = ftrace::Changes::adopt(setup.run_id);
    std::vector<ftrace::Instance> instances{ftrace::Instance(setup.task_instance)};
    for (const KernelSetup::Buffer& buffer : setup.buffers) instances.push_back(buffer.instance);
    const auto held = [this](const ftrace::Instance& instance) { return adopted->holds(instance); };
    if (!adopted || !std::all_of(instances.begin(), instances.end(), held)) return false;
    for (std::size_t buffer = 0; buffer < setup.buffers.size(); ++buffer) {
      const ftrace::Instance& instance = setup.buffers[buffer].instance;
      if (!is_on(instance)) found_off_at[buffer] = time_in(instance);
    }
    for (const ftrace::Instance& instance : instances) instance.write("tracing_on", "0");
    return true;
  }
};

KernelCapture::KernelCapture(std::unique_ptr<State> state) : state_(std::move(state)) {}

KernelCapture::KernelCapture(const KernelOptions& options, const Plan& plan)
    : state_(new State{options, plan}) {
  ftrace::tracing_directory();
  if (plan.sink == nullptr) begin_spool(plan.spool_directory);
  ftrace::Session& session = state_->session.emplace(options.ftrace, session_plan(options, plan));
  KernelSetup& setup = state_->setup = KernelSetup::describe(session, options.file);
  setup.run_id = session.changes().id();
  setup.task_instance =
      TaskWatch::create_instance(session.changes(), setup.clock, plan.sink == nullptr).name();
  if (plan.sink == nullptr) {
    save_setup(plan.spool_directory, setup);
    hold_room(plan.spool_directory, setup);
  }
  if (!ftrace::in_first_pid_namespace()) {
    tell_user(
        "weft is inside a pid namespace, so kernel and program events number tasks differently");
  }
}

KernelCapture::~KernelCapture() = default;

std::unique_ptr<KernelCapture> KernelCapture::recover(const std::string& spool_directory,
                                                      const RecordingClock& clock) {
  if (!is_kernel_spool(spool_directory)) return nullptr;
  std::optional<KernelSetup> setup = load_setup(spool_directory);
  if (!setup) return nullptr;
  std::unique_ptr<State> state(
      new State{.plan = {.spool_directory = spool_directory}, .setup = std::move(*setup)});
  RecordingClock calibrated = clock;
  state->setup.calibration.apply_to(calibrated);
  state->started_at = static_cast<std::uint64_t>(calibrated.anchor);
  const bool has_buffers = state->adopt_buffers();
  if (std::optional<KernelEnding> ending = load_ending(spool_directory)) {
    state->take_stock(std::move(*ending));
  } else if (has_buffers) {
    KernelSpool::Listing listing = KernelSpool::list(spool_directory);
    state->open_buffers();
    state->drain->resume(listing);
    state->tasks->resume(listing[kTaskStream]);
    state->finish();
  } else {
    tell_user(
        "the kernel's buffers are gone, after a reboot or `weft reset`\n"
        "The last kernel events, which had not reached the disk, are missing, and marked as a loss "
        "of unknown size.");
    KernelEnding cut_short{.is_cut_short = true};
    note_gaps(cut_short, state->setup, state->gaps());
    state->take_stock(std::move(cut_short));
  }
  return std::unique_ptr<KernelCapture>(new KernelCapture(std::move(state)));
}

std::unique_ptr<KernelCapture> KernelCapture::of_peer(KernelSetup setup,
                                                      const std::string& spool_directory,
                                                      KernelEnding ending) {
  setup.is_of_peer = true;
  std::unique_ptr<State> state(
      new State{.plan = {.spool_directory = spool_directory}, .setup = std::move(setup)});
  state->take_stock(std::move(ending));
  return std::unique_ptr<KernelCapture>(new KernelCapture(std::move(state)));
}

std::unique_ptr<KernelCapture> KernelCapture::extract(const std::vector<ftrace::Instance>& buffers,
                                                      const KernelFileOptions& file,
                                                      const std::string& spool_directory) {
  std::unique_ptr<State> state(new State{.plan = {.spool_directory = spool_directory}});
  state->adopted = std::make_unique<ftrace::Changes>();
  std::vector<KernelSetup::Buffer> named;
  for (const ftrace::Instance& instance : buffers) {
    state->adopted->claim(instance);
    named.push_back({instance.name(), instance});
  }
  state->setup = KernelSetup::describe(std::move(named), file);
  make_directory(spool_directory);
  save_setup(spool_directory, state->setup);
  state->open_buffers();
  state->finish();
  return std::unique_ptr<KernelCapture>(new KernelCapture(std::move(state)));
}

void KernelCapture::calibrate(RecordingClock& clock) const {
  state_->setup.calibration.apply_to(clock);
}

// The buffers are opened only now, so that the forked command holds none of them.
void KernelCapture::start(pid_t command) {
  State& state = *state_;
  ftrace::Session& session = state.session.value();
  session.arm(command);
  state.open_buffers();
  ftrace::Instance(state.setup.task_instance).write("tracing_on", "1");
  state.tasks->begin();
  state.tasks->keep_watching(state.pollers, state.options.priority);
  if (!state.plan.flight_recorder) state.drain->keep_draining(state.pollers, state.options);
  state.gap_watch = std::make_unique<GapWatch>(session);
  state.pollers.add(
      {.fds = {state.gap_watch->fd()}, .interval = GapWatch::kInterval, .work = [&state] {
         state.check_for_gaps();
         return true;
       }});
  session.hide_own_threads();
  state.gap_watch->start();
}

std::optional<std::string> KernelCapture::failure() const {
  return state_->pollers.failure();
}

void KernelCapture::snapshot() {
  if (const std::optional<std::string> reason = failure()) throw Error(*reason);
  try {
    state_->drain->drain_all();
    state_->tasks->flush();
  } catch (const Error& error) {
    // A segment may now end in part of a sub-buffer, so nothing can follow it.
    state_->pollers.record_failure(error.what());
    throw;
  }
  state_->check_for_gaps();
  state_->take_stock(state_->ending(state_->drain->cpu_stats()));
}

void KernelCapture::flush() {
  state_->drain->drain_all();
  state_->tasks->flush();
  state_->relay->pass_symbols();
  state_->check_for_gaps();
  if (!state_->has_unsent_gaps.exchange(false)) return;
  KernelEnding only_gaps;
  note_gaps(only_gaps, state_->setup, state_->gaps());
  state_->relay->pass(only_gaps);
}

void KernelCapture::stop() {
  if (!state_->session) return;
  if (!state_->drain) state_->open_buffers();
  if (state_->gap_watch) state_->gap_watch->stop();
  state_->pollers.stop();
  state_->finish();
}

Totals KernelCapture::write(const std::string& path, const RecordingClock& clock,
                            std::optional<Ticks> lowest_of_others) const {
  try {
    return state_->write(path, clock, lowest_of_others);
  } catch (const SystemError&) {
    ::unlink(path.c_str());
    throw;
  }
}

Totals KernelCapture::write_last(const std::string& path, const RecordingClock& clock,
                                 std::optional<Ticks> lowest_of_others) {
  for (std::optional<std::uint64_t> last_size;;) {
    try {
      return state_->write(path, clock, lowest_of_others);
    } catch (const SystemError& error) {
      const std::uint64_t size = tree_size(path);
      ::unlink(path.c_str());
      // If this try got no further, something else takes the room, and more events would be wasted.
      const bool may_help = (error.code() == ENOSPC || error.code() == EDQUOT) && size > last_size;
      if (!may_help || !state_->make_room(error.what())) {
        fail("{}\nThe kernel's events are kept. Make room, and then run `weft recover`.",
             error.what());
      }
      last_size = size;
    }
  }
}

// A save empties the kernel's buffer. The spool keeps what it took for as long as the buffer
// would have, and longer.
std::uint64_t limit_for_cpu(const KernelOptions& options, bool flight_recorder,
                            std::uint64_t ring_bytes) {
  if (options.max_kb_per_cpu != 0) return options.max_kb_per_cpu * 1024;
  return flight_recorder ? 2 * ring_bytes : 0;
}

}  // namespace weft
