#include "formats/perf/named_stacks.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/units.h"

namespace weft::perf {
namespace {

constexpr std::int64_t kLongestTick = kSecond;

std::string_view bytes_of_words(std::span<const std::uint32_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

}  // namespace

TimePipeline pipeline_for(std::int32_t cpu, const TimeOptions& time) {
  if (time.raw) return {};
  const CpuShift shift = time.shift != nullptr ? time.shift->for_cpu(std::max(cpu, 0)) : CpuShift();
  const TimeOptions::Rescale rescale = time.rescale.value_or(TimeOptions::Rescale());
  return {shift, Ticks{rescale.origin}, {rescale.mult, rescale.shift}, time.offset};
}

std::string_view NamedStacks::stack_of(const Event& event) const {
  return event.type->kind == Kind::lost ? "" : bytes_of_words(index_.places_of(event.detail));
}

std::vector<Frame> NamedStacks::frames_of(std::string_view stack) const {
  std::vector<Frame> frames;
  for (; !stack.empty(); stack.remove_prefix(sizeof(PlaceId))) {
    for (const std::uint32_t frame : names().frames_at(load<PlaceId>(stack.data())))
      frames.push_back(names().frames[frame]);
  }
  return frames;
}

void NamedStacks::set_text(const Event& event, std::string& out) const {
  const PlaceNames& all = names();
  out.clear();
  for (const PlaceId place : index_.places_of(event.detail)) {
    for (const std::uint32_t frame : all.frames_at(place))
      out += all.texts[frame].view().substr(out.empty() ? PlaceNames::kSeparator.size() : 0);
  }
}

void NamedStacks::append_escaped_text(const Event& event, TextBuffer& out) const {
  const PlaceNames& all = names();
  const Snippet* const texts = all.escaped_texts.data();
  bool is_first = true;
  for (const PlaceId place : index_.places_of(event.detail)) {
    for (const std::uint32_t frame : all.frames_at(place)) {
      if (std::exchange(is_first, false)) {
        out.append(texts[frame].view().substr(PlaceNames::kSeparator.size()));
      } else {
        out.append(texts[frame]);
      }
    }
  }
}

SampleChunk NamedStacks::chunk_of(std::span<const Tick> ticks) const {
  const PlaceNames& all = names();
  SampleChunk chunk;
  std::unordered_map<std::string_view, std::uint32_t> activities;  // by thread and stack
  FlatMap<std::uint32_t> frames;
  std::uint64_t words = 0;
  for (const Tick& tick : ticks) {
    const auto key = index_.stacks.subspan(tick.stack + 1, index_.stacks[tick.stack] + 1);
    words += key.size();
    const auto [entry, is_new] = activities.try_emplace(bytes_of_words(key), activities.size());
    const std::uint64_t period = load<SampleFields>(index_.fields_of(tick.stack)).period;
    const auto ns = static_cast<std::uint64_t>(
        std::min<double>(static_cast<double>(period) * index_.ns_per_period, kLongestTick));
    // Without times, all lie at the start.
    const std::uint64_t end = std::max(tick.time, ns);
    chunk.samples.push_back({end - ns, end, entry->second});
    if (!is_new) continue;
    const ThreadRecord& thread = index_.threads[key[0]];
    Activity& activity = chunk.activities.emplace_back(
        Activity{thread.pid, thread.tid, thread.comm, Activity::State::on_cpu});
    activity.stack.reserve(key.size());
    for (const PlaceId place : key.subspan(1)) {
      for (const std::uint32_t frame : all.frames_at(place)) {
        activity.stack.push_back(frames.get(frame, [&] {
          chunk.frames.push_back(all.frames[frame]);
          return static_cast<std::uint32_t>(chunk.frames.size() - 1);
        }));
      }
    }
  }
  file_.note_reading(ticks.size_bytes() + words * sizeof(PlaceId));
  return chunk;
}

void NamedStacks::read_samples(const TimeOptions& time, std::int64_t from, std::int64_t to,
                               const std::function<void(const SampleChunk&)>& visit) const {
  constexpr std::size_t kTicksInChunk = 1 << 15;
  const std::deque<Attr>& attrs = file_.header.attrs;
  const auto other = std::ranges::find_if(attrs, [](const Attr& attr) {
    return attr.unit() == Attr::Unit::other && attr.type != PERF_TYPE_TRACEPOINT &&
           !attr.is_dummy();
  });
  if (!has_samples() && other != attrs.end()) {
    file_.problems.warn(fmt::format(
        "{}: samples of {} stand for no time, so only `weft report` shows their stacks\nFor time, "
        "record cycles or cpu-clock.",
        file_.path, other->name));
  }
  TimePipeline pipeline = pipeline_for(kNoCpu, time);
  const auto first_from = [&](std::int64_t ts) {
    return std::ranges::partition_point(index_.ticks, [&](const Tick& tick) {
      return static_cast<std::int64_t>(pipeline.from_stored(PeerTicks{tick.time})) < ts;
    });
  };
  const auto first = first_from(from);
  const auto end =
      to > INT64_MAX - kLongestTick ? index_.ticks.end() : first_from(to + kLongestTick);
  for (std::span<const Tick> rest(first, std::max(first, end)); !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kTicksInChunk);
    visit(chunk_of(rest.first(count)));
    rest = rest.subspan(count);
  }
}

}  // namespace weft::perf
