#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "view/builder.h"
#include "view/http.h"

namespace weft::view {

// What was found wrong with the inputs, kept for the page. Safe to use from any thread.
class ProblemLog {
 public:
  void add(const std::string& message);
  std::vector<std::string> messages() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;
};

// All that is served: the page's files, and under api/ what it asks about the trace.
class Routes {
 public:
  Routes(const Builder& builder, const Problems& problems, const ProblemLog& log)
      : builder_(builder), problems_(problems), log_(log) {}

  Response operator()(const Request& request, Progress& progress) const;

 private:
  void write_status(JsonWriter& out) const;

  const Builder& builder_;
  const Problems& problems_;
  const ProblemLog& log_;
};

}  // namespace weft::view
