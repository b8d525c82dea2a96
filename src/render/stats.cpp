#include "render/stats.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/escape.h"
#include "base/json_writer.h"
#include "base/units.h"
#include "output/span_fields.h"
#include "output/table.h"
#include "output/times.h"
#include "render/durations.h"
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

void add_times(Row& row, const Durations& of, bool timed) {
  for (const std::int64_t ns : {of.total, of.p50, of.p90, of.p99, of.max})
    row.push_back(duration_text(ns, timed));
}

// The groups with the most time, and the one with the slowest span.
std::string group_table(const GroupedSpans& spans, std::size_t most, bool timed) {
  std::vector<Row> rows = {{escaped(spans.name), "count", "total", "p50", "p90", "p99", "max"}};
  const auto slowest = std::ranges::max_element(
      spans.groups, {}, [](const SpanGroup& group) { return group.durations.max; });
  std::uint64_t count = spans.other_count;
  auto ns = static_cast<double>(spans.other_ns);
  for (const SpanGroup& group : spans.groups) {
    if (rows.size() <= most || &group == &*slowest) {
      add_times(rows.emplace_back(Row{"  " + shown(group.by, Notation::text),
                                      format_count(group.durations.count)}),
                group.durations, timed);
    } else {
      count += group.durations.count;
      ns += static_cast<double>(group.durations.total);
    }
  }
  if (count == 0) return table(rows);
  const std::size_t others = spans.groups.size() + 1 - rows.size();
  rows.push_back({fmt::format("  ({} left out)",
                              spans.other_count == 0 ? counted(others, "group") : "many groups"),
                  format_count(count), duration_text(whole_ns(ns), timed), "-", "-", "-", "-"});
  return table(rows);
}

// Saves of one recorder are one run.
std::size_t pooled_inputs(const Timeline& timeline) {
  std::set<std::size_t> inputs;
  for (const Part& part : timeline.parts) {
    if (has_spans(part)) inputs.insert(part.input);
  }
  return inputs.size();
}

std::string span_table(const Stats& stats, bool timed) {
  std::vector<Row> rows = {
      {"span", "count", "unmatched", "total", "p50", "p90", "p99", "max", "slowest at"}};
  for (const auto& [name, span] : stats.spans) {
    const Durations durations = durations_of(span.durations);
    Row& row = rows.emplace_back(
        Row{escaped(name), format_count(durations.count), format_count(span.unmatched)});
    if (durations.count != 0) {
      add_times(row, durations, timed);
      row.push_back(format_time(span.slowest_at, timed));
    }
    row.resize(rows[0].size(), "-");
  }
  return table(rows);
}

std::string open_table(const Stats& stats, bool timed) {
  std::vector<Row> rows = {{"never ended", "open", "oldest", "oldest at"}};
  for (const auto& [name, span] : stats.spans) {
    if (span.open == 0) continue;
    rows.push_back({escaped(name), format_count(span.open), duration_text(span.oldest_age, timed),
                    format_time(span.oldest_at, timed)});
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
  write_durations(out.open('{'), durations_of(span.durations)).member("unmatched", span.unmatched);
  out.member("open", span.open);
  if (span.open != 0) out.member("oldest_open_ns", span.oldest_age);
  out.close('}');
}

void write_groups(JsonWriter& out, const Groups& groups) {
  out.key("groups").open('[');
  for (const GroupedSpans& spans : groups) {
    for (const SpanGroup& group : spans.groups) {
      out.open('{').member("span", spans.name).key("by").raw(shown(group.by, Notation::json));
      write_durations(out, group.durations).close('}');
    }
  }
  out.close(']').key("left_out").open('[');
  for (const GroupedSpans& spans : groups) {
    if (spans.other_count == 0) continue;
    out.open('{').member("span", spans.name).member("count", spans.other_count);
    out.member("total_ns", spans.other_ns).close('}');
  }
  out.close(']');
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

std::string stats_as_text(const Stats& stats, const Groups* groups, const Timeline& timeline) {
  std::string text = headline(stats, timeline);
  if (const std::size_t inputs = pooled_inputs(timeline); inputs > 1) {
    text += fmt::format(
        "The spans of {} inputs are pooled. `weft compare` sets runs against each other.\n",
        inputs);
  }
  if (groups == nullptr) text += event_table(stats);
  // One trace without times does not take the unit from another's spans.
  const bool timed = std::ranges::all_of(
      timeline.parts, [](const Part& part) { return part.in_nanoseconds || !has_spans(part); });
  text += span_table(stats, timed) + open_table(stats, timed);
  if (groups != nullptr) {
    for (const GroupedSpans& spans : *groups)
      text += group_table(spans, std::max<std::size_t>(30 / groups->size(), 5), timed);
  }
  return text + loss_table(stats, timeline);
}

std::string stats_as_json(const Stats& stats, const Groups* groups, const Timeline& timeline) {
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
  out.close('}');
  if (const std::size_t inputs = pooled_inputs(timeline); inputs > 1) out.member("pooled", inputs);
  if (groups != nullptr) write_groups(out, *groups);
  out.key("losses").array(stats.losses, [&](const auto& loss) {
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
