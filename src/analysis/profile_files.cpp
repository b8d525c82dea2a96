#include <algorithm>
#include <forward_list>

#include "analysis/profiler.h"
#include "base/error.h"
#include "base/workers.h"
#include "timeline/reader.h"

namespace weft {
namespace {

// A trace.dat gives a loss the time of the event after it. By then the other CPUs' events would
// have been paired across the gap, so this moves the loss back to the event before it.
class EarlyLosses final : public Source {
 public:
  explicit EarlyLosses(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  bool read(Batch& batch, std::size_t limit) override {
    if (!source_->read(batch, limit)) return false;
    const EventType* const loss = &loss_type();
    for (Event& event : batch.events) {
      if (event.type == loss) [[unlikely]] {
        widen(event);
      }
      previous_ = event.ts;
    }
    return true;
  }

  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return source_->bytes_done(); }

 private:
  void widen(Event& event) {
    event.ts = std::min(event.ts, previous_);
    // A buffer that was full refused everything after its last event. A stream has one such loss.
    if (event.loss().reason != LossReason::full) return;
    refusals_.emplace_front(event.loss()).until = INT64_MAX;
    event.packet = &refusals_.front();
  }

  std::unique_ptr<Source> source_;
  std::int64_t previous_ = INT64_MIN;
  std::forward_list<Loss> refusals_;
};

std::vector<std::unique_ptr<Source>> open_for_pairing(const Timeline& timeline) {
  std::vector<std::unique_ptr<Source>> sources;
  for (const Part& part : timeline.parts) {
    const bool is_late = part.trace->traits.gaps != Traits::Gaps::stated;
    for (std::unique_ptr<Source>& source : part.trace->open_sources(part.time)) {
      sources.push_back(is_late ? std::make_unique<EarlyLosses>(std::move(source))
                                : std::move(source));
    }
  }
  return sources;
}

void settle_hooks(const Timeline& timeline, std::vector<Hook>& hooks, Problems& problems) {
  for (const Hook& hook : hooks) check_hook(hook, types_of(timeline));
  // Each costs a look at every type, and perhaps at every event.
  constexpr std::size_t kMostStored = 64;
  for (const Part& part : timeline.parts) {
    std::vector<std::string> texts = part.trace->hooks;
    if (texts.size() > kMostStored) {
      problems.warn(fmt::format("{}: only the first {} of its {} hooks are used", part.trace->path,
                                kMostStored, texts.size()));
      texts.resize(kMostStored);
    }
    for (const std::string& text : texts) {
      try {
        Hook hook = parse_hook(text);
        check_hook(hook, part.trace->types());
        hooks.push_back(std::move(hook));
      } catch (const UsageError& error) {
        problems.warn(
            fmt::format("{}: {}\nThat hook is left out.", part.trace->path, error.what()));
      }
    }
  }
}

}  // namespace

Profile gather_profile(const Timeline& timeline, const Selection& selection, ProfileOptions options,
                       Problems& problems, Progress& progress) {
  settle_hooks(timeline, options.hooks, problems);
  const Selection times{.from = selection.from, .to = selection.to};
  Reader reader(timeline, times, Authors::none, progress);
  reader.resume(open_for_pairing(timeline));
  Profiler profiler(timeline, reader.directory(), selection, options);
  // One thread merges a chunk while the other pairs the one before.
  read_in_parallel(
      reader, usable_cpus(2), [](std::size_t, const Chunk&) {},
      [&](std::size_t, const Chunk& chunk) {
        profiler.add(chunk.events);
        return true;
      });
  return profiler.profile();
}

}  // namespace weft
