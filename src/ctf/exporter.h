#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "event/trace.h"

namespace weft::ctf {

struct ExportInput {
  // Those that the events point to: one, or the saves of one recorder with the latest last.
  std::vector<const Trace*> traces;
  TimeOptions time;  // that the events are read with
  std::string host;  // as the timeline names it; may be empty
  // Set by the exporter, if there are several inputs: what tells their traces from a collection.
  std::string export_id;

  const Trace& trace() const { return *traces.back(); }
};

struct ExportOptions {
  std::vector<ExportInput> inputs;
  // Added to an event's time, gives Unix time.
  std::optional<std::int64_t> to_wall;
  WallSteps wall_steps;
  // Every event has its trace's own time, with nothing subtracted or added.
  bool own_times = true;
};

// Who wrote an event, as the timeline knows it. -1 or empty where it does not.
struct Author {
  std::int32_t pid = -1;
  std::int32_t tid = -1;
  std::string_view comm;
  std::int32_t vpid = -1;  // as the process knows itself
};

// Writes events as CTF 1.8: one trace in `directory`, or a subdirectory for each of several inputs.
class Exporter {
 public:
  // `directory` must not exist, or be empty.
  Exporter(const std::string& directory, ExportOptions options);
  ~Exporter();

  // Takes events and losses in timeline order. Nothing of `event` is kept after the call.
  void write(const Event& event, const Author& author);
  // Writes what is buffered, and the metadata.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::ctf
