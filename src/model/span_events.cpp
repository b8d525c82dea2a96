#include "model/span_events.h"

#include <array>

#include "model/gaps.h"

namespace weft {
namespace {

// Where time runs backwards, an event can lie far from the others of its time.
enum class Reach : std::uint8_t { near, whole_part };

// Offers `take` the events of one time and kind until it returns true.
template <class Take>
void find_event(const Part& part, std::int64_t ts, Kind kind, Reach reach, const Progress& progress,
                Take take) {
  constexpr std::size_t kFewEvents = 16;
  const std::array parts = {&part};
  Merge merge = open_window(parts, reach == Reach::near ? ts : INT64_MIN, progress);
  for (MergedEvents merged; merge.read(merged, kFewEvents);) {
    for (const Event& event : merged.events) {
      if (event.ts > ts && reach == Reach::near) return;
      if (event.ts == ts && event.type->kind == kind && take(event)) return;
    }
  }
}

std::optional<std::uint64_t> id_of(const Event& event) {
  const Field* field = event.type->find_field(Field::Role::span_id);
  if (field == nullptr) return std::nullopt;
  std::string scratch;
  return event.type->read(event, *field, scratch).bits;
}

}  // namespace

std::optional<SpanEvents> read_span(const Timeline& timeline, const SpanPlace& span,
                                    ThreadDirectory& directory, const Progress& progress) {
  const Part& part = timeline.parts.at(span.part);
  std::optional<SpanEvents> found;
  std::optional<std::uint64_t> id;
  const auto take_begin = [&](const Event& event) {
    if (event.tid != span.tid || event.type->name != span.name) return false;
    const Thread* author = &directory.author_of(event);
    id = id_of(event);
    found = {author, author, id.has_value(), std::make_shared<const KeptFields>(event)};
    return true;
  };
  find_event(part, span.begin, Kind::begin, Reach::near, progress, take_begin);
  if (!found) find_event(part, span.begin, Kind::begin, Reach::whole_part, progress, take_begin);
  if (!found || !id || span.is_open) return found;
  find_event(part, span.end, Kind::end, Reach::near, progress, [&](const Event& event) {
    if (event.type->name != span.name || id_of(event) != id) return false;
    const Thread* author = &directory.author_of(event);
    if (author->process != found->beginner->process) return false;
    found->ender = author;
    return true;
  });
  return found;
}

}  // namespace weft
