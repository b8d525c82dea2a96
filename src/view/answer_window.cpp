#include <set>

#include "base/numbers.h"
#include "base/text.h"
#include "view/answers.h"
#include "view/replay.h"

namespace weft::view {
namespace {

constexpr std::size_t kMostTracks = 256;
constexpr std::int64_t kMostPixels = 8192;
// Of all lanes together. Past it, pixels are taken to be wider.
constexpr std::int64_t kMostPixelsInAll = 1 << 19;

std::set<TrackId> tracks_named_by(const Request& request, const Layout& layout) {
  std::set<TrackId> tracks;
  if (request.text("tracks").empty()) return tracks;
  for (const std::string_view word : split(request.text("tracks"), ',')) {
    const TrackId track = whole_number<TrackId>(word).value_or(kNowhere);
    if (track == kNowhere || track >= layout.tracks.size()) {
      fail_usage("there is no track \"{}\"", word);
    }
    tracks.insert(track);
  }
  if (tracks.size() > kMostTracks) fail_usage("a window may have {} tracks at most", kMostTracks);
  return tracks;
}

// With the losses of their machines.
std::vector<LaneId> lanes_of(const std::set<TrackId>& tracks, const Layout& layout) {
  std::set<std::uint32_t> machines;
  for (const TrackId track : tracks) machines.insert(layout.tracks[track].key.machine);
  std::vector<LaneId> lanes;
  for (LaneId id = 1; id < layout.lanes.size(); ++id) {
    const Lane& lane = layout.lanes[id];
    if (lane.kind == LaneKind::losses ? machines.contains(layout.tracks[lane.track].key.machine)
                                      : tracks.contains(lane.track)) {
      lanes.push_back(id);
    }
  }
  return lanes;
}

class WindowWriter {
 public:
  WindowWriter(const Survey& survey, JsonWriter& out)
      : survey_(survey),
        layout_(survey.layout),
        out_(out),
        names_(layout_.names.size()),
        threads_(layout_.tracks.size()) {}

  // Of stacks, either the first row or all the others.
  void write_lanes(const Window& window, const std::set<TrackId>& tracks, bool has_whole_stacks) {
    out_.key("lanes").open('[');
    for (const TrackId track : tracks) {
      const std::size_t rows =
          std::min(survey_.stacks.rows_of(track), has_whole_stacks ? SIZE_MAX : 1);
      for (std::size_t row = has_whole_stacks ? 1 : 0; row < rows; ++row) {
        out_.open('{').member("track", track).member("kind", kStackLane).member("row", row);
        write_stacks(survey_.stacks.draw(track, row, window.from, window.to, window.pixel));
        out_.close('}');
      }
    }
    for (const Drawing& drawing : window.drawings) {
      const Lane& lane = layout_.lanes[drawing.lane];
      if (lane.kind == LaneKind::losses) continue;
      out_.open('{').member("track", lane.track).member("kind", name_of(lane.kind));
      out_.member("row", lane.row);
      write_items(lane.kind, drawing.items);
      out_.close('}');
    }
    out_.close(']');
  }

  // A CPU may have many streams: one for each ftrace instance, or for each thread's ring.
  void write_losses(const Window& window, const std::set<TrackId>& tracks) {
    struct Place {
      std::vector<Item> items;
      std::vector<LaneId> lanes;
    };
    std::map<std::pair<TrackId, Domain>, Place> places;
    for (const Drawing& drawing : window.drawings) {
      const Lane& lane = layout_.lanes[drawing.lane];
      if (lane.kind != LaneKind::losses || drawing.items.empty()) continue;
      Place& place = places[{lane.track, lane.stream->domain}];
      place.items.insert(place.items.end(), drawing.items.begin(), drawing.items.end());
      place.lanes.push_back(drawing.lane);
    }
    out_.key("losses").open('[');
    for (auto& [key, place] : places) {
      out_.open('{').member("machine", machine_of(layout_, key.first));
      const std::int32_t cpu = layout_.tracks[key.first].key.number;
      if (cpu != kNoCpu) out_.member("cpu", cpu);
      out_.member("source", name_of(key.second));
      write_items(LaneKind::losses, as_gaps(std::move(place.items), place.lanes, window.pixel));
      out_.close('}');
    }
    write_silences(window, tracks);
    out_.close(']');
  }

  // Those that the items have used.
  void write_names() {
    out_.key("names").open('{');
    for (NameId name = 1; name < names_.size(); ++name) {
      if (names_[name]) out_.member(std::to_string(name), layout_.names[name]);
    }
    out_.close('}').key("threads").open('{');
    for (TrackId id = 1; id < threads_.size(); ++id) {
      if (!threads_[id]) continue;
      out_.key(std::to_string(id)).open('{').member("name", title_of(layout_.tracks[id]));
      out_.member("tid", layout_.tracks[id].key.number).close('}');
    }
    out_.close('}');
  }

