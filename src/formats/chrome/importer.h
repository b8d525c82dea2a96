#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/chrome/event_parser.h"
#include "formats/chrome/threads.h"
#include "formats/imported/pairer.h"

namespace weft::chrome {

// What the events of the Trace Event Format mean. It takes them in the file's order.
class Importer {
 public:
  explicit Importer(imported::Table& table)
      : table_(table), lane_(table.lane_id("", kNoCpu)), threads_(table), pairer_(table) {}

  // Returns what is wrong with an event that it cannot take, and else nothing.
  std::string_view add(JsonEvent& event);
  // Something that followed the last event cannot be read.
  void add_damage(bool is_final);
  // The writer's ring buffer has dropped the events that ended first.
  void note_overwriting() { was_overwritten_ = true; }
  void finish();

 private:
  // Any further damage joins the last.
  static constexpr std::size_t kMostGaps = 4096;

  void add_metadata(const JsonEvent& event);
  void add_counters(const JsonEvent& event, imported::Mark mark);
  imported::NameId scope_of(const JsonEvent& event);
  void note_times(std::int64_t begin, std::int64_t end);

  imported::Table& table_;
  const imported::LaneId lane_;
  Threads threads_;
  imported::Pairer pairer_;
  std::string scratch_;

  std::optional<std::int64_t> previous_;  // the time of the last event in the file
  std::int64_t first_ = INT64_MAX;
  std::int64_t first_end_ = INT64_MAX;
  std::int64_t last_ = INT64_MIN;
  std::vector<imported::Gap> damage_;
  bool follows_damage_ = false;
  bool is_cut_ = false;
  bool was_overwritten_ = false;
  std::optional<std::int64_t> full_from_;
};

}  // namespace weft::chrome
