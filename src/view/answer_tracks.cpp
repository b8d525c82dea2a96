#include <array>

#include "clock/clock_sync.h"
#include "timeline/placement.h"
#include "view/answers.h"

namespace weft::view {
namespace {

constexpr std::array<std::string_view, 6> kTrackKinds = {"cpu",     "counter", "async",
                                                         "process", "thread",  "machine"};

// The tracks that have something to show, as a tree.
class TrackList {
 public:
  TrackList(const Survey& survey, JsonWriter& out)
      : survey_(survey), layout_(survey.layout), out_(out), children_(layout_.tracks.size()) {
    for (TrackId id = 1; id < layout_.tracks.size(); ++id) {
      const Track& track = layout_.tracks[id];
      const bool has_stacks = survey.stacks.rows_of(id) != 0;
      if (has_stacks || shows_something(track)) adopt(id);
      if (track.rows(LaneKind::losses) != 0) adopt(machine_of(layout_, id));
      if (has_stacks || !track.writers.empty() || track.key.name != kNowhere) {
        is_program_[id] = true;
        is_program_[track.process] = true;
      }
    }
  }

  void write_children(TrackId parent) {
    std::vector<TrackId>& children = children_[parent];
    const auto order = [&](TrackId id) {
      const TrackKey& key = layout_.tracks[id].key;
      return std::tuple(rank_of(id), key.kind, key.machine,
                        std::string_view(layout_.names[key.name]), key.number, key.scope,
                        key.generation);
    };
    std::sort(children.begin(), children.end(),
              [&](TrackId a, TrackId b) { return order(a) < order(b); });
    for (const TrackId child : children) {
      write(child, parent);
      write_children(child);
    }
  }

 private:
  // CPUs, what has program events, guests, and only then the kernel's many other threads.
  int rank_of(TrackId id) const {
    const TrackKind kind = layout_.tracks[id].key.kind;
    return kind == TrackKind::cpu ? 0 : kind == TrackKind::machine ? 2 : is_program_[id] ? 1 : 3;
  }

  bool shows_something(const Track& track) const {
    // A peer that recorded nothing still has a clock.
    if (track.key.kind == TrackKind::machine) return machine(track).is_peer;
    for (std::size_t kind = 0; kind < kLaneKinds; ++kind) {
      if (track.lanes[kind].empty()) continue;
      if (static_cast<LaneKind>(kind) != LaneKind::losses || track.key.number != kNoCpu)
        return true;
    }
    return false;
  }

  const Machine& machine(const Track& track) const {
    return survey_.timeline.machines[track.key.machine];
  }

  TrackId parent_of(TrackId id) const {
    const Track& track = layout_.tracks[id];
    if (track.key.kind != TrackKind::machine) {
      return track.process != kNowhere ? track.process : machine_of(layout_, id);
    }
    // Two files that each call the other their guest must not hide each other.
    const Machine& own = machine(track);
    if (!own.is_guest() || survey_.timeline.machines[*own.recorder].is_guest()) return kNowhere;
    return layout_.find(TrackKey{.machine = static_cast<std::uint32_t>(*own.recorder)});
  }

  void adopt(TrackId id) {
    for (; id != kNowhere && !listed_[id]; id = parent_of(id)) {
      listed_[id] = true;
      children_[parent_of(id)].push_back(id);
    }
  }

  // A process goes by its main thread's name, which a table may have though that wrote nothing.
  std::string process_name(TrackId process) {
    const TrackKey& key = layout_.tracks[process].key;
    const Track& main = layout_.tracks[layout_.find({TrackKind::thread, key.machine, key.number})];
    if (!main.comm.empty()) return main.comm;
    if (listed_names_.empty()) list_names();
    const auto listed = listed_names_.find({key.machine, key.number});
    return listed != listed_names_.end() ? std::string(listed->second) : "process";
  }

  void list_names() {
    for (const Part& part : survey_.timeline.parts) {
      for (const auto& [tid, comm] : part.trace->comms) listed_names_[{part.machine, tid}] = comm;
      for (const ThreadRecord& record : part.threads) {
        if (record.tid == record.pid && !record.comm.empty())
          listed_names_[{part.machine, record.tid}] = record.comm;
      }
    }
  }

  void write_peer(const Machine& peer) {
    out_.key("peer").open('{').member("guest", peer.is_guest());
    out_.member("synchronised", peer.is_synchronised());
    if (!peer.is_synchronised()) out_.member("reason", peer.unsynchronised);
    if (!peer.ended_early.empty()) out_.member("ended_early", peer.ended_early);
    std::size_t samples = 0;
    if (peer.clock) {
      bool has_bound = false;
      for (const std::vector<ClockPoint>& points : peer.clock->cpus) {
        samples = std::max(samples, points.size());
        has_bound |= !points.empty() && points.front().error_ns.has_value();
      }
      // The bound can be larger between the samples than at any of them.
      if (has_bound) out_.member("error_ns", peer.clock->sync->worst_error_ns());
      if (!peer.clock->protocol.empty()) out_.member("method", peer.clock->protocol);
    }
    out_.member("samples", samples).close('}');
  }

