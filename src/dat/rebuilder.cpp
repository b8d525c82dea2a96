#include "dat/rebuilder.h"

#include <algorithm>

#include "base/error.h"
#include "dat/task_table.h"
#include "kevent/kernel_event.h"

namespace weft::dat {
namespace {

constexpr kevent::SubbufferLayout kRebuiltLayout;
// Leaves room for the headers of the sub-buffer and the record, and for a count of lost events.
constexpr std::size_t kLargestRebuilt = kRebuiltLayout.size - 64;
constexpr std::uint32_t kCommSize = 16;
constexpr std::uint32_t kArraySize = 6;  // as a system call's arguments

std::string field_line(std::string_view declaration, std::uint32_t offset, std::uint32_t size,
                       bool is_signed = false) {
  return fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", declaration, offset, size,
                     is_signed);
}

bool is_whole_number(Value::Type type) {
  return type >= Value::Type::boolean && type <= Value::Type::pointer;
}

struct Elements final : FieldVisitor {
  void scalar(std::string_view, const Value& value) override { values.push_back(value.bits); }
  void begin_array(std::string_view) override {}
  void end_array() override {}
  void begin_structure(std::string_view) override {}
  void end_structure() override {}

  std::vector<std::uint64_t> values;
};

}  // namespace

Rebuilder::Rebuilder(std::vector<const Trace*> traces)
    : traces_(std::move(traces)), convertible_(dynamic_cast<const Convertible*>(traces_[0])) {
  if (convertible_ != nullptr) {
    Contents own = convertible_->ftrace_metadata();
    copies_records_ = own.order == contents_.order && own.long_size == contents_.long_size;
    if (copies_records_) contents_ = std::move(own);
  }
  // A loss of no one CPU is marked in each.
  for (const Trace* trace : traces_) {
    for (const std::unique_ptr<Source>& source : trace->open_sources({})) {
      if (Batch batch; source->read(batch, 1)) lane_of(batch.events[0].stream());
    }
  }
}

std::uint16_t Rebuilder::add_format(std::string_view name, bool has_flags, std::string_view rest) {
  constexpr std::uint16_t kKernelsIds = 8192;
  if (last_id_ == kKernelsIds)
    fail("a trace.dat cannot hold more than {} kinds of event", UINT16_MAX - last_id_);
  // Those two would be taken for a stored format and its arguments.
  if (name == "ftrace:bprint" || name == "ftrace:bputs") name = "ftrace:print";
  const std::size_t colon = name.find(':');
  const std::string_view system = colon != SIZE_MAX ? name.substr(0, colon) : "unknown";
  // Flags that are not known must not read as 0.
  const std::string flags = field_line("unsigned char common_flags", 2, 1) +
                            field_line("unsigned char common_preempt_count", 3, 1);
  formats_[std::string(system)].push_back(
      fmt::format("name: {}\nID: {}\nformat:\n{}{}{}\n{}\n", name.substr(colon + 1), --last_id_,
                  field_line("unsigned short common_type", 0, 2), has_flags ? flags : "",
                  field_line("int common_pid", kevent::kPidOffset, 4, true), rest));
  return last_id_;
}