 private:
  // An item's count is then that of its gaps, and its `most` that of those whose size is unknown.
  std::vector<Item> as_gaps(std::vector<Item> items, std::span<const LaneId> lanes,
                            Time pixel) const {
    std::ranges::stable_sort(items, {}, &Item::begin);
    Coalescer merged(LaneKind::losses, pixel);
    for (const Item& item : items) {
      // A loss with no end is followed by an item for the time after it.
      const bool goes_on = !merged.items.empty() && merged.items.back().begin == item.begin;
      goes_on ? merged.items.back().absorb(LaneKind::losses, item) : merged.add(item);
    }
    for (Item& item : merged.items) {
      const Time next = &item != &merged.items.back() ? (&item)[1].begin - 1 : kLatest;
      const Time last = item.count == 1 ? item.begin : std::min(item.end, next);
      GapList::Tally tally;
      for (const LaneId lane : lanes) survey_.gap_list.count(lane, item.begin, last, tally);
      item.count = std::max(tally.gaps, 1U);
      item.most = tally.uncounted;
      // The item with the count may lie before the window.
      item.amount = std::max(item.amount, static_cast<double>(tally.lost));
    }
    return std::move(merged.items);
  }

  // Nothing is known of a peer after it has ended early, whether or not a stream says so. Such an
  // item stands for no gap.
  void write_silences(const Window& window, const std::set<TrackId>& tracks) {
    std::set<TrackId> machines;
    for (const TrackId track : tracks) machines.insert(machine_of(layout_, track));
    for (const TrackId machine : machines) {
      const std::uint32_t index = layout_.tracks[machine].key.machine;
      if (survey_.ends.of_machines.empty() || survey_.timeline.machines[index].ended_early.empty())
        continue;
      const Time begin = survey_.ends.of_machines[index];
      if (begin > window.to || begin >= survey_.end) continue;
      const Item silence{begin, survey_.end, 0};
      out_.open('{').member("machine", machine).member("source", "all");
      write_items(LaneKind::losses, {&silence, 1});
      out_.close('}');
    }
  }

  void write_stacks(std::span<const Item> items) {
    out_.key("items").open('[');
    for (const Item& item : items) {
      names_[item.name] = true;
      out_.value(item.begin).value(item.duration()).value(item.count).value(item.name);
      out_.value(item.amount != 0 ? 1 : 0).value(0);
    }
    out_.close(']');
  }

  void write_items(LaneKind kind, std::span<const Item> items) {
    out_.key("items").open('[');
    for (const Item& item : items) {
      (kind == LaneKind::running ? threads_ : names_)[item.name] = true;
      out_.value(item.begin).value(item.duration()).value(item.count).value(item.name);
      if (kind == LaneKind::counter || kind == LaneKind::losses) {
        out_.value(item.amount).value(item.most);
      } else if (kind == LaneKind::marks) {
        out_.raw("0,0");
      } else {
        write_share(kind, item);
        out_.value(item.unfinished ? 1 : 0);
      }
    }
    out_.close(']');
  }

  void write_share(LaneKind kind, const Item& item) {
    if (item.count == 1 || item.duration() == 0) {
      out_.value(kind != LaneKind::state || item.name == kRunning ? 1 : 0);
      return;
    }
    const double percent = std::ceil(100 * item.amount / static_cast<double>(item.duration()));
    out_.value(std::min(percent, 100.0) / 100);
  }

  const Survey& survey_;
  const Layout& layout_;
  JsonWriter& out_;
  std::vector<bool> names_;
  std::vector<bool> threads_;
};

}  // namespace

void answer_window(const Question& question) {
  const Request& request = question.request;
  const Builder::Lease survey = question.builder.lease();
  const std::set<TrackId> tracks = tracks_named_by(request, survey->layout);
  const std::vector<LaneId> lanes = lanes_of(tracks, survey->layout);
  Window window{request.number("from"), request.number("to")};
  if (window.from > window.to) fail_usage("from is later than to");
  const std::int64_t pixels = std::min(request.number("pixels", 1, kMostPixels),
                                       kMostPixelsInAll / (std::ssize(lanes) + 1) + 1);
  window.pixel = (window.to - window.from) / pixels + 1;
  // The builder waits for this reading, so patience has to wait for the builder.
  const bool is_patient =
      request.query.contains("patient") && request.number("patient", 0, 1) == 1 && survey->done;
  window.reading = is_patient ? survey->limits.patient_reading : survey->limits.quick_reading;
  window.draw(*survey, lanes, question.progress);

  JsonWriter& out = question.out;
  out.member("from", window.from).member("to", window.to).member("built", survey->summary.end());
  out.member("coarse", window.is_coarse);
  WindowWriter writer(*survey, out);
  writer.write_lanes(window, tracks, request.query.contains("stacks"));
  writer.write_losses(window, tracks);
  writer.write_names();
}

void answer_density(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  question.out.member("step", survey->density.step()).key("counts").open('[');
  for (const std::uint64_t count : survey->density.counts(survey->end)) question.out.value(count);
  question.out.close(']');
}

}  // namespace weft::view
