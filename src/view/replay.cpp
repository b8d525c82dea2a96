#include "view/replay.h"

#include <set>
#include <unordered_map>

#include "view/arranger.h"

namespace weft::view {
namespace {

std::set<TrackId> tracks_of(const Layout& layout, std::span<const LaneId> lanes) {
  std::set<TrackId> tracks;
  for (const LaneId lane : lanes) tracks.insert(layout.lanes[lane].track);
  return tracks;
}

// What reading an event again costs on average for these lanes, where 1 is the cost for all.
double cost_of_replay(const Survey& survey, std::span<const LaneId> lanes) {
  constexpr double kCostOfSkipping = 0.2;
  std::uint64_t skipped = 0;
  for (const Track& track : survey.layout.tracks) skipped += track.own_events;
  for (const TrackId track : tracks_of(survey.layout, lanes)) {
    skipped -= survey.layout.tracks[track].own_events;
  }
  const double share = static_cast<double>(skipped) / static_cast<double>(survey.events + 1);
  return 1 - std::min(share, 1.0) * (1 - kCostOfSkipping);
}

// None where skipping the others' events would not pay.
std::optional<std::vector<std::uint64_t>> writers_of(const Survey& survey,
                                                     std::span<const LaneId> lanes) {
  if (lanes.empty() || cost_of_replay(survey, lanes) > 0.9) return std::nullopt;
  std::set<TrackId> tracks = tracks_of(survey.layout, lanes);
  // A thread's own events may be what tells it from the others that had its number.
  for (const Track& track : survey.layout.tracks) {
    TrackKey key = track.key;
    if (key.generation == 0) continue;
    tracks.insert(survey.layout.find(key));
    --key.generation;
    tracks.insert(survey.layout.find(key));
  }
  std::vector<std::uint64_t> writers;
  for (const TrackId track : tracks) {
    const std::vector<std::uint64_t>& more = survey.layout.tracks[track].writers;
    writers.insert(writers.end(), more.begin(), more.end());
  }
  return writers;
}

void reopen_bridges(const Survey& survey, Time begin, Lanes& lanes) {
  for (LaneId lane = 1; lane < survey.layout.lanes.size(); ++lane) {
    if (survey.layout.lanes[lane].kind == LaneKind::losses) continue;
    for (const Bridge& bridge : survey.summary.bridges(lane, begin, begin)) {
      const Open& open = bridge.open;
      if (open.begin < begin) lanes.open(lane, open.begin, open.name, open.hidden, open.detail);
    }
  }
}

// Makes one lane's drawing from its bridges and from the items between them.
class Painter {
 public:
  Painter(const Survey& survey, LaneId lane, const Window& window)
      : window_(window),
        kind_(survey.layout.lanes[lane].kind),
        known_until_(survey.known_until()),
        bridges_(survey.summary.bridges(lane, window.from, window.to)),
        merged_(kind_, window.pixel) {}

  LaneKind kind() const { return kind_; }

  void add(std::span<const Item> items) {
    for (const Item& item : items) {
      if (item.end < window_.from || item.begin > window_.to) continue;
      add_bridges_before(item.begin);
      merged_.add(item);
    }
  }

  std::vector<Item> finish() {
    add_bridges_before(INT64_MAX);
    return std::move(merged_.items);
  }

 private:
  void add_bridges_before(Time time) {
    for (; !bridges_.empty() && bridges_[0].open.begin < time; bridges_ = bridges_.subspan(1)) {
      if (!bridges_[0].open.hidden) merged_.add(item_of(kind_, bridges_[0], known_until_));
    }
  }

  const Window& window_;
  LaneKind kind_;
  Time known_until_;
  std::span<const Bridge> bridges_;
  Coalescer merged_;
};

double events_to_read(const Summary& summary, const std::vector<Summary::Piece>& pieces) {
  std::uint64_t events = 0;
  for (const Summary::Piece& piece : pieces) {
    for (std::size_t index = piece.first; index < piece.end && !piece.is_sharp; ++index) {
      events += summary.segments()[index].events;
    }
  }
  return static_cast<double>(events);
}

}  // namespace

void Replay::run(const Survey& survey, Progress& progress) const {
  const std::vector<Segment>& segments = survey.summary.segments();
  Time now = segments[first].begin;
  const Selection selection = survey.selection_of(first, end);
  Feed feed(survey.timeline, selection, watch ? Feed::Use::printing : Feed::Use::arranging,
            progress, writers_of(survey, lanes));
  Lanes state(survey.layout, now);
  state.keep_only(take_items ? lanes : std::span<const LaneId>());
  reopen_bridges(survey, now, state);
  Arranger arranger(survey.timeline, feed.directory(), survey.layout, nullptr, nullptr, state,
                    segments[first].checkpoint);

  std::size_t current = first;
  Harvest harvest;
  const auto end_segment = [&] {
    if (!survey.ends.of_machines.empty() && current + 1 == segments.size()) {
      state.cut_all(survey.ends);
    }
    state.end_segment(segments[current++].end, harvest);
    if (take_items) harvest.for_each_lane(take_items);
  };
  Effects effects;
  for (Fed chunk; feed.read(chunk);) {
    for (std::size_t index = 0; index < chunk.events.size(); ++index) {
      const Event& event = chunk.events[index];
      // A loss that reaches into the first segment has had its effect.
      if (first != 0 && event.ts < selection.from) continue;
      now = std::max(now, survey.time_of(event.ts));
      while (current + 1 < end && now >= segments[current].end) end_segment();
      if (watch && now >= watch_from) {
        effects.clear();
        state.effects = &effects;
      }
      const Thread& author = *chunk.authors[index];
      if (event.type->kind == Kind::lost) {
        arranger.add_loss(event, now, std::max(now, survey.loss_end(event)));
      } else {
        arranger.add(event, author, now, chunk.is_wanted(index));
      }
      if (state.effects != nullptr && !watch({event, author, now, effects})) return;
    }
  }
  while (current < end) end_segment();
}

void Window::draw(const Survey& survey, std::span<const LaneId> lanes, Progress& progress) {
  std::unordered_map<LaneId, Painter> painters;
  for (const LaneId lane : lanes) painters.try_emplace(lane, survey, lane, *this);
  const std::vector<Summary::Piece> pieces = survey.summary.cover(from, to, lanes, 2 * pixel - 1);
  const double to_read = events_to_read(survey.summary, pieces);
  is_coarse =
      to_read != 0 && to_read * cost_of_replay(survey, lanes) > static_cast<double>(reading);

  std::vector<Item> items;
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    if (piece->is_sharp || is_coarse) {
      for (auto& [lane, painter] : painters) {
        items.clear();
        piece->tile->unpack(lane, painter.kind(), items);
        painter.add(items);
      }
      continue;
    }
    const std::size_t first = piece->first;
    while (piece + 1 != pieces.end() && !piece[1].is_sharp) ++piece;
    const auto paint = [&](LaneId lane, std::span<const Item> exact) {
      painters.at(lane).add(exact);
    };
    Replay{first, piece->end, lanes, paint}.run(survey, progress);
  }
  drawings.clear();
  for (const LaneId lane : lanes) drawings.push_back({lane, painters.at(lane).finish()});
}

}  // namespace weft::view
