#include <algorithm>
#include <numeric>

#include "output/perfetto/machine_writer.h"
#include "output/span_walk.h"
#include "output/times.h"
#include "timeline/picking.h"
#include "timeline/placement.h"

namespace weft {
namespace {

using perfetto::MachineWriter;

std::optional<std::int64_t> wall_at_zero(const Timeline& timeline, std::int64_t shift) {
  for (const Part& part : timeline.parts) {
    if (!part.to_wall) continue;
    if (const std::int64_t wall = wrapping_difference(*part.to_wall, shift); wall >= 0) return wall;
  }
  return std::nullopt;
}

class PerfettoSink final : public SpanSink {
 public:
  PerfettoSink(const Timeline& timeline, const std::string& path, std::int64_t first,
               std::int64_t shift)
      : timeline_(timeline), file_(path, first, shift), writers_(timeline.machines.size()) {
    // The first to be written is Perfetto's host.
    std::vector<std::size_t> order(writers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(),
                          [&](std::size_t machine) { return !timeline.machines[machine].is_peer; });
    for (std::uint32_t id = 0; id < order.size(); ++id) {
      writers_[order[id]] = std::make_unique<MachineWriter>(file_, timeline, order[id], id,
                                                            wall_at_zero(timeline, shift));
    }
  }

  void add(const Event& event, const Thread& author) override {
    writer_of(event).add(event, author);
  }
  bool needs_skipped() const override { return true; }
  void skip(const Event& event) override { writer_of(event).skip(event); }
  void begin(std::uint32_t slot, const Event& event, const Thread& author) override {
    if (slot >= open_.size()) open_.resize(slot + 1);
    MachineWriter& writer = writer_of(event);
    open_[slot] = {&writer, &writer.begin(event, author, flows_.begin_span(slot, event, author))};
  }
  void end(std::uint32_t slot, const Event& event, std::int64_t /*duration*/) override {
    flows_.end_span(slot);
    open_[slot].writer->end(*open_[slot].track, event);
  }
  void abandon(std::uint32_t slot, std::int64_t ts) override {
    flows_.end_span(slot);
    open_[slot].writer->abandon(*open_[slot].track, ts);
  }
  void end_without_begin(const Event& event, const Thread& author) override {
    writer_of(event).end_without_begin(event, author);
  }

  void add_samples(std::int64_t from, std::int64_t to) {
    for (const Part& part : timeline_.parts) {
      read_samples(timeline_, part, from, to, [&](const Sample& sample) {
        writers_[part.machine]->samples().add(sample, std::max(sample.begin, from),
                                              std::min(sample.end, to));
      });
    }
  }

  void add_traffic(std::int64_t from, std::int64_t to, const Progress& progress) {
    flows_.follow_traffic(timeline_, directory_, from, to, progress,
                          [&](const Transfer& transfer, perfetto::Flow flow) {
                            writers_[transfer.machine]->add_transfer(transfer, flow);
                          });
  }

  void finish() {
    for (const auto& writer : writers_) writer->finish();
    file_.flush();
  }

 private:
  struct Open {
    MachineWriter* writer;
    perfetto::Track* track;
  };

  MachineWriter& writer_of(const Event& event) {
    return *writers_[timeline_.part_of(event.stream()).machine];
  }

  const Timeline& timeline_;
  perfetto::TraceFile file_;
  std::vector<std::unique_ptr<MachineWriter>> writers_;
  std::vector<Open> open_;
  perfetto::Flows flows_;
  ThreadDirectory directory_{timeline_};
};

}  // namespace

Exported export_perfetto(const Timeline& timeline, const Selection& selection, Progress& progress,
                         const std::string& path, Problems& problems) {
  const std::int64_t first = std::max(timeline.first_time().value_or(0), selection.from);
  const std::int64_t shift = -std::clamp<std::int64_t>(first, -INT64_MAX, 0);
  if (shift != 0) {
    problems.warn(fmt::format("Perfetto has no negative times, so all are {} s later than in weft",
                              format_time(shift, true)));
  }
  PerfettoSink sink(timeline, path, first, shift);
  const Exported exported = walk_spans(timeline, selection, progress, sink);
  if (!picks_events(selection)) {
    sink.add_samples(first, selection.to);
    sink.add_traffic(first, selection.to, progress);
  }
  sink.finish();
  return exported;
}

}  // namespace weft
