#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/options.h"
#include "capture/session/save_schedule.h"

namespace weft {

// Where save `number` of the recording, or plain trace.dat, at `output` lies.
std::string save_path(const std::string& output, std::uint32_t number);
// Where a save is written before it takes that name.
std::string draft_save_path(const std::string& output);

// The part of --max-size for the recording itself, and the most that one save takes. With
// --save-on, the slowest save and the latest must both fit in the rest.
std::uint64_t size_of_one_recording(const RecordOptions& options);

// For how many nanoseconds from its start some machine of the finished save in `directory` has had
// its history overwritten.
std::int64_t overwritten_for_ns(const std::string& directory);

// A flight recorder's saves on disk. The first ones show how trouble began, the latest what it is
// like now and the slowest its worst, so it is the others that go when there are too many.
class SaveShelf {
 public:
  // `output` is absolute.
  SaveShelf(std::string output, const RecordOptions& options);

  // The first number from `least` on whose path is free. A plain trace.dat's saves lie among the
  // user's files.
  std::uint32_t free_number(std::uint32_t least) const;
  // The path to write a save at: a new directory, or for a plain trace.dat a file's name.
  std::string begin() const;
  void finish(const SaveSchedule::Save& save);
  void abandon() const noexcept;

  // Lines that say what was saved and what dropped, each after a line break.
  std::string summary() const;
  // The path of the save with the slowest trigger; empty if none gave its duration.
  std::string slowest() const;

 private:
  struct Entry {
    SaveSchedule::Save save;
    std::uint64_t size;
  };

  // Among the saves on the shelf, 0 for the slowest. Large for one without a duration.
  std::size_t rank_of(const Entry& entry) const;
  bool is_wanted(std::size_t index) const;
  void keep_to_budget();
  void drop(std::size_t index);

  std::string output_;
  std::string shown_output_;
  std::uint64_t budget_;        // 0 for no limit
  std::vector<Entry> entries_;  // by number
  std::uint64_t made_ = 0;
  std::uint64_t merged_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t dropped_triggers_ = 0;
  std::int64_t slowest_dropped_ns_ = 0;
  bool dropped_for_room_ = false;
};

}  // namespace weft
