#include "capture/session/subjects.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/units.h"
#include "capture/command/lttng.h"
#include "capture/command/preload.h"
#include "capture/segment/absences.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "capture/session/save_shelf.h"
#include "ftrace/session.h"
#include "ring/helper_events.h"

namespace weft {
namespace {

std::string_view name_of(ring::WhenFull mode) {
  return mode == ring::WhenFull::discard ? "discard"
         : mode == ring::WhenFull::block ? "block"
                                         : "overwrite";
}

// Otherwise a message could be written into the segment. Writes to these fail, and the command
// still finds them closed.
std::vector<Fd> fill_closed_standard_descriptors() {
  std::vector<Fd> placeholders;
  for (;;) {
    Fd fd(::open("/", O_PATH | O_CLOEXEC));
    if (!fd || fd.get() > STDERR_FILENO) return placeholders;
    placeholders.push_back(std::move(fd));
  }
}

Manifest first_manifest(const RecordOptions& options) {
  // A flight recorder's saves and its final recording share the budget, as do the machines.
  const std::uint64_t machines =
      std::max<std::uint64_t>(1, options.peers.size() + options.records_this_machine());
  const std::uint64_t max_size = size_of_one_recording(options) / machines;
  return {.command = options.command,
          .host = options.name.empty() ? host_name() : options.name,
          .boot_id = boot_id(),
          .cpu_count = possible_cpu_count(),
          .clock = start_clock(options.clock, !options.kernel.wanted() && options.peers.empty()),
          .has_programs = options.records_programs(),
          .has_kernel = options.kernel.wanted(),
          .when_full = std::string(name_of(options.program.when_full)),
          .max_size = max_size,
          .has_inner_ids = options.kernel.wanted() && !ftrace::in_first_pid_namespace()};
}

}  // namespace

Subjects::Subjects(const RecordOptions& options, std::int64_t hasty_grace)
    : options_(options),
      hasty_grace_(hasty_grace),
      placeholders_(fill_closed_standard_descriptors()),
      signals_(!options.command.empty()),
      account_(Account::find(options.user)),
      attachment_(options.attaches() ? std::make_unique<Attachment>(options, account_) : nullptr),
      manifest_(first_manifest(options)),
      segment_(options, segment_place(), manifest_.clock),
      child_(fork_command()),
      relay_(child_ ? std::make_unique<SignalRelay>(*child_, options.command) : nullptr),
      doorbell_(segment_->header()),
      family_(command_joins() ? command_pid() : 0, segment_->path(), options.program.takes_lttng) {
  if (options.records_programs()) door_.emplace(segment_, family_, options.program.functions.get());
}

bool Subjects::command_joins() const {
  return !options_.command.empty() && options_.records_programs() &&
         (!attachment_ || attachment_->shares_our_directory());
}

LiveSegment::Place Subjects::segment_place() const {
  if (attachment_)
    return {attachment_->shared_directory(), attachment_->uid(), attachment_->cpus()};
  return {ring::kSharedDirectory, account_.uid, allowed_cpus(0)};
}

// Before any thread exists, so that the child may allocate.
std::unique_ptr<Child> Subjects::fork_command() const {
  // A program that is attached to may have the helper library too.
  segment_->extras().ticks_per_ms = manifest_.clock.scale.ticks_in(kMillisecond);
  segment_->extras().functions.are_wanted = options_.program.functions != nullptr ? 1 : 0;
  if (options_.command.empty()) return nullptr;
  const Child::Tracing tracing{
      command_joins() ? &*segment_ : nullptr,
      options_.program.preloads ? find_library("--preload", ring::kHelperFile) : "",
      options_.program.takes_lttng ? find_lttng_stand_in() : ""};
  return std::make_unique<Child>(options_.command, tracing, account_, signals_);
}

std::string Subjects::public_segment_path() const {
  return fmt::format("{}/{}",
                     attachment_ ? attachment_->public_directory() : ring::kSharedDirectory,
                     segment_name(segment_->layout().token));
}

void Subjects::start() {
  if (attachment_) attachment_->request(segment_->layout().token);
  if (child_) child_->run();
  const std::int64_t now = monotonic_ns();
  if (options_.duration_ns) duration_ends_ = now + std::min(*options_.duration_ns, kNever - now);
}

Subjects::Woken Subjects::wait(std::int64_t ns, std::vector<pollfd>& more) {
  const std::int64_t now = monotonic_ns();
  for (const std::int64_t due : {duration_ends_, give_up_at_, next_look_}) {
    if (due > now) ns = std::min(ns, due - now);
  }
  if (relay_) ns = std::min(ns, relay_->patience_ns());
  ns = std::max<std::int64_t>(ns, 0);
  const timespec timeout{ns / kSecond, ns % kSecond};
  const std::size_t count = more.size();
  more.insert(more.end(), {{doorbell_.fd(), POLLIN, 0}, {signals_.fd(), POLLIN, 0}});
  if (relay_) more.push_back({relay_->fd(), POLLIN, 0});
  ::ppoll(more.data(), more.size(), &timeout, nullptr);
  Woken woken{.by_doorbell = more[count].revents != 0};
  const bool has_signals = more[count + 1].revents != 0;
  more.resize(count);
  if (woken.by_doorbell) doorbell_.acknowledge();
  if (has_signals) woken.asked_to_save = take_signals();
  if (relay_) relay_->service();
  note_end_of_command();
  return woken;
}

// Returns whether one asks for a save.
bool Subjects::take_signals() {
  bool asked_to_save = false;
  while (const std::optional<Signals::Received> signal = signals_.next()) {
    if (signal->number == SIGUSR1 && options_.is_flight_recorder()) {
      asked_to_save = true;
    } else if (signal->number == SIGUSR1 && (!child_ || signal->sender == child_->pid())) {
      tell_user("SIGUSR1 saves only a flight recorder (--when-full overwrite)");
    } else {
      if (relay_) relay_->take(*signal);
      if (signals_.asks_to_end(signal->number)) note_ending_signal(*signal);
    }
  }
  return asked_to_save;
}

void Subjects::note_ending_signal(const Signals::Received& signal) {
  const std::int64_t now = monotonic_ns();
  if (child_ && child_->is_running() && give_up_at_ > now) {
    command_signalled_at_ = now;
    if (!is_insistent(signal, now)) return;
    give_up_at_ = now;
  }
  if (!child_ || child_->has_exited()) give_up_at_ = std::min(give_up_at_, now);
  ending_signal_ = signal.number;
  interrupt(now);
}

// The third SIGTERM, or Ctrl-\ three times in a row. Programs give meanings to any number of
// Ctrl-C, to a second SIGTERM, and to an occasional SIGQUIT.
bool Subjects::is_insistent(const Signals::Received& signal, std::int64_t now) {
  constexpr std::size_t kTimes = 3;
  constexpr std::int64_t kInARow = 2'000'000'000;
  std::erase_if(quit_keys_, [now](std::int64_t at) { return now - at > kInARow; });
  if (signal.number == SIGQUIT && signal.from_terminal) quit_keys_.push_back(now);
  if (signal.number == SIGTERM && (sigterms_.empty() || now - sigterms_.back() > kEcho))
    sigterms_.push_back(now);
  return sigterms_.size() >= kTimes || quit_keys_.size() >= kTimes;
}

bool Subjects::was_just_signalled() const {
  return command_signalled_at_ && monotonic_ns() - *command_signalled_at_ < kGrace;
}

void Subjects::note_end_of_command() {
  if (!interrupted_at_ && was_just_signalled() && child_->has_exited()) interrupt(monotonic_ns());
}

void Subjects::interrupt(std::int64_t now) {
  last_interrupted_at_ = now;
  interrupted_at_ = interrupted_at_.value_or(now);
}

// The command's last events are worth waiting for.
void Subjects::terminate_command(std::int64_t grace) {
  if (child_) child_->signal(SIGTERM);
  const std::int64_t now = monotonic_ns();
  give_up_at_ = std::min(give_up_at_, now + grace);
  ended_by_weft_ = true;
}

void Subjects::end_now() {
  // Ctrl-C also ends the rest of a pipeline.
  if (!interrupted_at_ && !was_just_signalled()) terminate_command(hasty_grace_);
}

bool Subjects::has_ended() {
  // The clock is read first, so that a command that ended by itself keeps its status, wherever the
  // recorder was held up.
  const std::int64_t now = monotonic_ns();
  if (child_ && child_->status()) {
    note_end_of_command();
    return !follows_leftovers(now);
  }
  if (now >= duration_ends_) {
    duration_ends_ = kNever;
    terminate_command(kGrace);
  }
  if (child_) return now >= give_up_at_ && !relay_->holds(ending_signal_);
  return give_up_at_ != kNever || (attachment_ && attachment_->all_ended());
}

// A process that is about to end too, as the last of a pipeline is, gets a moment to do so.
bool Subjects::follows_leftovers(std::int64_t now) {
  constexpr std::int64_t kMoment = 250'000'000;
  command_ended_at_ = std::min(command_ended_at_, now);
  const std::int64_t waited = now - command_ended_at_;
  const bool is_timed =
      duration_ends_ != kNever && now < duration_ends_ && give_up_at_ == kNever && !interrupted_at_;
  if (!is_timed && waited >= kMoment) return false;
  if (now >= next_look_) {
    has_leftovers_ = !family_.members().empty() || (!attachment_ && segment_->has_programs());
    next_look_ = now + std::clamp(waited / 4, kMoment / 100, kMoment);
  }
  return has_leftovers_;
}

void Subjects::close() {
  if (!door_ || std::exchange(is_closed_, true)) return;
  if (child_ && (has_leftovers_ || !child_->status())) {
    const std::vector<Family::Process> members = family_.members();
    for (const Family::Process& process : members) {
      const bool is_command = process.pid == child_->pid() && !child_->status();
      note_absence(*segment_, is_command ? ring::Absence::ignores_end : ring::Absence::outlives,
                   process.pid, process.comm);
    }
    if (members.empty() && !attachment_ && segment_->has_programs())
      note_absence(*segment_, ring::Absence::outlives, 0, "");
  }
  door_->close();
}

int Subjects::status() {
  if (!child_) return 0;
  return ended_by_weft_ ? 0 : child_->status().value_or(128 + ending_signal_);
}

}  // namespace weft
