#include <fmt/core.h>

#include "base/escape.h"
#include "output/field_list.h"
#include "output/formats.h"
#include "output/times.h"
#include "timeline/placement.h"

namespace weft {
namespace {

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// The usual start of a line, and where its two fractions are.
constexpr std::string_view kUsualStart = "[00:00:00.000000000] (+0.000000000) ";
constexpr std::size_t kTimeFractionAt = kUsualStart.find('.') + 1;
constexpr std::size_t kDeltaFractionAt = kUsualStart.rfind('.') + 1;

// What babeltrace2 2.0 prints by default.
class BabeltracePrinter final : public Printer {
 public:
  BabeltracePrinter(const Timeline& timeline, const PrintOptions& options)
      : timeline_(timeline),
        options_(options),
        clock_(options.wall ? CalendarClock::Style::rfc3339 : CalendarClock::Style::time_of_day) {}

  void print(const Chunk& chunk, Printed& out) override;

 private:
  struct StreamStyle {
    const Part* part;
    bool has_times;
    bool is_synchronised;
  };

  StreamStyle style_of(const Stream& stream) const {
    const Part& part = timeline_.part_of(stream);
    return {&part, part.trace->clock.has_times, timeline_.machine_of(part).is_synchronised()};
  }
  std::string warning_of(const Event& event, const StreamStyle& stream);
  void print_time(std::int64_t time, std::optional<std::int64_t> delta, TextBuffer& out);
  void print_generic(const Event& event, const Thread* author, const Part& part, TextBuffer& out);

  void print_any(const Chunk& chunk, const Event& event, std::optional<std::int64_t> previous,
                 Printed& printed);
  const Event* print_usual(const Event* event, const Event* end, TextBuffer& out) const;

  // How the last line began, for the lines of its trace within the same second.
  struct Usual {
    static constexpr std::size_t kRoom = 48;

    const Trace* trace = nullptr;  // null if the next line needs all the rules
    std::uint64_t second = 0;      // as the events have it
    char text[kRoom] = {};
  };

