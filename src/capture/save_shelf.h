#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace weft {

// Where save `number` of the recording, or plain trace.dat, at `output` lies.
std::string save_path(const std::string& output, std::uint32_t number);
// Where a save is written before it takes that name.
std::string draft_save_path(const std::string& output);

// A flight recorder's saves on disk. The first ones show how trouble began and the latest what it
// is like now, so it is those between that go when there are too many.
class SaveShelf {
 public:
  // Saves may take half of `max_size`, if it is not 0; the oldest then go first.
  SaveShelf(std::string output, std::uint64_t max_size)
      : output_(std::move(output)), budget_(max_size / 2) {}

  // The path to write a save at: a new directory, or for a plain trace.dat a file's name.
  std::string begin() const;
  void finish(std::uint32_t number);
  void abandon() const noexcept;

 private:
  void remove(std::uint32_t number);

  std::string output_;
  std::uint64_t budget_;
  std::map<std::uint32_t, std::uint64_t> sizes_;  // by number
};

}  // namespace weft
