#include "timeline/saves.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "event/event_type.h"
#include "formats/formats.h"
#include "recording/ending.h"

namespace weft {
namespace {

// One stream through several saves, the oldest first. Each save has all of it from some time on.
class Sequel final : public Source {
 public:
  // A save may have the stream in several files, which are added in order.
  void add(std::unique_ptr<Source> file, std::size_t save) {
    files_.push_back(std::move(file));
    save_of_.push_back(save);
  }

  bool read(Batch& batch, std::size_t limit) override {
    while (current_ < files_.size()) {
      if (!files_[current_]->read(batch, limit)) {
        if (++current_ < files_.size() && save_of_[current_] == save_of_[current_ - 1]) continue;
        known_until_ = last_;
        known_count_ = std::max(known_count_, std::exchange(count_, 0));
        continue;
      }
      std::size_t kept = 0;
      for (Event event : batch.events) {
        if (is_new(event, batch.storage)) batch.events[kept++] = event;
      }
      batch.events.resize(kept);
      if (kept == 0) continue;
      last_ = batch.events.back().ts;
      return true;
    }
    return false;
  }

  void seek(std::int64_t ts) override {
    is_counted_ = false;
    for (const auto& file : files_) file->seek(ts);
  }
  std::uint64_t bytes_total() const override { return sum(&Source::bytes_total); }
  std::uint64_t bytes_done() const override { return sum(&Source::bytes_done); }

 private:
  std::uint64_t sum(std::uint64_t (Source::*bytes)() const) const {
    std::uint64_t total = 0;
    for (const auto& file : files_) total += (*file.*bytes)();
    return total;
  }

  // What a save has had overwritten is lost only as far as no earlier one has it.
  bool is_new(Event& event, std::shared_ptr<const void>& storage) {
    const bool is_loss = event.type->kind == Kind::lost;
    const std::uint64_t count_before = count_;
    count_ += is_loss ? event.loss().count.value_or(0) : 1;
    is_counted_ = is_counted_ && (!is_loss || event.loss().count);
    if (!known_until_) return true;
    if (!is_loss || event.loss().reason != LossReason::overwritten) return event.ts > *known_until_;
    if (std::max(event.ts, event.loss().until) <= *known_until_) return false;
    if (is_counted_ && count_ <= known_count_) return false;
    auto rest =
        std::make_shared<std::pair<Loss, std::shared_ptr<const void>>>(event.loss(), storage);
    rest->first.count.reset();
    if (is_counted_) rest->first.count = count_ - std::max(known_count_, count_before);
    event.packet = &rest->first;
    event.ts = std::max(event.ts, *known_until_);
    storage = std::move(rest);
    return true;
  }

  std::vector<std::unique_ptr<Source>> files_;
  std::vector<std::size_t> save_of_;
  std::size_t current_ = 0;
  std::optional<std::int64_t> last_;         // of the events given so far
  std::optional<std::int64_t> known_until_;  // of those from earlier saves
  // Events, lost or not, since the recorder started: in this save so far, and in the earlier ones.
  std::uint64_t count_ = 0;
  std::uint64_t known_count_ = 0;
  bool is_counted_ = true;
};

// The same in every save. A CTF stream's place ends with its id, whose upper half is its ring. The
// lower half counts the ring's files, which each save cuts in its own way.
std::tuple<std::string, std::int32_t, std::uint64_t> identity_of(const Stream& stream) {
  const std::string& place = stream.babeltrace_place;
  const std::uint64_t id = std::strtoull(place.c_str() + (place.rfind(' ') + 1), nullptr, 10);
  return {stream.instance, stream.cpu, id >> 32};
}

// Its events point to the traces of the single saves, so those share its index.
class JoinedTrace final : public Trace {
 public:
  JoinedTrace(std::vector<std::unique_ptr<Trace>> saves, std::uint32_t place)
      : Trace(*saves.back()), saves_(std::move(saves)) {
    index = place;
    for (std::size_t save = 0; save < saves_.size(); ++save) {
      Trace& trace = *saves_[save];
      trace.index = place;
      types_.insert(types_.end(), trace.types().begin(), trace.types().end());
      comms.insert(trace.comms.begin(), trace.comms.end());
      groups.insert(trace.groups.begin(), trace.groups.end());
      const std::vector<std::unique_ptr<Source>> sources = trace.open_sources({.raw = true});
      for (std::size_t source = 0; source < sources.size(); ++source) {
        if (Batch batch; sources[source]->read(batch, 1)) {
          streams_[identity_of(batch.events[0].stream())].emplace_back(save, source);
        }
      }
    }
  }

  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const override {
    std::vector<std::vector<std::unique_ptr<Source>>> opened;
    opened.reserve(saves_.size());
    for (const auto& save : saves_) opened.push_back(save->open_sources(time));
    std::vector<std::unique_ptr<Source>> sources;
    for (const auto& [identity, places] : streams_) {
      auto sequel = std::make_unique<Sequel>();
      for (const auto& [save, source] : places) sequel->add(std::move(opened[save][source]), save);
      sources.push_back(std::move(sequel));
    }
    return sources;
  }