  const Timeline& timeline_;
  const PrintOptions options_;
  FlatMap<StreamStyle> streams_;
  FlatMap<FieldList> fields_;
  CalendarClock clock_;
  Usual usual_;
};

std::string BabeltracePrinter::warning_of(const Event& event, const StreamStyle& stream) {
  const Loss& loss = event.loss();
  std::string what = "may have discarded events";
  if (loss.packets != 0) {
    what = "discarded " + counted(loss.packets, "packet");
  } else if (loss.count) {
    what = "discarded " + counted(*loss.count, "event");
  }
  std::string when = "(unknown time range)";
  if (loss.has_times && stream.has_times) {
    when = fmt::format("between [{}] and [{}]", clock_.text(stream.part->wall_at(event.ts)),
                       clock_.text(stream.part->wall_at(loss.until)));
  }
  std::string place = event.stream().babeltrace_place;
  if (place.empty()) {
    place = fmt::format("in trace \"{}\" on CPU {}", stream.part->trace->path, event.stream().cpu);
  }
  return fmt::format("WARNING: Tracer {} {} {}.\n", what, when, escaped(place));
}

inline void BabeltracePrinter::print_time(std::int64_t time, std::optional<std::int64_t> delta,
                                          TextBuffer& out) {
  char* at = out.reserve(CalendarClock::kRoom + 3 * kNumberRoom);
  if (options_.colour) at = put_text(at, "\x1b[33m");
  *at++ = '[';
  at = clock_.put(at, time);
  if (!delta) {
    at = put_text(at, "] (+?.????????\?) ");
  } else if (*delta >= 0 && *delta < kSecond) [[likely]] {
    at = put_text(put_nine_digits(put_text(at, "] (+0."), *delta), ") ");
  } else {
    at = put_text(at, *delta < 0 ? "] (" : "] (+");
    at = put_text(put_text(at, format_time(*delta, true)), ") ");
  }
  if (options_.colour) at = put_text(at, "\x1b[0m");
  out.commit(at);
}

// For events that babeltrace2 cannot read, as it would print an LTTng kernel trace's.
void BabeltracePrinter::print_generic(const Event& event, const Thread* author, const Part& part,
                                      TextBuffer& out) {
  if (!part.host.empty()) {
    append_escaped(out, part.host);
    out.append(' ');
  }
  append_escaped(out, event.type->name);
  out.append(": { cpu_id = ");
  out.append_signed(event.stream().cpu);
  if (author != nullptr) {
    out.append(" }, { tid = ");
    out.append_signed(author->shown_tid());
    out.append(", procname = ");
    append_json_string(out, author->comm);
  }
  out.append(" }, {");
  fields_.get(event.type, [&] { return FieldList(*event.type, Notation::babeltrace, " "); })
      .write(event, out);
  out.append(" }");
}

void BabeltracePrinter::print_any(const Chunk& chunk, const Event& event,
                                  std::optional<std::int64_t> previous, Printed& printed) {
  TextBuffer& out = printed.lines;
  const StreamStyle& stream =
      streams_.get(&event.stream(), [&] { return style_of(event.stream()); });
  usual_.trace = nullptr;
  if (event.type->kind == Kind::lost) {
    printed.warnings += warning_of(event, stream);
    return;
  }
  const std::size_t line = out.size();
  const std::int64_t wall = stream.part->wall_at(event.ts);
  if (stream.has_times) {
    print_time(wall,
               previous ? std::optional(wrapping_difference(event.ts, *previous)) : std::nullopt,
               out);
  }
  const std::size_t begin = out.size();
  if (!event.type->write_babeltrace(event, out)) {
    const std::size_t index = &event - chunk.events.data();
    print_generic(event, chunk.authors.empty() ? nullptr : chunk.authors[index], *stream.part, out);
  } else if (stream.has_times && stream.is_synchronised && stream.part->wall_steps.empty() &&
             wall >= 0 && !options_.wall && !options_.colour && !options_.terminal && !chunk.late) {
    usual_.trace = event.stream().trace;
    usual_.second = static_cast<std::uint64_t>(event.ts) - wall % kSecond;
    put_text(usual_.text, kUsualStart);
    put_text(usual_.text, out.view().substr(line, kTimeFractionAt));
  }
  if (options_.terminal) make_safe_for_terminal(out, begin);
  if (!stream.is_synchronised) out.append(" (not synchronised)");
  if (chunk.late) out.append(kLateMark);
  out.append('\n');
}

// Goes on after a line that set `usual_`, and stops at the first event that needs more.
[[gnu::flatten]] const Event* BabeltracePrinter::print_usual(const Event* event, const Event* end,
                                                             TextBuffer& out) const {
  for (; event != end; ++event) {
    const std::uint64_t fraction = static_cast<std::uint64_t>(event->ts) - usual_.second;
    const std::uint64_t delta = wrapping_difference(event->ts, event[-1].ts);
    if (fraction >= kSecond || delta >= kSecond || event->stream().trace != usual_.trace) break;
    char* const line = out.reserve(Usual::kRoom + kNumberRoom);
    std::memcpy(line, usual_.text, Usual::kRoom);
    *put_nine_digits(line + kTimeFractionAt, fraction) = ']';
    *put_nine_digits(line + kDeltaFractionAt, delta) = ')';
    out.commit(line + kUsualStart.size());
    // That of a loss writes nothing.
    if (!event->type->write_babeltrace(*event, out)) [[unlikely]] {
      out.truncate(out.size() - kUsualStart.size());
      break;
    }
    out.append('\n');
  }
  return event;
}

void BabeltracePrinter::print(const Chunk& chunk, Printed& printed) {
  std::optional<std::int64_t> previous = chunk.previous_time;
  const Event* const end = chunk.events.data() + chunk.events.size();
  for (const Event* event = chunk.events.data(); event != end;) {
    print_any(chunk, *event++, previous, printed);
    if (usual_.trace != nullptr) event = print_usual(event, end, printed.lines);
    if (event[-1].type->kind != Kind::lost) previous = event[-1].ts;
  }
}

}  // namespace

std::unique_ptr<Printer> make_babeltrace_printer(const Timeline& timeline,
                                                 const PrintOptions& options) {
  return std::make_unique<BabeltracePrinter>(timeline, options);
}

}  // namespace weft
