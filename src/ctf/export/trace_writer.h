#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/flat_map.h"
#include "ctf/ctf_trace.h"
#include "ctf/export/stream_writer.h"
#include "ctf/export/transcoder.h"
#include "ctf/export/value_encoder.h"
#include "ctf/exporter.h"

namespace weft::ctf {

// The clock that an exported trace is given.
struct ExportClock {
  std::string name;  // as ClockInfo has it
  std::string boot_id;
  std::int64_t zero = 0;  // the time of the value 0
  std::optional<std::int64_t> to_wall;
  WallSteps wall_steps;
  bool absolute = false;
};

// Writes the events of one input as one trace.
class TraceWriter {
 public:
  TraceWriter(std::string directory, const ExportInput& input, const Uuid& uuid, ExportClock clock);

  void write(const Event& event, const Author& author);
  void finish();

 private:
  struct StreamKind {
    std::uint64_t id = 0;
    std::string tsdl;
    std::vector<const FieldClass*> kept;  // of the source's packet context
    FieldClass own_context;               // their plain forms
    std::uint32_t event_classes = 0;
  };

  struct OpenStream {
    StreamKind* kind = nullptr;
    // More than one if time ran backwards, which other readers refuse within a stream.
    std::vector<StreamWriter> lanes;
    FieldWriter context;
    const std::uint8_t* context_packet = nullptr;
    std::string context_text;
  };

  struct KnownType {
    std::uint32_t id = 0;
    bool verbatim = false;
    const Field* began = nullptr;
  };
  using Shapes = std::unordered_map<std::string, std::uint32_t>;

  StreamKind& kind_of(const Stream& stream);
  OpenStream& open(const Stream& stream);
  StreamWriter& lane_for(const Stream& stream, OpenStream& open, std::uint64_t time);
  void update_context(const Event& event, OpenStream& open);
  void restate_begin(const Event& end, const Field& began);
  std::uint32_t encode_ctf(const Event& event, StreamKind& kind);
  std::uint32_t encode_values(const Event& event, StreamKind& kind);
  std::uint32_t declare(EventClass event, StreamKind& kind);
  std::uint64_t clock_value(std::int64_t ts) const;
  std::string write_env() const;
  std::string write_clock() const;

  std::string directory_;
  ExportInput input_;
  const CtfTrace* source_;  // null for another format
  Uuid uuid_;
  ExportClock clock_;
  std::string clock_id_;  // empty without times
  bool adds_author_;

  FieldWriter body_;
  Transcoder transcoder_;
  ValueEncoder values_;
  std::map<const StreamPlan*, StreamKind> kinds_;
  std::set<std::uint64_t> kind_ids_;
  std::unordered_map<const Stream*, OpenStream> streams_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> stream_ids_;
  FlatMap<std::optional<KnownType>> known_types_;  // by type
  FlatMap<Shapes> shapes_;                         // likewise
  std::string events_tsdl_;
  std::size_t buffered_ = 0;
};

}  // namespace weft::ctf
