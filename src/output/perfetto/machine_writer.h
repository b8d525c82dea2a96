#pragma once

#include <set>
#include <string>

#include "output/perfetto/annotations.h"
#include "output/perfetto/flows.h"
#include "output/perfetto/kernel_writer.h"
#include "output/perfetto/sample_writer.h"

namespace weft::perfetto {

// Everything of one machine.
class MachineWriter {
 public:
  // `id` is the machine's number in the file. All machines must get the same `wall_at_zero`, the
  // Unix time of the file's time 0: the importer would move their events by any difference.
  MachineWriter(TraceFile& file, const Timeline& timeline, std::size_t machine, std::uint32_t id,
                std::optional<std::int64_t> wall_at_zero);

  // Takes events of any kind, and leaves begins and ends to the methods below.
  void add(const Event& event, const Thread& author);
  void skip(const Event& event) {
    if (KernelWriter::can_write(event.stream())) kernel_.skip(event);
  }

  // Returns the track that end() or abandon() must get.
  Track& begin(const Event& event, const Thread& author, Flow flow);
  void end(Track& track, const Event& event);
  void abandon(Track& track, std::int64_t ts);
  void end_without_begin(const Event& event, const Thread& author);

  // In any order, after the events.
  void add_transfer(const Transfer& transfer, Flow flow);

  SampleWriter& samples() { return samples_; }
  void finish();

 private:
  struct Style {
    SliceName name;
    Annotator annotator;
    const Field* counter_value;  // null unless it is a counter of numbers
    bool may_overlap;            // of a span: it need not nest among its thread's
  };

  Style& style_of(const EventType& type);
  void write_clocks(std::optional<std::int64_t> wall_at_zero);
  void write_system(std::uint32_t cpu_count);
  void write_counter(const Event& event, const Thread& author, const Style& style);
  void write_loss(const Event& event);
  void write_peer_notes();

  const Machine& machine_;
  const KernelFacts facts_;
  Sequence sequence_;
  Tracks tracks_;
  KernelWriter kernel_;
  SampleWriter samples_{tracks_};
  std::set<std::string> crossing_names_;
  FlatMap<Style> styles_;
  FlatMap<Track*> loss_tracks_;  // by stream
  std::int64_t first_ts_ = INT64_MAX;
  std::int64_t last_ts_ = INT64_MIN;
  std::string scratch_;
};

}  // namespace weft::perfetto
