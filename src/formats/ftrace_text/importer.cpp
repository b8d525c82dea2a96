#include "formats/ftrace_text/importer.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft::ftrace_text {
namespace {

// The name that a trace.dat has for it, without the system.
std::string event_name_of(const EventLine& line) {
  switch (line.form) {
    case Form::named:
      // Old kernels write 0 for it.
      if (line.label == "tracing_mark_write" || line.label == "0") return "print";
      return std::string(line.label);
    case Form::syscall_entry:
      return fmt::format("sys_enter_{}", line.label.substr(4));
    case Form::syscall_exit:
      return fmt::format("sys_exit_{}", line.label.substr(4));
    case Form::function:
      return "function";
    case Form::stack:
      return "kernel_stack";
    case Form::user_stack:
      return "user_stack";
    default:
      return "unknown";
  }
}

Traits traits_of_text() {
  Traits traits = kFtraceTraits;
  traits.full_is_final = false;
  return traits;
}

}  // namespace

Importer::Importer(const std::string& path, const std::shared_ptr<const imported::TextFile>& file)
    : kernel_(std::make_unique<imported::Table>(path, file, traits_of_text())),
      programs_(std::make_unique<imported::Table>(path, file, Traits{.tool = kFtraceTraits.tool})),
      markers_(*programs_),
      parser_(*kernel_),
      everywhere_(cpu_of("", kNoCpu)) {}

Importer::EventKind& Importer::kind_of(const EventLine& line) {
  auto& kinds = kinds_[static_cast<int>(line.form)];
  if (const auto known = kinds.find(line.label); known != kinds.end()) return known->second;
  const std::string name = event_name_of(line);
  const std::string_view system = system_of(name);
  EventKind kind{kernel_->name_id(system.empty() ? name : fmt::format("{}:{}", system, name)),
                 Syntax(name), system.empty() || system == "ftrace",
                 name == "sched_switch" || name.starts_with("sched_wak"), system == "raw_syscalls"};
  return kinds.emplace(line.label, std::move(kind)).first->second;
}

Importer::Cpu& Importer::cpu_of(std::string_view instance, std::int32_t number) {
  const bool is_top_level = instance.empty() && number != kNoCpu;
  if (is_top_level) {
    if (number >= std::ssize(top_level_cpus_)) top_level_cpus_.resize(number + 1);
    if (top_level_cpus_[number] != nullptr) return *top_level_cpus_[number];
  }
  const imported::LaneId lane = kernel_->lane_id(instance, number);
  if (lane < cpus_.size()) return cpus_[lane];
  Cpu& cpu = cpus_.emplace_back(Cpu{instance, number, lane});
  if (is_top_level) top_level_cpus_[number] = &cpu;
  // The heading does not say which CPUs have lost their oldest events.
  if (was_overwritten_) open_gap(cpu, LossReason::overwritten, std::nullopt);
  return cpu;
}

imported::LaneId Importer::marker_lane_of(Cpu& cpu) {
  if (!cpu.marker_lane) cpu.marker_lane = programs_->lane_id(cpu.instance, cpu.number);
  return *cpu.marker_lane;
}

Importer::Task& Importer::task_of(std::int32_t tid) {
  const auto make = [&] {
    kernel_->check_threads(tasks_.values().size() + 1);
    return std::pair(tid, Task());
  };
  return tasks_.get(static_cast<std::uint32_t>(tid), make).second;
}

// In the scheduler's events, each name is followed by its thread.
void Importer::learn_names() {
  for (std::size_t i = 0; i + 1 < fields_.size(); ++i) {
    if (fields_[i].name.ends_with("comm") && fields_[i + 1].name.ends_with("pid"))
      task_of(static_cast<std::int32_t>(fields_[i + 1].value.bits)).scheduled_as =
          fields_[i].value.text;
  }
}

void Importer::add_marker(const EventLine& line, const Marker& marker, Cpu& cpu) {
  using Phase = imported::Mark::Phase;
  has_markers_ = true;
  if (Task& task = task_of(line.tid); task.marked_pid <= 0) task.marked_pid = marker.pid;
  imported::Mark mark{.ts = line.ts,
                      .extent = marker.cookie,
                      .tid = line.tid,
                      .lane = marker_lane_of(cpu),
                      .phase = marker.phase};
  if (!marker.name.empty()) mark.name = programs_->name_id(marker.name);
  if (marker.phase == Phase::async_begin || marker.phase == Phase::async_end)
    mark.scope = programs_->name_id(fmt::format("{}|{}", marker.pid, marker.track));
  fields_.clear();
  if (marker.phase == Phase::counter) fields_.push_back({"value", marker.value});
  if (!marker.track.empty() && marker.phase != Phase::async_end)
    fields_.push_back({"track", imported::text_value(marker.track)});
  markers_.add(mark, fields_);
}