  const std::vector<const EventType*>& types() const override { return types_; }
  std::string describe() const override { return saves_.back()->describe(); }
  std::string_view symbol_at(std::uint64_t address) const override {
    return saves_.back()->symbol_at(address);
  }

 private:
  std::vector<std::unique_ptr<Trace>> saves_;
  std::vector<const EventType*> types_;
  std::map<decltype(identity_of({})), std::vector<std::pair<std::size_t, std::size_t>>> streams_;
};

// A recorder reads its clocks once, when it starts.
bool have_one_recorder(const Input& a, const Input& b) {
  if (!a.manifest || !b.manifest || a.offset != b.offset) return false;
  const auto start_of = [](const Manifest& manifest) {
    return std::tie(manifest.boot_id, manifest.clock.anchor, manifest.clock.anchor_wall_ns);
  };
  return (a.manifest->save_number != 0 || b.manifest->save_number != 0) &&
         start_of(*a.manifest) == start_of(*b.manifest);
}

bool are_copies(const Timeline& timeline, const Part& a, const Part& b) {
  const Input& one = timeline.input_of(a);
  const Input& other = timeline.input_of(b);
  if (a.input == b.input) return false;
  if (!one.manifest && !other.manifest) {
    return one.offset == other.offset && are_pieces(*a.trace, *b.trace);
  }
  return have_one_recorder(one, other) &&
         timeline.machine_of(a).is_peer == timeline.machine_of(b).is_peer && a.host == b.host &&
         a.trace->traits.tool == b.trace->traits.tool;
}

}  // namespace

void join_saves(Timeline& timeline, Problems& problems) {
  std::vector<std::vector<Part>> groups;
  for (Part& part : std::exchange(timeline.parts, {})) {
    auto group = std::ranges::find_if(groups, [&](const std::vector<Part>& copies) {
      return are_copies(timeline, copies[0], part);
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(std::move(part));
  }
  for (std::vector<Part>& copies : groups) {
    // The final recording has the number 0, which wraps around to the last place.
    std::ranges::stable_sort(copies, {}, [&](const Part& part) {
      const std::optional<Manifest>& manifest = timeline.input_of(part).manifest;
      return manifest ? manifest->save_number - 1 : 0;
    });
    const auto index = static_cast<std::uint32_t>(timeline.parts.size());
    Part& latest = copies.back();
    if (copies.size() > 1 && !timeline.input_of(latest).manifest) {
      std::vector<const Trace*> pieces;
      pieces.reserve(copies.size());
      for (const Part& copy : copies) pieces.push_back(copy.trace.get());
      latest.trace = open_as_one(pieces, problems);
    } else if (copies.size() > 1) {
      std::vector<std::unique_ptr<Trace>> traces;
      std::vector<ThreadRecord> threads;
      decltype(Part::samples) samples;
      for (Part& copy : copies) {
        latest.saves.push_back({copy.trace.get(), copy.input});
        traces.push_back(std::move(copy.trace));
        std::ranges::move(copy.threads, std::back_inserter(threads));
        std::ranges::move(copy.samples, std::back_inserter(samples));
      }
      latest.trace = std::make_unique<JoinedTrace>(std::move(traces), index);
      latest.threads = std::move(threads);
      latest.samples = std::move(samples);
    }
    latest.trace->index = index;
    timeline.parts.push_back(std::move(latest));
  }
}

std::vector<std::int64_t> trigger_durations(const Timeline& timeline, const Part& part) {
  std::vector<std::int64_t> durations;
  for (const Input& input : timeline.inputs) {
    if (!have_one_recorder(input, timeline.input_of(part))) continue;
    if (const std::int64_t ns = read_ending(input.path).trigger_ns; ns > 0) durations.push_back(ns);
  }
  return durations;
}

}  // namespace weft
