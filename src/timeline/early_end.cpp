#include "timeline/early_end.h"

#include <optional>
#include <utility>

#include "event/final_loss.h"

namespace weft {
namespace {

// The recorder closes a stream that was cut short with such a loss, which cannot say that it lasts.
bool is_closing_loss(const Event& event) {
  return event.type->kind == Kind::lost && !event.loss().count &&
         (event.loss().reason == LossReason::damaged ||
          event.loss().reason == LossReason::overwritten);
}

struct LastEvent {
  std::int64_t ts;
  const Stream* stream;
  bool is_closing;
};

// Unset if the stream is empty, or holds only the stops of tracing.
std::optional<LastEvent> last_event_of(std::unique_ptr<Source> source) {
  constexpr std::size_t kBatchSize = 1024;
  std::optional<LastEvent> last;
  source->seek(INT64_MAX);
  for (Batch batch; source->read(batch, kBatchSize);) {
    const Event& event = batch.events.back();
    if (event.type->kind != Kind::lost || event.loss().reason != LossReason::tracing_off)
      last = {event.ts, &event.stream(), is_closing_loss(event)};
  }
  return last;
}

// Ends with final damage, which takes the place of the stream's closing loss if it has one.
class CutShort final : public Source {
 public:
  CutShort(std::unique_ptr<Source> source, const LastEvent& last)
      : source_(std::move(source)),
        last_(last),
        loss_{{last.stream}, std::nullopt, LossReason::damaged, last.ts} {}

  bool read(Batch& batch, std::size_t limit) override {
    while (source_->read(batch, limit)) {
      const Event& event = batch.events.back();
      if (last_.is_closing && event.ts == last_.ts && is_closing_loss(event)) {
        loss_.until = event.loss().until;
        batch.events.pop_back();
      }
      if (!batch.events.empty()) return true;
    }
    if (std::exchange(has_ended_, true)) return false;
    auto loss = std::make_shared<const Loss>(loss_);
    batch.events.assign(1, make_loss_event(last_.ts, *loss));
    mark_as_final(batch.events[0]);
    batch.storage = std::move(loss);
    return true;
  }

  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return source_->bytes_done(); }

 private:
  const std::unique_ptr<Source> source_;
  const LastEvent last_;
  Loss loss_;
  bool has_ended_ = false;
};

}  // namespace

std::vector<std::unique_ptr<Source>> open_part_sources(const Part& part) {
  std::vector<std::unique_ptr<Source>> sources = part.trace->open_sources(part.time);
  if (!part.ends_early) return sources;
  std::vector<std::unique_ptr<Source>> scouts = part.trace->open_sources(part.time);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::optional<LastEvent> last = last_event_of(std::move(scouts[i]));
    if (!last) continue;
    if (last->stream->domain == Domain::kernel || (last->is_closing && last->stream->cpu == kNoCpu))
      sources[i] = std::make_unique<CutShort>(std::move(sources[i]), *last);
  }
  return sources;
}

}  // namespace weft
