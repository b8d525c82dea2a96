#include "view/survey.h"

#include "event/crossed_end.h"
#include "model/gaps.h"
#include "output/printer.h"
#include "timeline/picking.h"

namespace weft::view {
namespace {

// What the streams of a Feed share to tell which events matter.
struct Focus {
  std::vector<std::uint64_t> writers;  // sorted
  FlatMap<bool> is_own;                // by type
  FlatMap<bool> is_among;              // by writer
};

// Dropping an event before the merge costs a tenth of arranging it.
class FocusedSource final : public Source {
 public:
  FocusedSource(std::unique_ptr<Source> source, std::shared_ptr<Focus> focus)
      : source_(std::move(source)), focus_(std::move(focus)) {}

  bool read(Batch& batch, std::size_t limit) override {
    if (!source_->read(batch, limit)) return false;
    const Stream& stream = batch.events.front().stream();
    if (stream.domain == Domain::kernel) return true;
    // The last one stays, so that a batch is never empty and shows how far the stream has come.
    const auto last = batch.events.end() - 1;
    const std::uint32_t part = stream.trace->index;
    batch.events.erase(std::remove_if(batch.events.begin(), last,
                                      [&](const Event& event) { return is_beside(event, part); }),
                       last);
    return true;
  }
  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return source_->bytes_done(); }

 private:
  bool is_beside(const Event& event, std::uint32_t part) {
    const std::uint64_t writer = writer_of(part, event.tid);
    const bool is_among = focus_->is_among.get(writer, [&] {
      return event.tid == kNoThread ||
             std::binary_search(focus_->writers.begin(), focus_->writers.end(), writer);
    });
    return !is_among && focus_->is_own.get(event.type, [&] {
      const Kind kind = event.type->kind;
      return kind != Kind::counter && kind != Kind::lost &&
             event.type->find_field(Field::Role::span_id) == nullptr &&
             began_field(*event.type) == nullptr;
    });
  }

  std::unique_ptr<Source> source_;
  std::shared_ptr<Focus> focus_;
};

}  // namespace

Survey::Survey(const Timeline& of, const Selection& selected, const Limits& within)
    : timeline(of),
      selection(selected),
      limits(within),
      origin(std::max(of.first_time().value_or(0), selected.from)),
      directory(of),
      layout(of.machines.size()),
      summary(within.tile_bytes),
      spans(origin) {}

std::int64_t Survey::ts_of(Time time) const {
  std::int64_t ts = 0;
  return time >= kLatest || __builtin_add_overflow(origin, time, &ts) ? INT64_MAX : ts;
}

Selection Survey::selection_of(std::size_t first, std::size_t last) const {
  Selection narrowed = selection;
  if (first != 0) narrowed.from = ts_of(summary.segments()[first].begin);
  narrowed.to = std::min(selection.to, ts_of(summary.segments()[last - 1].end - 1));
  return narrowed;
}

Feed::Feed(const Timeline& timeline, const Selection& selection, Use use, Progress& progress,
           std::optional<std::vector<std::uint64_t>> writers)
    : selection_(selection),
      authors_(authors_for(timeline, {.format = OutputFormat::json})),
      names_all_(use == Use::printing || picks_events(selection)),
      reader_(timeline, times_, names_all_ ? authors_ : Authors::none, progress) {
  if (picks_events(selection)) sieve_.emplace(timeline, selection_);
  // The reader's own sources were opened with no times, so that they need not seek.
  times_.from = selection.from;
  times_.to = selection.to;
  std::vector<std::unique_ptr<Source>> sources = open_for_tracking(timeline);
  if (writers) {
    const auto focus = std::make_shared<Focus>();
    focus->writers = std::move(*writers);
    std::sort(focus->writers.begin(), focus->writers.end());
    for (std::unique_ptr<Source>& source : sources) {
      source = std::make_unique<FocusedSource>(std::move(source), focus);
    }
  }
  reader_.resume(std::move(sources));
}

[[gnu::flatten]] void Feed::name_authors(Fed& chunk) {
  ThreadDirectory& directory = reader_.directory();
  chunk.authors.resize(chunk.events.size());
  const Thread** author = chunk.authors.data();
  for (const Event& event : chunk.events) {
    const bool is_kernels = event.stream().domain == Domain::kernel;
    *author++ = is_kernels && event.tid <= 0 ? &nobody_ : &directory.author_of(event);
    if (is_kernels && authors_ == Authors::learned) directory.learn_from(event);
  }
}

bool Feed::read(Fed& chunk) {
  if (!reader_.read(chunk)) return false;
  if (!names_all_) name_authors(chunk);
  if (!sieve_) return true;
  chunk.wanted.clear();
  for (const Event& event : chunk.events) {
    chunk.wanted.push_back(is_on(selection_.cpus, event) &&
                           sieve_->passes(event, chunk.authors[chunk.wanted.size()]));
  }
  return true;
}

}  // namespace weft::view