Rebuilder::Layout Rebuilder::make_layout(const Event& event) {
  const EventType& type = *event.type;
  using Shape = Column::Shape;
  Layout layout{.size = kevent::kCommonSize,
                .flags = type.find_field("common_flags"),
                .preempt_count = type.find_field("common_preempt_count")};
  std::string lines, text, arguments;
  for (const Field& field : type.fields) {
    if (field.role != Field::Role::payload) continue;
    const std::string& name = field.name;
    const auto add = [&](Shape shape, const std::string& declaration, std::uint32_t size,
                         std::string_view conversion, const std::string& argument) {
      const bool is_signed = field.type == Value::Type::signed_integer;
      lines += field_line(declaration, layout.size, size, is_signed);
      text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, conversion);
      arguments += argument;
      layout.columns.push_back({&field, shape, std::exchange(layout.size, layout.size + size)});
    };
    const std::string value = ", REC->" + name;
    if (layout.size > kLargestRebuilt / 2) {
      has_dropped_fields_ = true;
    } else if (field.type == Value::Type::signed_integer) {
      add(Shape::number, "long " + name, 8, "%ld", value);
    } else if (field.type == Value::Type::pointer) {
      add(Shape::number, "void * " + name, 8, name.ends_with("ip") ? "%ps" : "0x%lx", value);
    } else if (is_whole_number(field.type)) {
      add(Shape::number, "unsigned long " + name, 8, "%lu", value);
    } else if (field.type == Value::Type::text && type.name.starts_with("sched:") &&
               name.ends_with("comm")) {
      // Readers of the scheduler's events expect names in place.
      add(Shape::comm, fmt::format("char {}[{}]", name, kCommSize), kCommSize, "%s", value);
    } else if (field.type == Value::Type::text) {
      add(Shape::text, "__data_loc char[] " + name, 4, "%s", fmt::format(", __get_str({})", name));
    } else if (name == "caller" && &field == &type.fields.back()) {
      add(Shape::stack, "unsigned long caller[]", 0, "", "");
    } else if (is_whole_number(field.element)) {
      add(Shape::array, fmt::format("unsigned long {}[{}]", name, kArraySize), 8 * kArraySize,
          "%lx,%lx,%lx,%lx,%lx,%lx", fmt::format("{0}[0]{0}[1]{0}[2]{0}[3]{0}[4]{0}[5]", value));
    }
  }
  layout.id = add_format(convertible_ != nullptr ? convertible_->ftrace_name(event) : type.name,
                         layout.flags != nullptr && layout.preempt_count != nullptr,
                         fmt::format("{}\nprint fmt: \"{}\"{}", lines, text, arguments));
  return layout;
}

void Rebuilder::start_record(std::uint16_t id, std::uint32_t size, const Event& event) {
  record_.assign(size, '\0');
  store(record_.data(), id);
  store(record_.data() + kevent::kPidOffset, std::max(event.tid, 0));
}

// Each string leaves room for the ends of those after it.
void Rebuilder::put_string(std::uint32_t offset, std::string_view text) {
  const std::size_t longest = kLargestRebuilt - kLargestRebuilt / 8;
  const std::string_view kept = text.substr(0, longest - std::min(longest, record_.size()));
  has_dropped_fields_ |= kept.size() != text.size();
  store<std::uint32_t>(record_.data() + offset, (kept.size() + 1) << 16 | record_.size());
  record_.append(kept).push_back('\0');
}

void Rebuilder::put_column(const Column& column, const Event& event) {
  using Shape = Column::Shape;
  const Value value = event.type->read(event, *column.field, scratch_);
  const auto note_symbol = [&](std::uint64_t address) {
    const std::string_view symbol = event.stream().trace->symbol_at(address);
    if (!symbol.empty()) symbols_.emplace(address, symbol);
  };
  if (column.shape == Shape::number) {
    store(record_.data() + column.offset, value.bits);
    if (value.type == Value::Type::pointer) note_symbol(value.bits);
  } else if (column.shape == Shape::comm) {
    value.text.copy(record_.data() + column.offset, kCommSize - 1);
  } else if (column.shape == Shape::text) {
    put_string(column.offset, value.text);
  } else {
    Elements elements;
    event.type->visit_field(event, *column.field, elements);
    const bool is_stack = column.shape == Shape::stack && record_.size() == column.offset;
    const std::size_t room = column.shape == Shape::array ? kArraySize
                             : is_stack                   ? (kLargestRebuilt - column.offset) / 8
                                                          : 0;
    const std::size_t count = std::min(elements.values.size(), room);
    has_dropped_fields_ |= count < elements.values.size();
    if (is_stack) record_.resize(column.offset + 8 * count);
    for (std::size_t i = 0; i < count; ++i) {
      store(record_.data() + column.offset + 8 * i, elements.values[i]);
      if (is_stack) note_symbol(elements.values[i]);
    }
  }
}

