#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/stacks.h"
#include "timeline/selected_source.h"
#include "view/layout.h"

namespace weft::view {

// The frames of a sample that are worth showing, the outermost first: of the runtime's, only the
// innermost says anything.
Stack telling_frames(const Sample& sample);

// The sampled stacks of each thread over time, for its track. Row 0 has the innermost of the
// program's own functions, and the later rows have the whole stack, from its outermost frame down.
class StackChart {
 public:
  static constexpr std::size_t kMostRows = 17;

  // A stack, and how the thread spent its time there.
  struct Place {
    Stack frames;               // as telling_frames() gives them
    std::string state;          // empty on the CPU
    std::vector<NameId> names;  // by row
  };
  // A time in which the samples had one place.
  struct Stay {
    Time begin;
    Time end;
    std::uint32_t place;
    std::uint32_t count = 1;  // more if it stands for several, to save memory
  };

  StackChart() = default;
  // Reads the samples within the selection's times. Time 0 is at `origin`.
  StackChart(const Timeline& timeline, const Selection& selection, std::int64_t origin,
             const Progress& progress);
  // Gives the threads their tracks, and the functions their names. Returns the last time.
  Time settle_in(Layout& layout);

  std::size_t rows_of(TrackId track) const;
  std::span<const Stay> stays_of(TrackId track) const;
  const Place& place_of(const Stay& stay) const { return places_[stay.place]; }
  // An item's `amount` is its time on the CPU. The work goes by the pixels, not by the samples.
  std::vector<Item> draw(TrackId track, std::size_t row, Time from, Time to, Time pixel) const;

 private:
  struct Sampled {
    std::int32_t pid = 0;
    std::string comm;
    std::vector<Stay> stays;  // in order, and apart
    std::size_t rows = 0;
  };

  std::uint32_t place_for(const Sample& sample);
  std::size_t tidy(Time grain);

  std::vector<Place> places_;
  std::map<std::pair<Stack, std::string>, std::uint32_t> place_ids_;   // until it has settled
  std::map<std::pair<std::size_t, std::int32_t>, Sampled> by_number_;  // likewise; machine and tid
  std::map<TrackId, Sampled> by_track_;
};

}  // namespace weft::view
