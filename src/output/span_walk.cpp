#include "output/span_walk.h"

#include "timeline/picking.h"
#include "timeline/reader.h"
#include "timeline/spans.h"

namespace weft {
namespace {

class SlotPairer {
 public:
  SlotPairer(ThreadDirectory& directory, SpanSink& sink) : pairer_(directory), sink_(sink) {
    pairer_.list_abandoned_in(abandoned_);
  }

  void add(const Event& event, const Thread& author, bool selected) {
    const Kind kind = event.type->kind;
    const std::uint32_t slot = kind == Kind::begin && selected ? take_slot() : kNoSlot;
    completed_.clear();
    abandoned_.clear();
    pairer_.add({&event, 1}, true, completed_, slot);
    bool begins_in_a_gap = false;
    for (const std::uint32_t other : abandoned_) {
      if (other == kNoSlot) continue;
      begins_in_a_gap |= other == slot;
      if (other != slot) abandon(other, event.ts);
    }
    if (slot != kNoSlot) sink_.begin(slot, event, author);
    if (begins_in_a_gap) abandon(slot, event.ts);
    if (completed_.empty()) {
      if (kind == Kind::end && selected) sink_.end_without_begin(event, author);
    } else if (const Span& span = completed_.front(); span.tag != kNoSlot) {
      sink_.end(span.tag, event, span.duration);
      free_slots_.push_back(span.tag);
    }
  }

 private:
  static constexpr std::uint32_t kNoSlot = UINT32_MAX;

  std::uint32_t take_slot() {
    if (free_slots_.empty()) return slot_count_++;
    const std::uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }

  void abandon(std::uint32_t slot, std::int64_t ts) {
    sink_.abandon(slot, ts);
    free_slots_.push_back(slot);
  }

  SpanPairer pairer_;
  SpanSink& sink_;
  std::vector<Span> completed_;
  std::vector<std::uint32_t> abandoned_;
  std::vector<std::uint32_t> free_slots_;
  std::uint32_t slot_count_ = 0;
};

}  // namespace

Exported walk_spans(const Timeline& timeline, const Selection& selection, Progress& progress,
                    SpanSink& sink) {
  const bool selects_here =
      picks_events(selection) && (has_spans(timeline) || sink.needs_skipped());
  const Selection times{.from = selection.from, .to = selection.to};
  Reader reader(timeline, selects_here ? times : selection, Authors::learned, progress);
  Sieve sieve(timeline, selection);
  SlotPairer pairer(reader.directory(), sink);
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
      if (kind != Kind::instant && kind != Kind::counter) pairer.add(event, author, selected);
    }
  }
  return exported;
}

}  // namespace weft
