#include "render/stats.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/json_writer.h"
#include "base/units.h"
#include "output/table.h"
#include "output/times.h"
#include "timeline/placement.h"

namespace weft {
namespace {

std::string whole_from_note(std::string_view name, std::int64_t ts) {
  return fmt::format("Older events of {} were overwritten; no stream lacks any from {} on.\n",
                     escaped(name), format_time(ts, true));
}

// Of each recording and each peer that had events overwritten.
std::map<std::string, std::int64_t> whole_from_times(const Timeline& timeline) {
  std::map<std::string, std::int64_t> times;
  const auto add = [&](const std::string& name, std::int64_t ts) {
    std::int64_t& latest = times.try_emplace(name, ts).first->second;
    latest = std::max(latest, ts);
  };
  for (const Input& input : timeline.inputs) {
    if (input.manifest && input.manifest->whole_from)
      add(input.name, input.time_of(*input.manifest->whole_from));
  }
  for (const Part& part : timeline.parts) {
    const Machine& peer = timeline.machine_of(part);
    if (peer.manifest && peer.manifest->whole_from)
      add(peer.name, timeline.time_of(*peer.manifest->whole_from, part));
  }
  return times;
}

std::string headline(const Stats& stats, const Timeline& timeline) {
  std::string text = counted(stats.events, "event");
  if (stats.first < stats.last) {
    const bool timed = in_nanoseconds(timeline);
    if (timed) text += " in " + format_duration(wrapping_difference(stats.last, stats.first));
    text +=
        fmt::format(" ({} to {})", format_time(stats.first, timed), format_time(stats.last, timed));
  }
  std::uint64_t uncounted = 0;
  for (const auto& [place, losses] : stats.losses) uncounted += losses.uncounted;
  text += fmt::format(", {} lost", stats.losses.empty() ? "none" : format_count(stats.lost));
  if (uncounted != 0) text += fmt::format(", and {} of unknown size", counted(uncounted, "gap"));
  text += '\n';
  for (const auto& [name, ts] : whole_from_times(timeline)) text += whole_from_note(name, ts);
  return text + unsynchronised_as_text(names_of_unsynchronised(timeline.machines));
}

std::string event_table(const Stats& stats) {
  std::vector<std::pair<std::string, std::uint64_t>> counts(stats.by_name.begin(),
                                                            stats.by_name.end());
  std::stable_sort(counts.begin(), counts.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<Row> rows = {{"event", "count", "share"}};
  for (const auto& [name, count] : counts) {
    const double share = static_cast<double>(count) / static_cast<double>(stats.events);
    rows.push_back({escaped(name), format_count(count), fmt::format("{:.1f}%", 100 * share)});
  }
  return table(rows);
}

std::string span_table(const Stats& stats) {
  std::vector<Row> rows = {
      {"span", "count", "unmatched", "total", "p50", "p90", "p99", "max", "slowest at"}};
  for (const auto& [name, span] : stats.spans) {
    const Histogram& durations = span.durations;
    Row& row = rows.emplace_back(
        Row{escaped(name), format_count(durations.count()), format_count(span.unmatched)});
    if (durations.count() != 0) {
      row.push_back(format_duration(static_cast<std::int64_t>(std::min(durations.total(), 9e18))));
      for (const unsigned percent : {50, 90, 99, 100}) {
        row.push_back(format_duration(static_cast<std::int64_t>(durations.percentile(percent))));
      }
      row.push_back(format_time(span.slowest_at, true));
    }
    row.resize(rows[0].size(), "-");
  }
  return table(rows);
}

std::string open_table(const Stats& stats) {
  std::vector<Row> rows = {{"never ended", "open", "oldest", "oldest at"}};
  for (const auto& [name, span] : stats.spans) {
    if (span.open == 0) continue;
    rows.push_back({escaped(name), format_count(span.open), format_duration(span.oldest_age),
                    format_time(span.oldest_at, true)});
  }
  return table(rows);
}

std::string loss_table(const Stats& stats, const Timeline& timeline) {
  std::vector<Row> rows = {{"lost in", "reason", "events", "gaps", "from", "to"}};
  for (const auto& [place, losses] : stats.losses) {
    const Part& part = timeline.parts[place.part];
    std::string where = timeline.inputs.size() > 1 ? timeline.input_of(part).name + " " : "";
    if (timeline.machine_of(part).is_peer) where += part.host + " ";
    where += name_of(place.domain);
    if (!place.instance.empty()) where += " " + place.instance;
    if (place.cpu != kNoCpu) where += fmt::format(" CPU {}", place.cpu);
    rows.push_back({escaped(where), std::string(name_of(place.reason)),
                    format_count(losses.events) + (losses.uncounted != 0 ? "+" : ""),
                    format_count(losses.gaps), format_time(losses.from, part.in_nanoseconds),
                    format_time(losses.to, part.in_nanoseconds)});
  }
  return table(rows, 2);
}

void write_span(JsonWriter& out, const SpanStats& span) {
  const Histogram& durations = span.durations;
  out.open('{').member("count", durations.count()).member("unmatched", span.unmatched);
  for (const auto& [key, percent] : {std::pair("p50_ns", 50), {"p99_ns", 99}, {"max_ns", 100}}) {
    durations.count() != 0 ? out.member(key, durations.percentile(percent))
                           : out.key(key).raw("null");
  }
  out.member("open", span.open);
  if (span.open != 0) out.member("oldest_open_ns", span.oldest_age);
  out.close('}');
}

void write_loss(JsonWriter& out, const LossPlace& place, const LossStats& losses,
                const Part& part) {
  out.open('{');
  if (!part.host.empty()) out.member("host", part.host);
  out.member("source", name_of(place.domain));
  if (place.cpu != kNoCpu) out.member("cpu", place.cpu);
  out.member("reason", name_of(place.reason)).member("count", losses.events);
  out.member("gaps", losses.gaps).member("uncounted_gaps", losses.uncounted);
  out.member("from", losses.from).member("to", losses.to).close('}');
}

std::string describe_recording(const Input& input) {
  const Manifest& manifest = *input.manifest;
  const RecordingClock& clock = manifest.clock;
  std::string text = fmt::format("{}: a recording, {}\n", input.path,
                                 manifest.finished ? "finished" : "unfinished");
  const auto line = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<11}{}\n", key, value);
  };
  line("command", joined(manifest.command, " ", escaped));
  line("host", fmt::format("{}, {}", manifest.host, counted(manifest.cpu_count, "CPU")));
  line("boot", manifest.boot_id);
  line("clock", fmt::format("{} at {} Hz (ticks * {} >> {} is ns)", clock.name,
                            clock.scale.frequency(), clock.scale.mult, clock.scale.shift));
  line("", clock.note);
  line("anchor",
       fmt::format("tick {} is {}", static_cast<std::uint64_t>(clock.anchor),
                   CalendarClock(CalendarClock::Style::rfc3339).text(clock.anchor_wall_ns)));
  if (input.time.rescale) line("origin", fmt::format("tick {}", input.time.rescale->origin));
  line("when full", manifest.when_full);
  if (manifest.max_size != 0) line("max size", format_size(manifest.max_size));
  line("events", format_count(manifest.events));
  line("lost", joined(manifest.lost, ", ", [](const auto& lost) {
         return fmt::format("{} {}", format_count(lost.second), lost.first);
       }));
  line("saved for", manifest.trigger);
  if (manifest.merged_triggers != 0) {
    line("", "and " + counted(manifest.merged_triggers, "further request"));
  }
  if (manifest.whole_from) text += whole_from_note(input.name, input.time_of(*manifest.whole_from));
  return text + "\n";
}

}  // namespace

