#include "analysis/why/window.h"

#include <algorithm>

#include "output/field_list.h"
#include "timeline/gaps.h"
#include "timeline/kernel_actions.h"

namespace weft::why {
namespace {

class WindowSource final : public Source {
 public:
  WindowSource(std::unique_ptr<Source> source, std::int64_t from, const Progress& progress)
      : source_(std::move(source)), from_(from), previous_(from), progress_(progress) {
    if (from != INT64_MIN) source_->seek(from);
  }

  bool read(Batch& batch, std::size_t limit) override {
    while (!progress_.cancelled && source_->read(batch, limit)) {
      keep_window(batch.events);
      if (!batch.events.empty()) return true;
    }
    return false;
  }

  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return source_->bytes_done(); }

 private:
  void keep_window(std::vector<Event>& events) {
    if (events.front().ts < from_) {
      std::erase_if(events, [&](const Event& event) {
        return event.ts < from_ && (event.type != loss_ || end_of_gap(event) < from_);
      });
    }
    for (Event& event : events) {
      if (event.type == loss_) [[unlikely]] {
        event.ts = gap_begins_at_its_time(event) ? std::max(event.ts, from_) : previous_;
      }
      previous_ = event.ts;
    }
  }

  const EventType* const loss_ = &loss_type();
  const std::unique_ptr<Source> source_;
  const std::int64_t from_;
  std::int64_t previous_;
  const Progress& progress_;
};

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

std::string fields_of(const Event& event, Notation notation) {
  TextBuffer text;
  FieldList(*event.type, notation).write(event, text);
  return std::string(text.view());
}

std::optional<std::uint64_t> id_of(const Event& event) {
  const Field* field = event.type->find_field(Field::Role::span_id);
  if (field == nullptr) return std::nullopt;
  std::string scratch;
  return event.type->read(event, *field, scratch).bits;
}

}  // namespace

bool has_spans(const Part& part) {
  const std::vector<const EventType*>& types = part.trace->types();
  return std::any_of(types.begin(), types.end(),
                     [](const EventType* type) { return type->kind == Kind::begin; });
}

bool has_switches(const Part& part) {
  const std::vector<const EventType*>& types = part.trace->types();
  return std::any_of(types.begin(), types.end(), [](const EventType* type) {
    return type->name.ends_with("sched_switch") &&
           KernelDecoder::what_of(*type) == KernelAction::What::task_switch;
  });
}

Merge open_window(std::span<const Part* const> parts, std::int64_t from, const Progress& progress) {
  std::vector<std::unique_ptr<Source>> sources;
  for (const Part* part : parts) {
    for (std::unique_ptr<Source>& source : part->trace->open_sources(part->time)) {
      sources.push_back(std::make_unique<WindowSource>(std::move(source), from, progress));
    }
  }
  return Merge(std::move(sources));
}

std::optional<SpanEvents> read_span(const Timeline& timeline, const Subject& span,
                                    ThreadDirectory& directory, const Progress& progress) {
  const Part& part = timeline.parts.at(span.part);
  std::optional<SpanEvents> found;
  std::optional<std::uint64_t> id;
  const auto take_begin = [&](const Event& event) {
    if (event.tid != span.tid || event.type->name != span.name) return false;
    const Thread* author = &directory.author_of(event);
    id = id_of(event);
    found = {author, author, id.has_value(), fields_of(event, Notation::text),
             fields_of(event, Notation::json)};
    return true;
  };
  find_event(part, span.begin, Kind::begin, Reach::near, progress, take_begin);
  if (!found) find_event(part, span.begin, Kind::begin, Reach::whole_part, progress, take_begin);
  if (!found || !id) return found;
  find_event(part, span.end, Kind::end, Reach::near, progress, [&](const Event& event) {
    if (event.type->name != span.name || id_of(event) != id) return false;
    const Thread* author = &directory.author_of(event);
    if (author->process != found->beginner->process) return false;
    found->ender = author;
    return true;
  });
  return found;
}

}  // namespace weft::why
