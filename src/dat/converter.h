#pragma once

#include <map>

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

 protected:
  ~Convertible() = default;
};

// Writes chosen events of such a trace as a trace.dat. Its other events get formats of the system
// `perf`, with their numbers and texts. An event that has no CPU goes on the first.
class Converter {
 public:
  static bool takes(const Trace& trace) {
    return dynamic_cast<const Convertible*>(&trace) != nullptr;
  }

  explicit Converter(const Trace& trace);

  // An event or a loss, in time order.
  void add(const Event& event);
  bool has_placed_any() const { return has_placed_any_; }  // on the first CPU, for want of one
  void finish(const std::string& path, Encoding encoding, std::vector<Option> options);

 private:
  struct Lane {
    explicit Lane(const kevent::SubbufferLayout& layout) : builder(layout) {}

    kevent::SubbufferBuilder builder;
    Spill subbuffers;
  };

  Lane& lane_of(std::int32_t cpu);
  std::uint16_t add_format(const Event& event);
  Bytes make_record(const Event& event);
  void add_loss(Lane& lane, const Event& event);

  const Trace& trace_;
  const Convertible& convertible_;
  Contents contents_;
  kevent::SubbufferLayout layout_;
  std::map<std::int32_t, Lane> lanes_;
  FlatMap<std::uint16_t> made_ids_;  // by type
  std::string record_, scratch_;
  bool has_placed_any_ = false;
};

}  // namespace weft::dat