  void write_particulars(TrackId id, const Track& track) {
    const std::int32_t number = track.key.number;
    switch (track.key.kind) {
      case TrackKind::machine:
        out_.member("name", machine(track).name.empty() ? "machine" : machine(track).name);
        if (machine(track).is_peer) write_peer(machine(track));
        return;
      case TrackKind::cpu:
        out_.member("name", number == kNoCpu ? "events" : fmt::format("CPU {}", number));
        if (number != kNoCpu) out_.member("cpu", number);
        break;
      case TrackKind::process:
        out_.member("name", process_name(id)).member("pid", number);
        break;
      case TrackKind::thread:
        out_.member("name", title_of(track)).member("has_spans", track.rows(LaneKind::spans) != 0);
        if (number != kNoThread) out_.member("tid", number);
        break;
      case TrackKind::counter:
        if (track.least <= track.most) out_.member("min", track.least).member("max", track.most);
        [[fallthrough]];
      case TrackKind::async:
        out_.member("name", layout_.names[track.key.name]);
    }
    if (track.process != kNowhere) out_.member("pid", layout_.tracks[track.process].key.number);
    out_.member("machine", machine_of(layout_, id));
  }

  void write(TrackId id, TrackId parent) {
    const Track& track = layout_.tracks[id];
    const TrackKey& key = track.key;
    const std::string_view kind = kTrackKinds.at(static_cast<std::size_t>(key.kind));
    std::string text = fmt::format("{}.{}{}", key.machine, kind, key.number);
    if (key.scope != 0) text += fmt::format(".{}", key.scope);
    if (key.generation != 0) text += fmt::format("+{}", key.generation);
    if (key.name != kNowhere) text += "." + layout_.names[key.name];
    out_.open('{').member("id", id).member("key", text).member("kind", kind).key("parent");
    parent == kNowhere ? out_.raw("null") : out_.value(parent);
    write_particulars(id, track);
    out_.key("lanes").open('[');
    for (const std::vector<LaneId>& rows : track.lanes) {
      for (const LaneId row : rows) {
        const Lane& lane = layout_.lanes[row];
        if (row == kNowhere || lane.kind == LaneKind::losses) continue;
        out_.open('{').member("kind", name_of(lane.kind)).member("row", lane.row).close('}');
      }
    }
    for (std::size_t row = 0; row < survey_.stacks.rows_of(id); ++row)
      out_.open('{').member("kind", kStackLane).member("row", row).close('}');
    out_.close(']').close('}');
  }

  const Survey& survey_;
  const Layout& layout_;
  JsonWriter& out_;
  std::vector<std::vector<TrackId>> children_;  // kNowhere's are the roots
  std::vector<bool> listed_ = std::vector<bool>(children_.size());
  std::vector<bool> is_program_ = listed_;
  std::map<std::pair<std::size_t, std::int32_t>, std::string_view> listed_names_;
};

}  // namespace

std::string_view name_of(LaneKind kind) {
  constexpr std::array<std::string_view, kLaneKinds> kNames = {
      "running", "irq", "state", "stalls", "spans", "counter", "marks", "losses"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string title_of(const Track& thread) {
  return thread.comm.empty() ? "thread" : thread.comm;
}

TrackId track_named_by(const Request& request, const Layout& layout) {
  return request.number("track", 1, std::ssize(layout.tracks) - 1);
}

TrackId machine_of(const Layout& layout, TrackId track) {
  return layout.find(TrackKey{.machine = layout.tracks[track].key.machine});
}

void answer_tracks(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  question.out.member("version", survey->layout.version).key("tracks").open('[');
  TrackList(*survey, question.out).write_children(kNowhere);
  question.out.close(']');
}

void answer_sync(const Question& question) {
  constexpr std::size_t kMostSamples = 2000;
  const Builder::Lease survey = question.builder.lease();
  const Track& track = survey->layout.tracks[track_named_by(question.request, survey->layout)];
  const Machine& machine = survey->timeline.machines[track.key.machine];
  JsonWriter& out = question.out.key("samples").open('[');
  if (machine.clock && !machine.clock->cpus.empty()) {
    const std::vector<ClockPoint>& points = machine.clock->cpus.front();
    const std::size_t step = (points.size() + kMostSamples - 1) / kMostSamples;
    for (std::size_t index = 0; index < points.size(); index += step) {
      const ClockPoint& point = points[index];
      // Samples may be older than the first event.
      out.open('{').member("time", wrapping_difference(point.ts, survey->origin));
      out.member("offset_ns", point.moved_ns).member("error_ns", point.error_ns).close('}');
    }
  }
  out.close(']');
}

}  // namespace weft::view
