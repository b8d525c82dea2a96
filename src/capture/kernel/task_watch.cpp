#include "capture/kernel/task_watch.h"

#include <sched.h>

#include <algorithm>

#include "capture/session/machine.h"
#include "ftrace/configure.h"
#include "ftrace/session.h"

namespace weft {
namespace {

const char* const kNewTask = "task:task_newtask";
const char* const kRename = "task:task_rename";
// Unlike sched_process_exit, it comes after the task's last switch.
const char* const kFree = "sched:sched_process_free";
// Only for BlindRenames, since a recording may end before the free.
const char* const kExit = "sched:sched_process_exit";

kevent::Format format_of(const ftrace::Instance& instance, const char* event) {
  return kevent::parse_format(instance.read(ftrace::event_file(event, "format")));
}

}  // namespace

ftrace::Instance TaskWatch::create_instance(ftrace::Changes& changes, const std::string& clock,
                                            bool is_recoverable) {
  ftrace::Instance instance =
      changes.create_private(is_recoverable ? ftrace::Changes::kRecoverableRole : "live-tasks");
  ftrace::make_idle(changes, instance);
  ftrace::set_clock(changes, instance, clock);
  ftrace::set_wake_percent(changes, instance, 10);
  ftrace::set_options(changes, instance, {}, false);
  ftrace::EventSelection events{.enabled = {kNewTask, kRename, kFree}};
  if (format_of(instance, kRename).find("pid") == nullptr) events.enabled.emplace_back(kExit);
  ftrace::set_events(changes, instance, events);
  return instance;
}

TaskWatch::TaskWatch(const ftrace::Instance& instance)
    : layout_(kevent::SubbufferLayout::parse(instance.read("events/header_page"))),
      new_task_(format_of(instance, kNewTask)),
      rename_(format_of(instance, kRename)),
      free_(format_of(instance, kFree)),
      exit_(format_of(instance, kExit)) {
  for (unsigned cpu = 0, count = instance.cpu_count(); cpu < count; ++cpu) {
    cpus_.emplace_back(instance, cpu, layout_.size);
  }
}

std::vector<int> TaskWatch::fds() const {
  std::vector<int> fds;
  fds.reserve(cpus_.size());
  for (const ftrace::CpuBuffer& cpu : cpus_) fds.push_back(cpu.fd());
  return fds;
}

// An event that one round finds may follow from one on a CPU that the round had passed already.
// A second round has that one too, and leaves its own later finds for the next call.
bool TaskWatch::catch_up() {
  bool lost = read_every_cpu();
  if (waiting_.empty()) return false;
  const std::uint64_t complete_to = latest_;
  lost |= read_every_cpu();
  std::stable_sort(waiting_.begin(), waiting_.end(),
                   [](const Event& a, const Event& b) { return a.time < b.time; });
  auto event = waiting_.begin();
  for (; event != waiting_.end() && event->time <= complete_to; ++event) apply(*event);
  waiting_.erase(waiting_.begin(), event);
  place_renames();
  if (lost) table_.correct(Ticks{complete_to}, scan_tasks());
  missed_events_ |= lost;
  return true;
}

void TaskWatch::place_renames() {
  std::optional<std::vector<dat::TaskName>> saved;
  blind_renames_.look([&](std::int32_t tid) -> std::optional<std::string> {
    if (ftrace::in_first_pid_namespace()) {
      const std::string comm = read_proc(tid, "comm");
      return comm.empty() ? std::nullopt : std::optional(std::string(event_comm(comm)));
    }
    if (!saved) saved = saved_task_names();
    const auto found = std::ranges::find(*saved, tid, &dat::TaskName::tid);
    return found != saved->end() ? std::optional(found->comm) : std::nullopt;
  });
}

// Returns whether events were lost.
bool TaskWatch::read_every_cpu() {
  bool lost = false;
  std::vector<std::uint8_t> subbuffer;
  for (const ftrace::CpuBuffer& cpu : cpus_) {
    for (; cpu.read(subbuffer); subbuffer.clear()) {
      kevent::RecordCursor cursor(subbuffer, layout_);
      lost |= cursor.follows_loss();
      for (kevent::Record record; cursor.next(record);) {
        waiting_.push_back({record.time, std::string(as_text(record.data))});
        latest_ = std::max(latest_, record.time);
      }
    }
  }
  return lost;
}

void TaskWatch::apply(const Event& event) {
  const Bytes record = bytes_of(event.record);
  const std::uint16_t id = kevent::id_of(record);
  const kevent::Format& format = id == new_task_.id ? new_task_
                                 : id == rename_.id ? rename_
                                 : id == exit_.id   ? exit_
                                                    : free_;
  const auto number = [&](const char* name) {
    const kevent::FormatField* field = format.find(name);
    return field == nullptr ? 0 : static_cast<std::int32_t>(field->number(record));
  };
  const auto text = [&](const char* name) {
    const kevent::FormatField* field = format.find(name);
    return field == nullptr ? std::string_view() : field->text(record);
  };
  const std::int32_t tid = number("pid");
  if (id == new_task_.id) {
    table_.forked(Ticks{event.time}, number("common_pid"), tid,
                  (number("clone_flags") & CLONE_THREAD) != 0, text("comm"));
  } else if (id == rename_.id && format.find("pid") == nullptr) {
    blind_renames_.add(Ticks{event.time}, number("common_pid"), text("oldcomm"), text("newcomm"));
  } else if (id == exit_.id) {
    blind_renames_.seen(tid, text("comm"));
  } else if (id == rename_.id) {
    table_.renamed(Ticks{event.time}, tid, text("oldcomm"), text("newcomm"));
  } else if (id == free_.id) {
    table_.freed(tid, text("comm"));
  }
}

}  // namespace weft
