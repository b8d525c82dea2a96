#pragma once

#include <deque>
#include <map>

#include "output/perfetto/tracks.h"
#include "timeline/samples.h"

namespace weft::perfetto {

// Gives each thread that was watched two more tracks: its states, and a flame chart of its stacks
// on the CPU.
class SampleWriter {
 public:
  explicit SampleWriter(Tracks& tracks) : tracks_(tracks) {}

  // With the part of its time that is wanted.
  void add(const Sample& sample, std::int64_t begin, std::int64_t end);
  void finish();

 private:
  struct Chart {
    Track* track = nullptr;
    std::vector<std::string> open;  // the outermost first
    std::int64_t until = INT64_MIN;
  };
  struct Watched {
    Thread thread;
    Chart states;
    Chart stacks;
  };

  void close(Chart& chart, std::size_t depth);

  Tracks& tracks_;
  std::map<std::pair<std::int32_t, std::int32_t>, Watched> threads_;
};

}  // namespace weft::perfetto
