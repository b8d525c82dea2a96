#include "recording/origin.h"

#include <algorithm>

#include "event/time_range.h"

namespace weft {
namespace {

// No peer starts further than this from its recorder.
constexpr std::int64_t kLongestLead = 60'000'000'000;

}  // namespace

RecordingClock assumed_clock(std::span<const Trace* const> traces, const RecordingClock& recorder) {
  RecordingClock clock{.anchor_wall_ns = recorder.anchor_wall_ns};
  if (traces.empty()) return clock;
  clock.name = traces.front()->clock.name;
  if (clock.name == recorder.name) clock.scale = recorder.scale;
  clock.anchor = static_cast<Ticks>(peek_first_time(*traces.front(), {.raw = true}).value_or(0));
  return clock;
}

Ticks guessed_anchor(const RecordingClock& peer, const RecordingClock& recorder) {
  const __int128 later = __int128{peer.anchor_wall_ns} - recorder.anchor_wall_ns;
  if (later < -kLongestLead || later > kLongestLead) return recorder.anchor;
  const auto anchor = static_cast<std::uint64_t>(recorder.anchor);
  const std::uint64_t ticks =
      recorder.scale.ticks_in(static_cast<std::int64_t>(later < 0 ? -later : later));
  return Ticks{later < 0 ? anchor - std::min(anchor, ticks) : anchor + ticks};
}

ShiftTable guessed_shift(const RecordingClock& peer, const RecordingClock& recorder) {
  using Wide = unsigned __int128;
  constexpr std::uint32_t kFractionBits = 48;
  const Wide ratio = (Wide{peer.scale.mult} << (kFractionBits + recorder.scale.shift)) /
                     (Wide{recorder.scale.mult} << peer.scale.shift);
  ShiftSample sample{static_cast<PeerTicks>(peer.anchor), 0,
                     static_cast<std::uint64_t>(std::clamp<Wide>(ratio, 1, UINT64_MAX)),
                     kFractionBits};
  const Ticks scaled = CpuShift({&sample, 1}, false).to_recorder(sample.time);
  sample.offset =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(guessed_anchor(peer, recorder)) -
                                static_cast<std::uint64_t>(scaled));
  return {.cpus = {{sample}}, .is_shared = true};
}

void OriginFinder::add_own(const Trace& trace) {
  own_ = earlier(own_, peek_first_time(trace, {.raw = true}));
}

void OriginFinder::add_peers(const Trace& trace, const ShiftTable& shift) {
  const auto start = static_cast<std::uint64_t>(
      std::min(static_cast<std::int64_t>(anchor_), own_.value_or(INT64_MAX)));
  // An origin has no sign.
  const auto floor =
      static_cast<std::int64_t>(start - std::min(start, scale_.ticks_in(kLongestLead)));
  const TimeOptions in_ticks{.rescale = TimeOptions::Rescale{}, .shift = &shift};
  peers_ = earlier(peers_, peek_first_time(trace, in_ticks, floor));
}

std::optional<Ticks> OriginFinder::origin() const {
  const std::optional<std::int64_t> first = earlier(own_, peers_);
  return first ? std::optional(static_cast<Ticks>(*first)) : std::nullopt;
}

}  // namespace weft
