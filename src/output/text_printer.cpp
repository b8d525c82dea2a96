#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "output/field_list.h"
#include "output/formats.h"
#include "output/line_cache.h"
#include "output/times.h"
#include "timeline/placement.h"

namespace weft {
namespace {

// trace-cmd pads by bytes, where fmt would pad by columns.
std::string right_aligned(std::string_view text, std::size_t width) {
  return std::string(width - std::min(width, text.size()), ' ').append(text);
}

// What a part's lines begin with. A trace.dat that is given as such goes by its file's name, as
// in trace-cmd.
std::string source_name(const Timeline& timeline, const Part& part) {
  const Machine& machine = timeline.machine_of(part);
  const Input& input = timeline.input_of(part);
  if (machine.is_peer && (input.manifest || !machine.is_synchronised())) return machine.label();
  if (timeline.inputs.size() > 1) return input.name;
  return input.manifest && timeline.machines.size() > 1 ? part.host : "";
}

std::string instance_name(const Timeline& timeline, const Part& part, const std::string& instance) {
  const bool is_recordings_peer =
      timeline.machine_of(part).is_peer && timeline.input_of(part).manifest;
  return is_recordings_peer ? source_name(timeline, part) + "/" + instance : instance;
}

std::size_t prefix_width(const Timeline& timeline) {
  std::size_t width = 0;
  for (const Input& input : timeline.inputs) {
    if (timeline.inputs.size() > 1) width = std::max(width, input.name.size());
  }
  for (const Part& part : timeline.parts) {
    width = std::max(width, source_name(timeline, part).size());
    for (const std::string& name : part.trace->instances)
      width = std::max(width, instance_name(timeline, part, name).size());
  }
  return width;
}

// trace-cmd 3.1.6's layout.
class TextPrinter final : public Printer {
 public:
  TextPrinter(const Timeline& timeline, const PrintOptions& options)
      : timeline_(timeline), options_(options), prefix_width_(prefix_width(timeline)) {}

  void print_heading(Printed& out) override;
  void print(const Chunk& chunk, Printed& out) override;

 private:
  // How the lines of one thread in one stream begin.
  struct Head {
    Snippet text;
    std::size_t shared_prefix = 0;  // how much of it a loss's line takes away from the next
  };
  struct TypeStyle {
    Snippet name;
    const Part* part;
    bool shows_seconds;
    bool has_body;  // the format may have its own text
    const Field* span_id;
    const Field* flags;
    const Field* preempt_count;
    FieldList fields;
  };
  // What the lines before have left.
  struct Previous {
    std::optional<std::int64_t> time;
    const Stream* loss;
  };
  static constexpr std::size_t kStartRoom = 80;
  // Every thread may visit every CPU, so not all heads are kept.
  static constexpr std::size_t kMostHeads = 1 << 16;
  // For the flags, the time and the difference.
  static constexpr std::size_t kMiddleRoom = 4 * kNumberRoom + CalendarClock::kRoom;

  // A trace.dat that is given as such, so that every byte is trace-cmd's.
  bool is_trace_cmds(const Part& part) const {
    return part.trace->traits.tool == kFtraceTraits.tool && !timeline_.input_of(part).manifest;
  }
  std::string safe(std::string_view text, bool as_trace_cmd = true) const {
    return options_.terminal || !as_trace_cmd ? escaped(text) : std::string(text);
  }
  std::string prefix(std::string_view name) const;
  std::string prefix_of(const Stream& stream) const;
  TypeStyle style_of(const Event& event) const;
  Head head_of(const Thread& author, const Stream& stream) const;
  const Head& find_head(const Thread& author, const Stream& stream);
  std::string task_of(const Thread& thread, bool as_trace_cmd) const;

  void print_loss(const Event& event, const Thread& author, Printed& printed) const;
  void print_any(const Event& event, const Thread& author, bool is_late, Previous& previous,
                 Printed& printed);
  template <bool kNanoseconds>
  const Event* print_usual(const Event* event, const Event* end, const Thread* const* author,
                           TextBuffer& out);
  char* put_body(const Event& event, TypeStyle& type, char* at, TextBuffer& out);
  char* put_flags(char* at, const Event& event, const TypeStyle& type);
  char* put_time(char* at, std::int64_t ts, const TypeStyle& type);
  char* put_other_time(char* at, std::int64_t ts, const Part& part);
  char* put_difference(char* at, std::int64_t ts, std::optional<std::int64_t> previous) const;

