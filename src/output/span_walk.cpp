#include "output/span_walk.h"

#include "model/spans.h"
#include "timeline/picking.h"
#include "timeline/reader.h"

namespace weft {
namespace {

class SelectedSpans final : public SpanListener {
 public:
  SelectedSpans(const Timeline& timeline, ThreadDirectory& directory, SpanSink& sink)
      : tracker(timeline, directory, *this), sink_(sink) {}

  SpanTracker tracker;

  void begin(Span& span, const Event& event) override {
    if (!span.is_wanted) return;
    sink_.begin(span.slot, event, *span.author);
    if (span.parent == kNoSlot) return;
    const Span& parent = tracker[span.parent];
    sink_.set_parent(span.slot, tracker.names()[parent.name], parent.begin);
  }

  void end(const Span& span, const Event& event) override {
    if (!span.is_wanted) return;
    if (span.extent == Span::Extent::end_only) return sink_.end_without_begin(event, *span.author);
    if (span.extent != Span::Extent::whole) return sink_.abandon(span.slot, event.ts);
    sink_.end(span.slot, event, span.duration_until(event.ts));
  }

 private:
  SpanSink& sink_;
};

}  // namespace

Exported walk_spans(const Timeline& timeline, const Selection& selection, Progress& progress,
                    SpanSink& sink) {
  const bool selects_here =
      picks_events(selection) && (has_spans(timeline) || sink.needs_skipped());
  const Selection times{.from = selection.from, .to = selection.to};
  Reader reader(timeline, selects_here ? times : selection, Authors::learned, progress);
  Sieve sieve(timeline, selection);
  SelectedSpans spans(timeline, reader.directory(), sink);
  Exported exported;
  for (Chunk chunk; reader.read(chunk);) {
    for (std::size_t i = 0; i < chunk.events.size(); ++i) {
      const Event& event = chunk.events[i];
      const Thread& author = *chunk.authors[i];
      const bool selected =
          !selects_here || (is_on(selection.cpus, event) && sieve.passes(event, &author));
      if (selected) {
        sink.add(event, author);
        exported.count(event);
      } else if (is_on(selection.cpus, event)) {
        sink.skip(event);
      }
      const Kind kind = event.type->kind;
      if (kind != Kind::instant && kind != Kind::counter) spans.tracker.add(event, selected);
    }
  }
  if (!progress.cancelled) sink.after_last();
  return exported;
}

}  // namespace weft
