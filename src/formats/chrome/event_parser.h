#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/imported/table.h"

namespace weft::chrome {

// One object of the Trace Event Format. Its texts last until the next is parsed. A member that may
// be a string or a number is given as its text, and one that is missing is empty.
struct JsonEvent {
  std::string_view phase;
  std::string_view name;
  std::string_view category;
  std::string_view ts;
  std::string_view duration;
  std::string_view pid;
  std::string_view tid;
  std::string_view id;
  std::string_view scope;
  bool has_local_id = false;
  bool has_members = false;
  // The members of objects inside it are named `outer_inner`. An array is its JSON text.
  std::vector<imported::NamedValue> arguments;
};

class EventParser {
 public:
  // Every text that it is given lies in `file`.
  explicit EventParser(std::string_view file);
  ~EventParser();

  // Null if `json` is not a valid object.
  JsonEvent* parse(std::string_view json);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Exact, and rounded only below a nanosecond. Nothing if it is no number, or out of range.
std::optional<std::int64_t> nanoseconds_in(std::string_view microseconds);

}  // namespace weft::chrome