void Rebuilder::encode_fields(const Event& event) {
  const Layout& layout = layouts_.get(event.type, [&] { return make_layout(event); });
  start_record(layout.id, layout.size, event);
  if (layout.flags != nullptr && layout.preempt_count != nullptr) {
    record_[2] = static_cast<char>(event.type->read(event, *layout.flags, scratch_).bits);
    record_[3] = static_cast<char>(event.type->read(event, *layout.preempt_count, scratch_).bits);
  }
  for (const Column& column : layout.columns) put_column(column, event);
}

void Rebuilder::encode_marker(const Event& event) {
  if (marker_id_ == 0) {
    marker_id_ = add_format("ftrace:print", true,
                            field_line("__data_loc char[] buf", kevent::kCommonSize, 4) +
                                "\nprint fmt: \"tracing_mark_write: %s\", __get_str(buf)");
  }
  const EventType& type = *event.type;
  const bool is_counter = type.kind == Kind::counter;
  const Field* last = is_counter ? type.find_field("value") : type.find_field(Field::Role::span_id);
  has_dropped_fields_ |= type.fields.size() > (last != nullptr ? 1 : 0);
  const char letter = type.kind == Kind::begin ? (last != nullptr ? 'S' : 'B')
                      : type.kind == Kind::end ? (last != nullptr ? 'F' : 'E')
                      : is_counter             ? 'C'
                                               : 'I';
  const auto& groups = event.stream().trace->groups;
  const auto group = groups.find(event.tid);
  std::string text =
      fmt::format("{}|{}", letter, group != groups.end() ? group->second : event.tid);
  if (letter != 'E') text.append("|").append(type.name, 0, kLargestRebuilt / 2);
  std::ranges::replace(text, '\n', ' ');
  if (last != nullptr) {
    const Value value = type.read(event, *last, scratch_);
    text += value.type == Value::Type::real64 ? fmt::format("|{}", value.as_real())
                                              : fmt::format("|{}", value.as_signed());
  }
  start_record(marker_id_, kevent::kCommonSize + 4, event);
  put_string(kevent::kCommonSize, text);
}

Rebuilder::Lane& Rebuilder::lane_of(const Stream& stream) {
  return *lane_of_.get(&stream, [&] {
    return &lanes_[{stream.instance, std::max(stream.cpu, 0)}];
  });
}

void Rebuilder::end_subbuffer(Lane& lane) {
  lane.subbuffers.push_back(spilled_.size());
  spilled_.append(lane.builder.finish());
}

void Rebuilder::add_loss(const Event& event) {
  const Stream& stream = event.stream();
  // The markers' losses repeat the kernel's.
  if (stream.trace != traces_[0]) return;
  const Lane& own = lane_of(stream);
  for (auto& [place, lane] : lanes_) {
    if (&lane != &own && stream.cpu != kNoCpu) continue;
    if (!lane.builder.empty()) end_subbuffer(lane);
    const std::optional<std::uint64_t> count = &lane == &own ? event.loss().count : std::nullopt;
    // A count that is known stays beside one that is not.
    if (count || !lane.builder.follows_loss()) lane.builder.mark_loss(count);
    lane.builder.set_time(event.loss().until);
  }
}

// Readers break ties by CPU. Where coarse times leave the order to the input, a nanosecond keeps
// it.
std::int64_t Rebuilder::time_for(const Event& event) {
  const std::int32_t cpu = event.stream().cpu;
  const bool would_overtake = cpu < std::exchange(last_cpu_, cpu) && last_time_ != INT64_MAX;
  return last_time_ = std::max(event.ts, last_time_ + (would_overtake ? 1 : 0));
}