bool Importer::add(const EventLine& line, bool is_unterminated) {
  EventKind& kind = kind_of(line);
  fields_.clear();
  const auto add_common = [&](std::string_view name, Value::Type type, std::uint64_t bits) {
    fields_.push_back({name, {type, bits}, Field::Role::context});
  };
  if (line.has_flags) {
    add_common("common_flags", Value::Type::unsigned_integer, line.flags);
    add_common("common_preempt_count", Value::Type::unsigned_integer, line.preempt_count);
  }
  add_common("common_pid", Value::Type::signed_integer, line.tid);
  const std::size_t common_count = fields_.size();
  if (!parser_.parse(kind.syntax, line.body, fields_)) return false;
  const std::size_t before = std::exchange(kind.last_field_count, fields_.size());
  if (is_unterminated && (fields_.size() < before || line.form == Form::other)) return false;
  if (!latest_) {
    first_ = line.ts;
    kernel_->clock.in_nanoseconds = !line.is_count;
  } else if (line.is_count == kernel_->clock.in_nanoseconds) {
    return false;
  }
  first_ = std::min(first_, line.ts);
  latest_ = std::max(latest_.value_or(line.ts), line.ts);

  Cpu& cpu = cpu_of(line.instance, line.cpu);
  if (everywhere_.gap) close_gap(everywhere_, line.ts);
  if (cpu.gap) close_gap(cpu, line.ts);
  Task& task = task_of(line.tid);
  if (!line.comm.empty()) {
    task.comm = line.comm;
    task.is_cut = line.cuts_comm;
  }
  if (line.tgid > 0) task.tgid = line.tgid;
  if (kind.names_tasks) learn_names();
  if (kind.is_raw_call) guesser_.add_call(fields_[common_count].value.as_signed());

  const bool is_message = kind.syntax.style == Syntax::Style::message;
  const std::string_view message = is_message ? fields_.back().value.text : "";
  if (const auto marker = parse_marker(message.substr(0, message.find('\n')))) {
    add_marker(line, *marker, cpu);
  } else {
    const imported::StoredFields stored = kernel_->store(kind.name, fields_);
    kernel_->add({line.ts, kind.name, stored, Kind::instant, line.tid, cpu.lane, false,
                  kernel_->keep(line.body)});
    order_ = stored.offset;
    has_kernel_events_ = true;
  }
  everywhere_.last = cpu.last = {line.ts, order_};
  return true;
}

// Losses in a row make one gap.
void Importer::open_gap(Cpu& cpu, LossReason reason, std::optional<std::uint64_t> count) {
  if (!cpu.gap) cpu.gap = {.reason = reason};
  if (count) cpu.gap->count = cpu.gap->count.value_or(0) + *count;
}

void Importer::close_gap(Cpu& cpu, std::int64_t until) {
  const Moment from = cpu.last.value_or(Moment{first_, 0});
  PlacedGap placed{*std::exchange(cpu.gap, std::nullopt), &cpu, from.order};
  placed.gap.from = std::min(from.ts, until);
  placed.gap.until = std::max(from.ts, until);
  gaps_.append({reinterpret_cast<const std::uint8_t*>(&placed), sizeof placed});
}

void Importer::add_loss(const LossLine& line) {
  open_gap(cpu_of(line.instance, line.cpu), LossReason::overwritten, line.count);
}

void Importer::add_damage(bool is_final) {
  open_gap(everywhere_, LossReason::damaged, std::nullopt);
  everywhere_.gap->is_final = is_final && everywhere_.gap->reason == LossReason::damaged;
}

void Importer::set_cpu_count(std::uint32_t count) {
  kernel_->cpu_count = std::max(kernel_->cpu_count, std::min<std::uint32_t>(count, kMostCpus));
}

void Importer::note_overwritten(std::uint64_t count) {
  was_overwritten_ = true;
  open_gap(everywhere_, LossReason::overwritten, count);
}

void Importer::list_tasks() {
  for (const auto& [tid, task] : tasks_.values()) {
    if (tid <= 0) continue;
    const bool knows_better =
        task.comm.empty() || (task.is_cut && task.scheduled_as.starts_with(task.comm));
    if (const std::string_view comm = knows_better ? task.scheduled_as : task.comm; !comm.empty())
      kernel_->comms[tid] = comm;
    if (const std::int32_t pid = task.tgid > 0 ? task.tgid : task.marked_pid; pid > 0)
      kernel_->groups[tid] = pid;
  }
}

Traces Importer::finish(Problems& problems) {
  for (Cpu& cpu : cpus_) {
    if (cpu.gap) close_gap(cpu, latest_.value_or(0));
  }
  const bool has_kernel = has_kernel_events_ || !has_markers_;
  const std::span<std::uint8_t> bytes = gaps_.finish();
  for (auto [gap, cpu, after] : std::span(reinterpret_cast<const PlacedGap*>(bytes.data()),
                                          bytes.size() / sizeof(PlacedGap))) {
    // Both traces need each loss, but only one may count it.
    if (has_kernel) {
      kernel_->add_loss(gap.from, cpu->lane, kernel_->keep(gap), after);
      gap.count.reset();
    }
    if (has_markers_) markers_.add_loss(gap, marker_lane_of(*cpu));
  }
  list_tasks();
  kernel_->kernel.machine = guesser_.machine();
  kernel_->summary = "ftrace text";
  if (!kernel_->kernel.machine.empty()) {
    kernel_->summary += fmt::format(", from {} by its system calls' numbers", guesser_.machine());
  } else if (guesser_.has_calls()) {
    problems.warn(fmt::format(
        "{} does not show which architecture numbered its system calls\nThey have no names, and "
        "give no turns. Record the events `syscalls`, or give weft a trace.dat.",
        kernel_->path));
  }
  Traces traces;
  if (has_markers_) {
    programs_->summary = "atrace markers";
    programs_->comms = kernel_->comms;
    programs_->groups = kernel_->groups;
    programs_->cpu_count = kernel_->cpu_count;
    programs_->clock = kernel_->clock;
    // This ties the two clocks together. Like a real id, it is the same at each reading.
    if (has_kernel)
      programs_->clock.shifted_to = kernel_->clock.trace_id =
          (static_cast<std::uint64_t>(first_) * 31 + order_) | 1;
    markers_.finish();
  }
  kernel_->finish(imported::Table::Order::by_time);
  if (has_kernel) traces.push_back(std::move(kernel_));
  if (has_markers_) traces.push_back(std::move(programs_));
  return traces;
}

}  // namespace weft::ftrace_text
