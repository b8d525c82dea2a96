#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/flat_map.h"
#include "base/spill.h"
#include "dat/writer.h"
#include "event/trace.h"
#include "kevent/subbuffer.h"

namespace weft::dat {

// A trace of another format, whose tracepoints are stored as ftrace stores them.
class Convertible {
 public:
  // The byte order, the size of a long, the formats and the symbols.
  virtual Contents ftrace_metadata() const = 0;
  // Whether Event::data is a record of one of those formats.
  virtual bool has_ftrace_records(const EventType& type) const = 0;
  // For the others: "system:name".
  virtual std::string ftrace_name(const Event& event) const = 0;

 protected:
  ~Convertible() = default;
};

// Writes a trace.dat of events that never were in one. A kernel event gets a format that is made
// from its fields. A program's becomes the marker that atrace would write, which has no fields.
class Rebuilder {
 public:
  // The traces are of one machine and one clock, and must outlive it.
  explicit Rebuilder(std::vector<const Trace*> traces);

  // In time order, with each loss at the start of its gap.
  void add(const Event& event);
  void write(const std::string& path, Encoding encoding, std::vector<Option> options);

  bool has_dropped_fields() const { return has_dropped_fields_; }
  bool has_placed_any() const { return has_placed_any_; }  // on the first CPU, for want of one

 private:
  struct Column {
    enum class Shape : std::uint8_t { number, comm, text, array, stack };
    const Field* field;
    Shape shape;
    std::uint32_t offset;
  };
  struct Layout {
    std::uint16_t id = 0;
    std::uint32_t size = 0;
    const Field* flags = nullptr;
    const Field* preempt_count = nullptr;
    std::vector<Column> columns;
  };
  struct Lane {
    kevent::SubbufferBuilder builder{{}};
    std::vector<std::uint64_t> subbuffers;  // where they are in `spilled_`
  };

  std::uint16_t add_format(std::string_view name, bool has_flags, std::string_view rest);
  Layout make_layout(const Event& event);
  void start_record(std::uint16_t id, std::uint32_t size, const Event& event);
  void put_string(std::uint32_t offset, std::string_view text);
  void put_column(const Column& column, const Event& event);
  void encode_fields(const Event& event);
  void encode_marker(const Event& event);
  void add_loss(const Event& event);
  std::int64_t time_for(const Event& event);
  Lane& lane_of(const Stream& stream);
  void end_subbuffer(Lane& lane);

  const std::vector<const Trace*> traces_;
  std::map<std::string, std::vector<std::string>> formats_;  // by system
  const Convertible* convertible_;
  Contents contents_;
  bool copies_records_ = false;
  std::uint16_t last_id_ = UINT16_MAX;  // the kernel's ids count up from 1, and these down
  std::uint16_t marker_id_ = 0;
  FlatMap<Layout> layouts_;
  std::map<std::uint64_t, std::string_view> symbols_;
  std::map<std::pair<std::string, std::uint32_t>, Lane> lanes_;  // by instance and CPU
  FlatMap<Lane*> lane_of_;                                       // by stream
  Spill spilled_;
  std::string record_;
  std::string scratch_;
  std::int64_t last_time_ = INT64_MIN;
  std::int32_t last_cpu_ = kNoCpu;
  bool has_dropped_fields_ = false;
  bool has_placed_any_ = false;
};

}  // namespace weft::dat
