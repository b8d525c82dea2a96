#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace weft {

// Sorts any number of lines in bounded memory. What does not fit goes to a nameless file in
// $TMPDIR.
class SortedLines {
 public:
  using Key = std::array<std::int64_t, 3>;

  // Only the first `most` lines are wanted.
  explicit SortedLines(std::uint64_t most, std::size_t memory = 64 << 20)
      : most_(most), memory_(memory) {}

  // False if a line with this key cannot be among those.
  bool wants(const Key& key) const { return !limit_ || key < *limit_; }
  void add(const Key& key, std::string_view line);

  // `write` gets several lines at a time, and returns false to stop.
  void finish(const std::function<bool(std::string_view)>& write);

 private:
  struct Entry {
    Key key;
    std::uint64_t place;  // in `text_`
    std::uint64_t size;
  };
  class Run;

  void sort();
  void spill();

  const std::uint64_t most_;
  const std::size_t memory_;
  std::optional<Key> limit_;
  std::vector<Entry> entries_;
  std::string text_;
  std::optional<File> file_;         // sorted runs of entries, each followed by its line
  std::vector<std::uint64_t> ends_;  // of the runs
};

}  // namespace weft
