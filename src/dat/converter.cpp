#include "dat/converter.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "dat/task_table.h"
#include "kevent/kernel_event.h"

namespace weft::dat {
namespace {

constexpr std::size_t kLongestMadeRecord = 4000;

// "cpu_clock_u" for "cpu-clock:u"
std::string identifier_for(std::string_view name) {
  std::string word(name.substr(name.starts_with("perf:") ? 5 : 0));
  std::ranges::replace_if(
      word, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return word;
}

std::string field_line(std::string_view declaration, std::size_t offset, std::size_t size,
                       bool is_signed = false) {
  return fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", declaration, offset, size,
                     is_signed);
}

}  // namespace

Converter::Converter(const Trace& trace)
    : trace_(trace),
      convertible_(dynamic_cast<const Convertible&>(trace)),
      contents_(convertible_.ftrace_metadata()),
      layout_{{contents_.order, contents_.long_size}, 8U + contents_.long_size} {
  contents_.header_page =
      field_line("u64 timestamp", 0, 8) +
      field_line("local_t commit", 8, contents_.long_size, true) +
      field_line("int overwrite", 8, 1, true) +
      field_line("char data", layout_.data_offset, layout_.size - layout_.data_offset);
  if (contents_.header_event.empty()) contents_.header_event = "#\n";
  contents_.cpu_count = std::max(trace.cpu_count, 1U);
}

Converter::Lane& Converter::lane_of(std::int32_t cpu) {
  return lanes_.try_emplace(cpu, layout_).first->second;
}

// The kernel's ids count up from 1, and these down from the last.
std::uint16_t Converter::add_format(const Event& event) {
  const EventType& type = *event.type;
  const auto id = static_cast<std::uint16_t>(UINT16_MAX - 1 - made_ids_.values().size());
  std::string text = fmt::format("name: {}\nID: {}\nformat:\n", identifier_for(type.name), id) +
                     field_line("unsigned short common_type", 0, 2) +
                     field_line("unsigned char common_flags", 2, 1) +
                     field_line("unsigned char common_preempt_count", 3, 1) +
                     field_line("int common_pid", kevent::kPidOffset, 4, true) + "\n";
  std::string conversions, arguments;
  for (const Field& field : type.fields) {
    const bool is_text = field.type == Value::Type::text;
    text += field_line((is_text ? "__data_loc char[] " : "u64 ") + field.name,
                       kevent::kCommonSize + 8 * field.index, is_text ? 4 : 8);
    conversions += fmt::format("{}{}={}", conversions.empty() ? "" : " ", field.name,
                               is_text                              ? "%s"
                               : field.type == Value::Type::pointer ? "0x%llx"
                                                                    : "%llu");
    arguments += is_text ? ", __get_str(" + field.name + ")" : ", REC->" + field.name;
  }
  // Switches that seem to share a CPU must not be taken for that CPU's.
  const std::string system = event.stream().cpu != kNoCpu ? "perf" : "perf_no_cpu";
  auto found = std::ranges::find(contents_.systems, system, &EventSystem::name);
  if (found == contents_.systems.end()) found = contents_.systems.insert(found, {system});
  found->formats.push_back(fmt::format("{}\nprint fmt: \"{}\"{}\n", text, conversions, arguments));
  return id;
}

Bytes Converter::make_record(const Event& event) {
  const std::vector<Field>& fields = event.type->fields;
  const std::endian order = contents_.order;
  record_.assign(kevent::kCommonSize + 8 * fields.size(), '\0');
  store(record_.data(), made_ids_.get(event.type, [&] { return add_format(event); }), order);
  store(&record_[kevent::kPidOffset], event.tid, order);
  for (const Field& field : fields) {
    const Value value = event.type->read(event, field, scratch_);
    char* slot = &record_[kevent::kCommonSize + 8 * field.index];
    if (field.type != Value::Type::text) {
      store(slot, value.bits, order);
      continue;
    }
    const std::string_view text =
        value.text.substr(0, kLongestMadeRecord - std::min(kLongestMadeRecord, record_.size()));
    store(slot, static_cast<std::uint32_t>((text.size() + 1) << 16 | record_.size()), order);
    record_.append(text).push_back('\0');
  }
  return bytes_of(record_);
}

void Converter::add_loss(Lane& lane, const Event& event) {
  if (!lane.builder.empty()) lane.subbuffers.append(lane.builder.finish());
  lane.builder.mark_loss(event.loss().count);
  // The time counts only if no event follows.
  lane.builder.set_time(std::max<std::int64_t>(event.loss().until, 0));
}

void Converter::add(const Event& event) {
  const std::int32_t cpu = event.stream().cpu;
  Lane& lane = lane_of(std::max(cpu, 0));
  if (event.type->kind == Kind::lost) return add_loss(lane, event);
  has_placed_any_ |= cpu == kNoCpu;
  const kevent::Record record{static_cast<std::uint64_t>(std::max<std::int64_t>(event.ts, 0)),
                              convertible_.has_ftrace_records(*event.type)
                                  ? Bytes(event.data, event.size)
                                  : make_record(event)};
  if (lane.builder.add(record)) return;
  lane.subbuffers.append(lane.builder.finish());
  if (!lane.builder.add(record))
    fail("{}: an event of {} bytes fits no sub-buffer", trace_.path, event.size);
}

void Converter::finish(const std::string& path, Encoding encoding, std::vector<Option> options) {
  std::vector<TaskName> tasks;
  for (const ThreadRecord& thread : trace_.thread_history())
    tasks.push_back({thread.from, thread.tid, thread.pid, thread.comm});
  for (auto [tid, comm] :
       std::map<std::int32_t, std::string>(trace_.comms.begin(), trace_.comms.end())) {
    std::ranges::replace(comm, '\n', ' ');
    contents_.saved_cmdlines += fmt::format("{} {}\n", tid, comm);
  }
  options.push_back({kTaskTableOption, encode_task_table(tasks)});
  if (!trace_.kernel.machine.empty()) {
    options.push_back(text_option(
        OptionId::uname, fmt::format("Linux {} {} {}", trace_.host.empty() ? "(none)" : trace_.host,
                                     trace_.kernel.release, trace_.kernel.machine)));
  }
  contents_.options = std::move(options);
  // trace-cmd shows the others' times as bare counts.
  BufferContents buffer{.clock =
                            trace_.clock.name.starts_with("mono") ? trace_.clock.name : "perf"};
  for (auto& [cpu, lane] : lanes_) {
    if (!lane.builder.empty() || lane.builder.follows_loss())
      lane.subbuffers.append(lane.builder.finish());
    const Spill& spill = lane.subbuffers;
    buffer.cpus.push_back({static_cast<std::uint32_t>(cpu),
                           [&spill, rest = Bytes(lane.subbuffers.finish())]() mutable {
                             constexpr std::size_t kPiece = 4 << 20;
                             spill.release_pages();
                             const std::size_t size = std::min(rest.size(), kPiece);
                             return std::exchange(rest, rest.subspan(size)).first(size);
                           }});
  }
  contents_.buffers.push_back(std::move(buffer));
  write_trace(path, contents_, encoding);
}

}  // namespace weft::dat
