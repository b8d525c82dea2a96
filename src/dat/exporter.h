#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dat/writer.h"
#include "event/trace.h"

namespace weft::dat {

// Writes chosen events of a trace.dat as a new one, with the same metadata, options and stored
// times. The sources may have been opened with any TimeOptions.
class Exporter {
 public:
  // It copies events as they are stored, so it takes only a trace from open_trace().
  static bool takes(const Trace& trace);

  // `traces` are one that it takes, or the saves of one recorder with the latest last. They must
  // outlive the exporter.
  Exporter(const std::vector<const Trace*>& traces, const std::string& path, Encoding encoding);
  ~Exporter();

  // An event or a loss of those traces. Each stream's come in the order in which they were read.
  void add(const Event& event);

  // Writes the file. Until then nothing at `path` is touched.
  void finish(const std::function<void(std::vector<Option>&)>& edit_options = {});

 private:
  class Spool;
  std::unique_ptr<Spool> spool_;
};

}  // namespace weft::dat