void Rebuilder::add(const Event& event) {
  if (event.type->kind == Kind::lost) return add_loss(event);
  if (copies_records_ && convertible_->has_ftrace_records(*event.type)) {
    record_.assign(as_text({event.data, event.size}));
    has_dropped_fields_ = has_dropped_fields_ || event.type->find_field("stack") != nullptr;
  } else if (convertible_ != nullptr || event.stream().domain == Domain::kernel) {
    encode_fields(event);
  } else {
    encode_marker(event);
  }
  has_placed_any_ |= convertible_ != nullptr && event.stream().cpu == kNoCpu;
  Lane& lane = lane_of(event.stream());
  const kevent::Record record{static_cast<std::uint64_t>(time_for(event)), bytes_of(record_)};
  if (lane.builder.add(record)) return;
  end_subbuffer(lane);
  if (!lane.builder.add(record)) fail("an event of {} bytes fits no sub-buffer", record_.size());
}

void Rebuilder::write(const std::string& path, Encoding encoding, std::vector<Option> options) {
  const Trace& trace = *traces_[0];
  Contents contents = std::move(contents_);
  contents.cpu_count = std::max(trace.cpu_count, 1U);
  contents.options = std::move(options);
  contents.header_page = field_line(" u64 timestamp", 0, 8) +
                         field_line(" local_t commit", 8, 8, true) +
                         field_line(" int overwrite", 8, 1, true) +
                         field_line(" char data", kRebuiltLayout.data_offset,
                                    kRebuiltLayout.size - kRebuiltLayout.data_offset);
  for (auto& [name, formats] : formats_) contents.systems.push_back({name, std::move(formats)});
  if (contents.kallsyms.empty()) {
    for (const auto& [address, name] : symbols_)
      contents.kallsyms += fmt::format("{:016x} T {}\n", address, name);
  }
  std::vector<TaskName> tasks;
  for (const ThreadRecord& thread : trace.thread_history())
    tasks.push_back({thread.from, thread.tid, thread.pid, thread.comm});
  if (convertible_ != nullptr)
    contents.options.push_back({kTaskTableOption, encode_task_table(tasks)});
  for (auto [tid, comm] : std::map(trace.comms.begin(), trace.comms.end())) {
    std::ranges::replace(comm, '\n', ' ');
    if (!comm.empty()) contents.saved_cmdlines += fmt::format("{} {}\n", tid, comm);
  }
  std::string groups;
  for (const auto& [tid, pid] : std::map(trace.groups.begin(), trace.groups.end()))
    groups += fmt::format("{} {}\n", tid, pid);
  if (!groups.empty()) contents.options.push_back(text_option(OptionId::tgids, groups));
  if (!trace.kernel.machine.empty()) {
    const std::string uname =
        fmt::format("Linux {} {} {}", trace.host.empty() ? "(none)" : trace.host,
                    trace.kernel.release, trace.kernel.machine);
    contents.options.push_back(text_option(OptionId::uname, uname));
  }

  for (auto& [place, lane] : lanes_) {
    if (!lane.builder.empty() || lane.builder.follows_loss()) end_subbuffer(lane);
  }
  const Bytes spilled = spilled_.finish();
  const std::string clock = trace.clock.name.starts_with("mono") ? trace.clock.name
                            : trace.clock.in_nanoseconds         ? "local"
                                                                 : "counter";
  contents.buffers.push_back({"", clock});
  for (const auto& [place, lane] : lanes_) {
    if (place.first != contents.buffers.back().name)
      contents.buffers.push_back({place.first, clock});
    const auto pull = [spilled, left = std::span(lane.subbuffers)]() mutable {
      if (left.empty()) return Bytes();
      return spilled.subspan(std::exchange(left, left.subspan(1))[0], kRebuiltLayout.size);
    };
    contents.buffers.back().cpus.push_back({place.second, pull});
  }
  write_trace(path, contents, encoding);
}

}  // namespace weft::dat
