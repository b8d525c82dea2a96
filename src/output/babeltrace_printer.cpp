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

  const Timeline& timeline_;
  const PrintOptions options_;
  FlatMap<StreamStyle> streams_;
  FlatMap<FieldList> fields_;
  CalendarClock clock_;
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

void BabeltracePrinter::print(const Chunk& chunk, Printed& printed) {
  TextBuffer& out = printed.lines;
  std::optional<std::int64_t> previous = chunk.previous_time;
  for (const Event& event : chunk.events) {
    const StreamStyle& stream =
        streams_.get(&event.stream(), [&] { return style_of(event.stream()); });
    if (event.type->kind == Kind::lost) [[unlikely]] {
      printed.warnings += warning_of(event, stream);
      continue;
    }
    if (stream.has_times) {
      print_time(stream.part->wall_at(event.ts),
                 previous ? std::optional(wrapping_difference(event.ts, *previous)) : std::nullopt,
                 out);
    }
    previous = event.ts;
    const std::size_t begin = out.size();
    if (!event.type->write_babeltrace(event, out)) {
      const std::size_t index = &event - chunk.events.data();
      print_generic(event, chunk.authors.empty() ? nullptr : chunk.authors[index], *stream.part,
                    out);
    }
    if (options_.terminal) make_safe_for_terminal(out, begin);
    if (!stream.is_synchronised) out.append(" (not synchronised)");
    if (chunk.late) out.append(kLateMark);
    out.append('\n');
  }
}

}  // namespace

std::unique_ptr<Printer> make_babeltrace_printer(const Timeline& timeline,
                                                 const PrintOptions& options) {
  return std::make_unique<BabeltracePrinter>(timeline, options);
}

}  // namespace weft
