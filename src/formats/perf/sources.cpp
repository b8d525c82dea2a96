#include "formats/perf/sources.h"

#include <algorithm>

#include "event/final_loss.h"
#include "formats/perf/named_stacks.h"

namespace weft::perf {
namespace {

class RowSource final : public Source {
 public:
  RowSource(const PerfFile& file, const Index& index, const CpuEvents& cpu,
            std::span<const EventType* const> types, const TimeOptions& time)
      : file_(file),
        rows_(index.rows),
        cpu_(cpu),
        types_(types),
        pipeline_(pipeline_for(cpu.stream.cpu, time)),
        bytes_each_(sizeof(Row) + (file.record_bytes + index.stacks.size_bytes()) / rows_.size()),
        blocks_(cpu.rows->blocks) {}

  bool read(Batch& batch, std::size_t limit) override {
    batch.events.clear();
    batch.storage = nullptr;
    while (batch.events.size() < std::max<std::size_t>(limit, 1) && !blocks_.empty()) {
      const Row& row = rows_[blocks_[0].first + next_];
      batch.events.push_back({time_of(row.time), types_[row.type], &cpu_.packet, row.data, row.size,
                              row.tid, row.stack});
      if (++next_ != blocks_[0].count) continue;
      blocks_ = blocks_.subspan(1);
      next_ = 0;
    }
    done_ += batch.events.size();
    file_.note_reading(batch.events.size() * bytes_each_);
    return !batch.events.empty();
  }

  void seek(std::int64_t ts) override {
    const auto later = std::ranges::partition_point(
        blocks_, [&](const CpuRows::Block& block) { return time_of(block.time) < ts; });
    if (later == blocks_.begin()) return;
    // All but the last are full.
    done_ = (later - 1 - blocks_.begin()) * blocks_[0].count;
    blocks_ = {later - 1, blocks_.end()};
  }

  std::uint64_t bytes_total() const override { return cpu_.rows->count * bytes_each_; }
  std::uint64_t bytes_done() const override { return done_ * bytes_each_; }

 private:
  std::int64_t time_of(std::uint64_t raw) {
    return static_cast<std::int64_t>(pipeline_.from_stored(PeerTicks{raw}));
  }

  const PerfFile& file_;
  const std::span<const Row> rows_;
  const CpuEvents& cpu_;
  const std::span<const EventType* const> types_;
  TimePipeline pipeline_;
  const std::uint64_t bytes_each_;
  std::span<const CpuRows::Block> blocks_;
  std::uint32_t next_ = 0;  // in the first of those
  std::uint64_t done_ = 0;
};

class GapSource final : public Source {
 public:
  GapSource(const CpuEvents& cpu, const TimeOptions& time)
      : stream_(cpu.stream), pipeline_(pipeline_for(cpu.stream.cpu, time)), gaps_(cpu.rows->gaps) {}

  bool read(Batch& batch, std::size_t limit) override {
    const std::size_t count = std::min(std::max<std::size_t>(limit, 1), gaps_.size());
    const auto losses = std::make_shared<std::vector<Loss>>(count);
    batch = {.storage = losses};
    const auto time_of = [this](std::uint64_t raw) {
      return static_cast<std::int64_t>(pipeline_.from_stored(PeerTicks{raw}));
    };
    for (Loss& loss : *losses) {
      const CpuRows::Gap& gap = gaps_[0];
      gaps_ = gaps_.subspan(1);
      loss = {{&stream_}, gap.count, gap.reason, time_of(gap.until)};
      Event& event = batch.events.emplace_back(make_loss_event(time_of(gap.from), loss));
      if (gap.is_final) mark_as_final(event);
    }
    return count != 0;
  }

  // Any of them may reach that far.
  void seek(std::int64_t /*ts*/) override {}
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

 private:
  const Stream& stream_;
  TimePipeline pipeline_;
  std::span<const CpuRows::Gap> gaps_;
};

}  // namespace

std::unique_ptr<Source> open_rows(const PerfFile& file, const Index& index, const CpuEvents& cpu,
                                  std::span<const EventType* const> types,
                                  const TimeOptions& time) {
  return std::make_unique<RowSource>(file, index, cpu, types, time);
}

std::unique_ptr<Source> open_gaps(const CpuEvents& cpu, const TimeOptions& time) {
  return std::make_unique<GapSource>(cpu, time);
}

}  // namespace weft::perf