std::string unsynchronised_as_text(const std::vector<std::string>& names) {
  return joined(names, "", [](const std::string& name) {
    return escaped(name) + " is not synchronised: its place in time is a guess.\n";
  });
}

std::string stats_as_text(const Stats& stats, const Timeline& timeline) {
  return headline(stats, timeline) + event_table(stats) + span_table(stats) + open_table(stats) +
         loss_table(stats, timeline);
}

std::string stats_as_json(const Stats& stats, const Timeline& timeline) {
  std::optional<std::int64_t> whole_from;
  for (const auto& [name, ts] : whole_from_times(timeline))
    whole_from = std::max(whole_from.value_or(INT64_MIN), ts);
  JsonWriter out;
  out.open('{').member("events", stats.events).member("lost", stats.lost);
  out.member("whole_from", whole_from);
  const std::vector<std::string> adrift = names_of_unsynchronised(timeline.machines);
  if (!adrift.empty()) out.key("unsynchronised").array(adrift);
  out.key("by_name").open('{');
  for (const auto& [name, count] : stats.by_name) out.member(name, count);
  out.close('}').key("spans").open('{');
  for (const auto& [name, span] : stats.spans) write_span(out.key(name), span);
  out.close('}').key("losses").array(stats.losses, [&](const auto& loss) {
    write_loss(out, loss.first, loss.second, timeline.parts[loss.first.part]);
  });
  return out.close('}').line();
}

std::string describe(const Timeline& timeline) {
  TextBuffer text;
  for (const Input& input : timeline.inputs) {
    if (input.manifest) text.append(describe_recording(input));
    for (const Part& part : timeline.parts) {
      if (&timeline.input_of(part) != &input) continue;
      text.append(part.trace->path + ": " + part.trace->describe());
      if (part.time.offset != 0) {
        text.append(fmt::format("On this timeline its times move by {} ns.\n", part.time.offset));
      }
      if (&part != &timeline.parts.back()) text.append('\n');
    }
  }
  make_safe_for_terminal(text, 0);
  return std::string(text.view());
}

}  // namespace weft