  const Timeline& timeline_;
  const PrintOptions options_;
  const std::size_t prefix_width_;
  FlatMap<TypeStyle> types_;
  FlatMap<std::size_t> stream_numbers_;
  FlatMap<Head> heads_;
  LineCache<kStartRoom, TypeStyle> starts_;
  CalendarClock wall_{CalendarClock::Style::rfc3339};
  std::uint64_t second_ = 0;  // the time at which `seconds_` begins to hold
  Snippet seconds_{"     0."};
  std::string scratch_;
};

std::string TextPrinter::prefix(std::string_view name) const {
  if (prefix_width_ == 0) return "";
  if (name.empty()) return std::string(prefix_width_ + 2, ' ');
  return safe(right_aligned(name, prefix_width_)) + ": ";
}

void TextPrinter::print_heading(Printed& out) {
  for (const Input& input : timeline_.inputs) {
    for (const Part& part : timeline_.parts) {
      if (&timeline_.input_of(part) == &input) out.lines.append(part.trace->text_preamble);
    }
    if (timeline_.inputs.size() > 1) out.lines.append(prefix(input.name));
    out.lines.append(fmt::format("cpus={}\n", input.cpu_count));
    for (const Part& part : timeline_.parts) {
      if (&timeline_.input_of(part) == &input) out.lines.append(part.trace->latency_text);
    }
  }
  if (options_.terminal) make_safe_for_terminal(out.lines, 0);
}

std::string TextPrinter::prefix_of(const Stream& stream) const {
  const Part& part = timeline_.part_of(stream);
  return prefix(stream.instance.empty() ? source_name(timeline_, part)
                                        : instance_name(timeline_, part, stream.instance));
}

TextPrinter::TypeStyle TextPrinter::style_of(const Event& event) const {
  const EventType& type = *event.type;
  const Part& part = timeline_.part_of(event.stream());
  constexpr std::size_t kNameWidth = 20;
  const bool is_ftrace = part.trace->traits.prints_as_ftrace;
  const std::string label = safe(type.label, is_ftrace);
  std::string name = " " + (options_.colour ? in_own_colour(label) : label) + ": ";
  name.append(kNameWidth - std::min(kNameWidth, type.label.size()), ' ');
  const bool is_span = type.kind == Kind::begin || type.kind == Kind::end;
  const Field* span_id = type.find_field(Field::Role::span_id);
  if (is_span) name += name_of(type.kind);
  if (span_id != nullptr) name += " span_id=";
  return {Snippet(name),
          &part,
          part.in_nanoseconds && !options_.wall,
          is_ftrace,
          span_id,
          is_ftrace ? type.find_field("common_flags") : nullptr,
          is_ftrace ? type.find_field("common_preempt_count") : nullptr,
          FieldList(type, Notation::text, is_span ? " " : "")};
}

std::string TextPrinter::task_of(const Thread& thread, bool as_trace_cmd) const {
  const std::string_view comm = thread.comm.empty() ? "<...>" : std::string_view(thread.comm);
  const std::string name =
      options_.latency ? right_aligned(comm.substr(0, 8), 8) : right_aligned(comm, 16);
  const std::int32_t tid = thread.shown_tid();
  const std::string task = fmt::format("{}-{:<5}", safe(name, as_trace_cmd),
                                       tid == kNoThread && !as_trace_cmd ? 0 : tid);
  return options_.colour && tid > 0 ? in_own_colour(task) : task;
}

void TextPrinter::print_loss(const Event& event, const Thread& author, Printed& printed) const {
  const Part& part = timeline_.part_of(event.stream());
  const Loss& loss = event.loss();
  const std::int32_t cpu = event.stream().cpu;
  if (is_trace_cmds(part) && loss.reason == LossReason::full) {
    // The file has only their total, and trace-cmd has no line for it.
    printed.warnings +=
        fmt::format("weft: {}: CPU {} also dropped {} events while its buffer was full\n",
                    escaped(part.trace->path), cpu, loss.count.value_or(0));
    return;
  }
  if (is_trace_cmds(part) && loss.reason == LossReason::tracing_off) {
    printed.warnings += fmt::format(
        "weft: {}: CPU {} was not traced from {} to {}\n", escaped(part.trace->path), cpu,
        format_time(event.ts, part.in_nanoseconds), format_time(loss.until, part.in_nanoseconds));
    return;
  }
  TextBuffer& out = printed.lines;
  out.append(prefix_of(event.stream()));
  if (options_.colour) out.append("\x1b[1;31m");
  out.append(fmt::format("CPU:{} [{}EVENTS DROPPED]", cpu == kNoCpu ? "-" : std::to_string(cpu),
                         loss.count ? fmt::format("{} ", *loss.count) : ""));
  if (!is_trace_cmds(part) || loss.reason == LossReason::damaged) {
    out.append(fmt::format(" reason={}", name_of(loss.reason)));
    const bool in_nanoseconds = part.in_nanoseconds;
    if (loss.has_times) {
      out.append(fmt::format(" from={} to={}", format_time(event.ts, in_nanoseconds),
                             format_time(std::max(event.ts, loss.until), in_nanoseconds)));
    }
  }
  if (event.tid != kNoThread)
    out.append(fmt::format(" process={}-{}", escaped(author.comm), author.shown_tid()));
  if (options_.colour) out.append("\x1b[0m");
  out.append('\n');
}

char* TextPrinter::put_flags(char* at, const Event& event, const TypeStyle& type) {
  const auto read = [&](const Field* field) {
    return field != nullptr ? event.type->read(event, *field, scratch_).bits : 0;
  };
  const std::uint64_t flags = read(type.flags);
  if (options_.body == BodyStyle::raw) return put_hex(put_text(at, "-0x"), flags);
  const std::uint64_t preempt_count = read(type.preempt_count);
  constexpr std::string_view kCounts = ".123456789abcdef";
  at[0] = ".dXd"[flags & 3];
  at[1] = ".N"[flags >> 2 & 1];
  at[2] = ".hsH"[flags >> 3 & 3];
  at[3] = kCounts[preempt_count & 15];
  at[4] = kCounts[preempt_count >> 4 & 15];
  return at + 5;
}

char* TextPrinter::put_other_time(char* at, std::int64_t ts, const Part& part) {
  if (options_.wall && part.to_wall) {
    *at = ' ';
    return wall_.put(at + 1, part.wall_at(ts));
  }
  if (!part.in_nanoseconds) {
    constexpr std::ptrdiff_t kCountWidth = 12;
    char* end = put_signed(at, ts);
    if (end - at >= kCountWidth) return end;
    const std::ptrdiff_t padding = kCountWidth - (end - at);
    std::memset(at, ' ', kCountWidth);
    return put_signed(at + padding, ts);
  }
  const auto bits = static_cast<std::uint64_t>(ts);
  const std::uint64_t size = (ts < 0 ? 0 - bits : bits) + (options_.nanoseconds ? 0 : 500);
  const Snippet seconds(
      fmt::format(" {:>5}.", (ts < 0 ? "-" : "") + std::to_string(size / kSecond)));
  if (ts >= 0) {
    second_ = size / kSecond * kSecond;
    seconds_ = seconds;
  }
  return put_nine_digits(seconds.put(at), size % kSecond) - (options_.nanoseconds ? 0 : 3);
}

inline char* TextPrinter::put_time(char* at, std::int64_t ts, const TypeStyle& type) {
  const std::uint64_t fraction =
      static_cast<std::uint64_t>(ts) + (options_.nanoseconds ? 0 : 500) - second_;
  if (fraction >= kSecond || ts < 0 || !type.shows_seconds) [[unlikely]] {
    return put_other_time(at, ts, *type.part);
  }
  at = seconds_.put(at);
  return options_.nanoseconds ? put_nine_digits(at, fraction)
                              : put_digits(at, static_cast<std::uint32_t>(fraction) / 1000, 6);
}

char* TextPrinter::put_difference(char* at, std::int64_t ts,
                                  std::optional<std::int64_t> previous) const {
  constexpr std::size_t kWidth = 8;
  const auto shown = [&](std::int64_t time) {
    return options_.nanoseconds ? time : wrapping_sum(time, 500) / 1000;
  };
  *at++ = ' ';
  char* end = at;
  if (previous) {
    end = put_signed(put_text(at, "(+"), wrapping_difference(shown(ts), shown(*previous)));
    *end++ = ')';
  }
  std::memset(end, ' ', kWidth);
  return std::max(end, at + kWidth);
}

// As FieldList::write.
[[gnu::always_inline]] inline char* TextPrinter::put_body(const Event& event, TypeStyle& type,
                                                          char* at, TextBuffer& out) {
  if (type.has_body) {
    out.commit(at);
    const std::size_t begin = out.size();
    if (event.type->write_body(event, options_.body, out)) {
      if (out.size() != begin && out.view().back() == '\n') out.truncate(out.size() - 1);
      if (options_.terminal) make_safe_for_terminal(out, begin);
      return out.reserve(1);
    }
    at = out.reserve(kNumberRoom + type.fields.room());
  }
  if (type.span_id != nullptr)
    at = put_unsigned(at, event.type->read(event, *type.span_id, scratch_).bits);
  return type.fields.write(event, at, out);
}

TextPrinter::Head TextPrinter::head_of(const Thread& author, const Stream& stream) const {
  const Part& part = timeline_.part_of(stream);
  const std::string prefix = prefix_of(stream);
  std::string cpu = options_.latency ? "   -" : " [---]";
  if (stream.cpu != kNoCpu) {
    cpu = options_.latency ? fmt::format(" {:3}", stream.cpu) : fmt::format(" [{:03}]", stream.cpu);
  }
  return {Snippet(prefix + task_of(author, is_trace_cmds(part)) + cpu),
          is_trace_cmds(part) ? prefix.size() : 0};
}

inline const TextPrinter::Head& TextPrinter::find_head(const Thread& author, const Stream& stream) {
  const std::uint64_t number =
      stream_numbers_.get(&stream, [this] { return stream_numbers_.values().size(); });
  return heads_.get(number << 32 | author.index,
                    [this, &author, &stream] { return head_of(author, stream); });
}

[[gnu::noinline]] void TextPrinter::print_any(const Event& event, const Thread& author,
                                              bool is_late, Previous& previous, Printed& printed) {
  const Stream& stream = event.stream();
  if (event.type->kind == Kind::lost) {
    print_loss(event, author, printed);
    if (event.loss().reason != LossReason::tracing_off) previous.loss = &stream;
    return;
  }
  TextBuffer& out = printed.lines;
  TypeStyle& type = types_.get(event.type, [this, &event] { return style_of(event); });
  const Head& head = find_head(author, stream);
  char* const line =
      out.reserve(head.text.room() + kMiddleRoom + type.name.room() + type.fields.room());
  // trace-cmd prints one prefix for a loss and the event after it.
  const bool follows_loss = std::exchange(previous.loss, nullptr) == &stream;
  char* at = follows_loss ? put_text(line, head.text.view().substr(head.shared_prefix))
                          : head.text.put(line);
  if (options_.latency) at = put_flags(at, event, type);
  at = put_time(at, event.ts, type);
  const std::size_t fraction_at = at - line - (options_.nanoseconds ? 9 : 6);
  *at++ = ':';
  if (options_.differences)
    at = put_difference(at, event.ts, std::exchange(previous.time, event.ts));
  at = type.name.put(at);
  if (type.shows_seconds && event.ts >= 0 && !follows_loss && !options_.latency &&
      !options_.differences) {
    starts_.keep(event, &author, {line, at}, second_, fraction_at, type);
  }
  out.commit(put_body(event, type, at, out));
  if (is_late) out.append(kLateMark);
  out.append('\n');
}

// Stops at the first event whose line does not start as an earlier one did.
template <bool kNanoseconds>
[[gnu::noinline, gnu::flatten]] const Event* TextPrinter::print_usual(const Event* event,
                                                                      const Event* end,
                                                                      const Thread* const* author,
                                                                      TextBuffer& out) {
  for (; event != end; ++event, ++author) {
    const auto& start = starts_.place_for(*event, *author);
    const std::uint64_t fraction =
        static_cast<std::uint64_t>(event->ts) + (kNanoseconds ? 0 : 500) - start.second;
    if (!start.is_for(*event, *author) || fraction >= kSecond || event->ts < 0) break;
    TypeStyle& type = *start.style;
    char* const line = out.reserve(kStartRoom + kNumberRoom + type.fields.room());
    char* const digits = line + start.fraction_at;
    char* at = line + start.size;
    start.put(line);
    *(kNanoseconds ? put_nine_digits(digits, fraction)
                   : put_digits(digits, static_cast<std::uint32_t>(fraction) / 1000, 6)) = ':';
    at = put_body(*event, type, at, out);
    *at = '\n';
    out.commit(at + 1);
  }
  return event;
}

void TextPrinter::print(const Chunk& chunk, Printed& printed) {
  if (heads_.values().size() > kMostHeads) heads_.clear();
  Previous previous{chunk.previous_time, chunk.previous_loss};
  const bool has_usual = !chunk.late && !options_.latency && !options_.differences;
  const Event* const end = chunk.events.data() + chunk.events.size();
  const auto author_of = [&](const Event* it) { return &chunk.authors[it - chunk.events.data()]; };
  for (const Event* event = chunk.events.data(); event != end; ++event) {
    if (has_usual && previous.loss == nullptr) {
      event = options_.nanoseconds
                  ? print_usual<true>(event, end, author_of(event), printed.lines)
                  : print_usual<false>(event, end, author_of(event), printed.lines);
      if (event == end) break;
    }
    print_any(*event, **author_of(event), chunk.late, previous, printed);
  }
}

}  // namespace

std::unique_ptr<Printer> make_text_printer(const Timeline& timeline, const PrintOptions& options) {
  return std::make_unique<TextPrinter>(timeline, options);
}

}  // namespace weft
