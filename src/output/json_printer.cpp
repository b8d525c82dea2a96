#include <fmt/core.h>

#include "base/escape.h"
#include "output/field_list.h"
#include "output/formats.h"
#include "output/line_cache.h"
#include "output/times.h"
#include "timeline/placement.h"

namespace weft {
namespace {

// Works out the digits of the whole seconds only once for each second.
class NanosecondWriter {
 public:
  char* put(char* at, std::int64_t ns) {
    if (ns < kSecond) return put_signed(at, ns);
    if (static_cast<std::uint64_t>(ns - second_) >= kSecond) [[unlikely]] {
      second_ = ns / kSecond * kSecond;
      length_ = put_signed(seconds_, ns / kSecond) - seconds_;
    }
    std::memcpy(at, seconds_, 16);
    return put_nine_digits(at + length_, ns - second_);
  }

 private:
  std::int64_t second_ = 0;
  char seconds_[kNumberRoom] = {};
  std::ptrdiff_t length_ = 0;
};

class JsonPrinter final : public Printer {
 public:
  JsonPrinter(const Timeline& timeline, const PrintOptions& options)
      : timeline_(timeline), wants_wall_(options.wall) {}

  void print(const Chunk& chunk, Printed& out) override;

 private:
  struct StreamStyle {
    Snippet keys;
    bool has_times;
    const Part* wall;     // null if no wall time is shown
    const Machine* peer;  // null for the recorder's own streams
  };
  struct TypeStyle {
    Snippet keys;
    const Field* span_id;
    FieldList fields;
  };

  static constexpr std::size_t kStartRoom = 176;

  StreamStyle style_of(const Stream& stream) const;
  static TypeStyle style_of(const EventType& type);
  static std::string keys_of(const Thread& thread);
  char* put_times(char* at, const Event& event, const StreamStyle& stream);
  char* put_fields(const Event& event, TypeStyle& type, char* at, TextBuffer& out);
  void print_any(const Event& event, const Thread* author, bool is_late, TextBuffer& out);

