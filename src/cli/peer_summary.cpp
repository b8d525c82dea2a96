#include "cli/peer_summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "analysis/vcpu_windows.h"
#include "base/escape.h"
#include "base/json_writer.h"
#include "base/units.h"
#include "clock/clock_sync.h"
#include "output/table.h"
#include "timeline/placement.h"

namespace weft::cli {
namespace {

bool interpolates(const PeerClock& clock) {
  return (clock.sync->table.flags & ShiftTable::kInterpolate) != 0;
}

// Positive if the peer's clock runs fast. For trace-cmd's files, from the first and last samples.
std::optional<double> drift_ppm(const PeerClock& clock) {
  if (!clock.protocol.empty()) return clock.sync->drift_ppm;
  const std::vector<ClockPoint>& points = clock.points_of(0);
  if (points.size() < 2 || points.back().ts == points.front().ts) return std::nullopt;
  return 0 - 1e6 * static_cast<double>(points.back().moved_ns) /
                 static_cast<double>(wrapping_difference(points.back().ts, points.front().ts));
}

// The least and the greatest bound, from the first measurement to the last.
std::optional<std::pair<std::int64_t, std::int64_t>> error_range(const PeerClock& clock) {
  std::optional<std::pair<std::int64_t, std::int64_t>> range;
  for (const ErrorSteps& errors : std::span(clock.errors).first(clock.cpus.size())) {
    for (const ErrorSteps::Step& step : errors.steps) {
      const auto [least, most] = range.value_or(std::pair(step.error_ns, step.error_ns));
      range = {std::min(least, step.error_ns), std::max(most, step.error_ns)};
    }
  }
  return range;
}

std::string samples_text(const ShiftTable& table) {
  std::uint64_t count = 0;
  for (const std::vector<ShiftSample>& samples : table.cpus) count += samples.size();
  return format_count(count) +
         (table.is_shared ? ", shared by all CPUs" : " for " + counted(table.cpus.size(), "CPU"));
}

std::string bound_text(const PeerClock& clock) {
  const auto range = error_range(clock);
  if (!range) return "not known";
  if (range->first == range->second) return "±" + format_duration(range->first);
  return fmt::format("±{} to ±{}", format_duration(range->first), format_duration(range->second));
}

std::string windows_text(const std::optional<WindowCheck>& check) {
  if (!check) return "not checked: the host's kvm_entry and kvm_exit were not recorded";
  std::string text =
      fmt::format("{} of {} outside their vCPU's kvm_entry..kvm_exit", format_count(check->outside),
                  counted(check->checked, "checked event"));
  if (check->outside == 0) return text;
  text += ", by at most " + format_duration(check->worst_ns);
  if (!check->beyond_error) return text;
  return text + fmt::format("; {} by more than the bound", format_count(*check->beyond_error));
}

std::string peer_as_text(const Timeline& timeline, const Machine& peer,
                         const std::optional<WindowCheck>& check) {
  std::string text =
      fmt::format("\n{}: a {}", escaped(peer.label()), peer.is_guest() ? "guest" : "peer");
  if (peer.recorder && !timeline.machines[*peer.recorder].name.empty())
    text += " of " + escaped(timeline.machines[*peer.recorder].name);
  text += '\n';
  const auto line = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<11}{}\n", key, escaped(value));
  };
  if (const std::optional<Manifest>& own = peer.manifest) {
    line("host", fmt::format("{}, {}", own->host, counted(own->cpu_count, "CPU")));
    line("clock", fmt::format("{} at {} Hz", own->clock.name, own->clock.scale.frequency()));
  }
  line("why not", peer.unsynchronised);
  line("cut short", peer.ended_early);
  if (peer.clock) {
    const PeerClock& clock = *peer.clock;
    const ClockSync& sync = *clock.sync;
    line("protocol", clock.protocol.empty() ? "not stated" : clock.protocol);
    line("", sync.note);
    line("flags", fmt::format("{:#x} ({})", sync.table.flags,
                              interpolates(clock) ? "interpolate" : "do not interpolate"));
    line("samples", samples_text(sync.table));
    if (sync.probes != 0) {
      line("probes", fmt::format("{}; the quickest took {}", format_count(sync.probes),
                                 format_duration(static_cast<std::int64_t>(sync.round_trip_ns))));
    }
    if (const std::optional<double> drift = drift_ppm(clock))
      line("drift", fmt::format("{:+.3f} ppm", *drift));
    line("steps", joined(sync.steps, ", ",
                         [](const ClockStep& step) { return format_duration(step.size_ns); }));
    line("bound", bound_text(clock));
  }
  line("vCPUs", joined(peer.vcpu_threads, ", ", [](std::int32_t thread) {
         return thread == kNoThread ? std::string("unknown") : fmt::format("thread {}", thread);
       }));
  if (peer.is_guest()) line("windows", windows_text(check));
  return text;
}

void write_samples(JsonWriter& out, const PeerClock& clock, std::size_t list) {
  const ShiftTable& table = clock.sync->table;
  out.open('{').key("cpu").value(table.is_shared ? std::nullopt : std::optional(list));
  out.key("samples").open('[');
  for (std::size_t i = 0; i < clock.cpus[list].size(); ++i) {
    const ClockPoint& point = clock.cpus[list][i];
    const ShiftSample& sample = table.cpus[list][i];
    out.open('{').member("ts", point.ts).member("moved_ns", point.moved_ns);
    out.member("error_ns", point.error_ns).member("time", static_cast<std::uint64_t>(sample.time));
    out.member("offset", sample.offset).member("scaling", sample.scaling);
    out.member("fraction_bits", sample.fraction_bits).close('}');
  }
  out.close(']').close('}');
}

void write_peer(JsonWriter& out, const Machine& peer, const std::optional<WindowCheck>& check) {
  out.open('{').member("name", peer.name);
  if (!peer.is_synchronised()) out.member("unsynchronised", true);
  if (!peer.ended_early.empty()) out.member("ended_early", true);
  if (!peer.vcpu_threads.empty()) out.key("vcpu_threads").array(peer.vcpu_threads);
  if (check) {
    out.key("windows")
        .open('{')
        .member("checked", check->checked)
        .member("outside", check->outside);
    out.member("beyond_error", check->beyond_error).member("worst_ns", check->worst_ns).close('}');
  }
  if (peer.clock) {
    const PeerClock& clock = *peer.clock;
    if (!clock.protocol.empty()) out.member("protocol", clock.protocol);
    out.member("flags", clock.sync->table.flags).member("drift_ppm", drift_ppm(clock));
    if (const auto range = error_range(clock)) out.member("max_error_ns", range->second);
    out.key("cpus").open('[');
    for (std::size_t list = 0; list < clock.cpus.size(); ++list) write_samples(out, clock, list);
    out.close(']');
  }
  out.close('}');
}

}  // namespace

std::string peers_as_text(const Timeline& timeline, Progress& progress) {
  const auto checks = check_vcpu_windows(timeline, progress);
  std::string text;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    if (timeline.machines[i].is_peer)
      text += peer_as_text(timeline, timeline.machines[i], checks[i]);
  }
  return text;
}

std::string peers_as_json(const Timeline& timeline, Progress& progress) {
  const auto checks = check_vcpu_windows(timeline, progress);
  JsonWriter out;
  out.open('{').key("peers").open('[');
  for (std::size_t i = 0; i < checks.size(); ++i) {
    if (timeline.machines[i].is_peer) write_peer(out, timeline.machines[i], checks[i]);
  }
  return out.close(']').close('}').line();
}

}  // namespace weft::cli