  const Timeline& timeline_;
  const bool wants_wall_;
  FlatMap<StreamStyle> streams_;
  FlatMap<TypeStyle> types_;
  FlatMap<Snippet> threads_;
  LineCache<kStartRoom, TypeStyle> starts_;
  NanosecondWriter ts_;
  CalendarClock wall_{CalendarClock::Style::rfc3339};
  std::string scratch_;
};

JsonPrinter::StreamStyle JsonPrinter::style_of(const Stream& stream) const {
  const Part& part = timeline_.part_of(stream);
  std::string keys;
  if (!part.host.empty()) keys = fmt::format(R"("host":{},)", json_string(part.host));
  keys += fmt::format(R"("source":"{}")", name_of(stream.domain));
  if (stream.cpu != kNoCpu) keys += fmt::format(R"(,"cpu":{})", stream.cpu);
  const Machine& machine = timeline_.machine_of(part);
  if (!machine.is_synchronised()) keys += R"(,"unsynchronised":true)";
  return {Snippet(keys), part.trace->clock.has_times, wants_wall_ && part.to_wall ? &part : nullptr,
          machine.is_peer ? &machine : nullptr};
}

JsonPrinter::TypeStyle JsonPrinter::style_of(const EventType& type) {
  const Field* span_id = type.find_field(Field::Role::span_id);
  return {
      Snippet(fmt::format(R"("kind":"{}","name":{},{})", name_of(type.kind), json_string(type.name),
                          span_id != nullptr ? R"("span_id":)" : R"("fields":{)")),
      span_id, FieldList(type, Notation::json)};
}

std::string JsonPrinter::keys_of(const Thread& thread) {
  std::string keys = ",";
  const auto add = [&](std::string_view key, std::int32_t id) {
    if (id != kNoThread) keys += fmt::format(R"("{}":{},)", key, id);
  };
  add("pid", thread.pid);
  add("tid", thread.tid);
  add("vpid", thread.vpid);
  add("vtid", thread.vtid);
  if (!thread.comm.empty()) keys += fmt::format(R"("comm":{},)", json_string(thread.comm));
  return keys;
}

inline char* JsonPrinter::put_times(char* at, const Event& event, const StreamStyle& stream) {
  const std::int64_t ts = event.ts;
  at = ts_.put(put_text(at, R"("ts":)"), ts);
  if (stream.peer != nullptr) {
    if (const auto error = stream.peer->error_ns(ts, event.stream().cpu))
      at = put_signed(put_text(at, R"(,"error_ns":)"), *error);
  }
  if (stream.wall != nullptr) {
    at = wall_.put(put_text(at, R"(,"wall":")"), stream.wall->wall_at(ts));
    *at++ = '"';
  }
  *at = ',';
  return at + 1;
}

// As FieldList::write, with two more numbers' room.
[[gnu::always_inline]] inline char* JsonPrinter::put_fields(const Event& event, TypeStyle& type,
                                                            char* at, TextBuffer& out) {
  if (type.span_id != nullptr) {
    at = put_unsigned(at, event.type->read(event, *type.span_id, scratch_).bits);
    at = put_text(at, R"(,"fields":{)");
  }
  return type.fields.write(event, at, out);
}

[[gnu::noinline]] void JsonPrinter::print_any(const Event& event, const Thread* author,
                                              bool is_late, TextBuffer& out) {
  constexpr std::size_t kNumbersRoom = 6 * kNumberRoom + CalendarClock::kRoom;
  const StreamStyle& stream =
      streams_.get(&event.stream(), [&] { return style_of(event.stream()); });
  TypeStyle& type = types_.get(event.type, [&] { return style_of(*event.type); });
  const Snippet& thread = threads_.get(author, [author] { return Snippet(keys_of(*author)); });
  char* const line = out.reserve(kNumbersRoom + stream.keys.room() + thread.room() +
                                 type.keys.room() + type.fields.room());
  *line = '{';
  char* const keys = stream.has_times ? put_times(line + 1, event, stream) : line + 1;
  char* const at = type.keys.put(thread.put(stream.keys.put(keys)));
  if (stream.has_times && stream.peer == nullptr && stream.wall == nullptr && event.ts >= kSecond) {
    constexpr std::size_t kFractionAndComma = 10;
    starts_.keep(event, author, {line, at}, event.ts / kSecond * kSecond,
                 keys - line - kFractionAndComma, type);
  }
  out.commit(put_fields(event, type, at, out));
  out.append(is_late ? "},\"late\":true}\n" : "}}\n");
}

[[gnu::flatten]] void JsonPrinter::print(const Chunk& chunk, Printed& printed) {
  TextBuffer& out = printed.lines;
  const Thread* const* authors = chunk.authors.data();
  const bool is_late = chunk.late;
  for (const Event& event : chunk.events) {
    const Thread* author = *authors++;
    const auto& start = starts_.place_for(event, author);
    const std::uint64_t fraction = static_cast<std::uint64_t>(event.ts) - start.second;
    if (!start.is_for(event, author) || fraction >= kSecond || event.ts < 0 || is_late)
        [[unlikely]] {
      print_any(event, author, is_late, out);
      continue;
    }
    TypeStyle& type = *start.style;
    char* const line = out.reserve(kStartRoom + 2 * kNumberRoom + type.fields.room());
    char* const digits = line + start.fraction_at;
    char* const at = line + start.size;
    start.put(line);
    *put_nine_digits(digits, fraction) = ',';
    out.commit(put_text(put_fields(event, type, at, out), "}}\n"));
  }
}

}  // namespace

std::unique_ptr<Printer> make_json_printer(const Timeline& timeline, const PrintOptions& options) {
  return std::make_unique<JsonPrinter>(timeline, options);
}

}  // namespace weft
