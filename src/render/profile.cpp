#include "render/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/escape.h"
#include "base/json_writer.h"
#include "base/units.h"
#include "output/table.h"
#include "output/times.h"
#include "render/durations.h"
#include "render/stats.h"

namespace weft {
namespace {

using Entry = Profile::Entry;
using Entries = std::vector<const Entry*>;
using StackTotals = std::vector<std::pair<std::uint32_t, Profile::StackTotal>>;

constexpr std::size_t kStacksInText = 3;

// Each cell is four times as wide as the one before. The first is all below 64 ns, and the last all
// from 2^30 ns.
constexpr std::string_view kAxis = "|ns us   ms   s|";
constexpr std::size_t kCells = kAxis.size() - 2;

std::string_view name_of(PairKind kind) {
  constexpr std::array<std::string_view, kPairKinds> kNames = {
      "span",    "hook", "syscall", "function",     "wakeup", "preempted",
      "blocked", "irq",  "softirq", "softirq_wait", "stall"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string sketch(const Profile::Figures& figures) {
  constexpr std::string_view kMarks = ".:+*#";
  std::array<double, kCells> cells{};
  for (const auto& [width, count] : figures.by_width) {
    const std::size_t cell = (std::max(width, 5U) - 5) / 2;
    cells.at(std::min(cell, kCells - 1)) += static_cast<double>(count);
  }
  const double highest = *std::max_element(cells.begin(), cells.end());
  std::string text = "|";
  for (const double count : cells) {
    text += count == 0 ? ' ' : kMarks[static_cast<std::size_t>(count / highest * 4)];
  }
  return text + '|';
}

Row heading(Row row) {
  for (const char* title : {"kind", "name", "count", "total", "p50", "p99", "max", "max at"}) {
    row.emplace_back(title);
  }
  row.emplace_back(kAxis);
  return row;
}

Row row_of(Row row, const Entry& entry, const Profile& profile, bool timed) {
  const Profile::Name& name = profile.names[entry.name];
  const Profile::Figures figures = entry.figures();
  row.emplace_back(name_of(name.kind));
  row.push_back(escaped(name.text));
  row.push_back(format_count(entry.count()));
  row.push_back(duration_text(whole_ns(entry.total()), timed));
  for (const std::uint64_t duration : {figures.p50, figures.p99, figures.max}) {
    row.push_back(duration_text(static_cast<std::int64_t>(duration), timed));
  }
  row.push_back(format_time(entry.max_at, timed));
  row.push_back(sketch(figures));
  return row;
}

std::string task_text(const ThreadInfo& task) {
  if (task.tid == kNoThread) return "(any task)";
  return fmt::format("{}-{}", task.comm.empty() ? "<...>" : escaped(task.comm), task.tid);
}

// By kind, and then the largest total first.
bool comes_before(const Entry& a, const Entry& b, const Profile& profile) {
  const auto rank = [&](const Entry& entry) {
    const Profile::Name& name = profile.names[entry.name];
    return std::tuple(name.kind, -entry.total(), std::string_view(name.text), entry.task);
  };
  return rank(a) < rank(b);
}

Entries by_task(const Profile& profile) {
  Entries entries;
  for (const Entry& entry : profile.entries) entries.push_back(&entry);
  std::sort(entries.begin(), entries.end(), [&](const Entry* a, const Entry* b) {
    if (a->task == b->task) return comes_before(*a, *b, profile);
    const ThreadInfo& one = profile.tasks[a->task];
    const ThreadInfo& other = profile.tasks[b->task];
    return std::tie(profile.hosts[one.part], one.tid, a->task) <
           std::tie(profile.hosts[other.part], other.tid, b->task);
  });
  return entries;
}

StackTotals largest_first(const Entry& entry) {
  StackTotals stacks(entry.stacks.begin(), entry.stacks.end());
  std::stable_sort(stacks.begin(), stacks.end(),
                   [](const auto& a, const auto& b) { return a.second.total > b.second.total; });
  return stacks;
}

std::string headline(const Profile& profile) {
  std::uint64_t pairs = 0;
  for (const Entry& entry : profile.entries) pairs += entry.count();
  std::string text =
      fmt::format("{} from {}, ", counted(pairs, "pair"), counted(profile.events, "event"));
  if (profile.gaps == 0) {
    text += "none lost\n";
  } else if (profile.lost == 0) {
    text += counted(profile.gaps, "gap") + " of unknown size\n";
  } else {
    text +=
        fmt::format("{} lost in {}\n", format_count(profile.lost), counted(profile.gaps, "gap"));
  }
  if (profile.dropped != 0) {
    text += fmt::format("Dropped {} whose end may be missing.\n",
                        counted(profile.dropped, "open pair"));
  }
  if (profile.missing_switches != 0) {
    text += fmt::format(
        "Task switches are missing in {}: trust off-CPU times only for tasks that were traced "
        "throughout.\n",
        counted(profile.missing_switches, "place"));
  }
  if (profile.too_many_entries) text += "There are too many tasks; later ones are (any task).\n";
  if (profile.too_many_stacks) text += "There are too many stacks; later ones are left out.\n";
  return text + unsynchronised_as_text(profile.unsynchronised);
}

std::string all_tasks_table(const Profile& profile, bool timed) {
  std::vector<Entry> sums(profile.names.size());
  std::vector<std::uint64_t> longest(sums.size());
  for (const Entry& entry : profile.entries) {
    Entry& sum = sums[entry.name];
    if (sum.count() == 0) sum.durations = profile.names[entry.name].ended;
    sum.name = entry.name;
    sum.durations.add(entry.durations);
    if (entry.max() < longest[entry.name]) continue;
    longest[entry.name] = entry.max();
    sum.max_at = entry.max_at;
  }
  std::erase_if(sums, [](const Entry& sum) { return sum.count() == 0; });
  std::sort(sums.begin(), sums.end(),
            [&](const Entry& a, const Entry& b) { return comes_before(a, b, profile); });
  std::vector<Row> rows = {heading({})};
  for (const Entry& sum : sums) rows.push_back(row_of({}, sum, profile, timed));
  return table(rows, 2);
}

std::string stacks_text(const Entry& entry, const Profile& profile, bool timed) {
  const StackTotals stacks = largest_first(entry);
  const Profile::Name& name = profile.names[entry.name];
  const std::string pair = fmt::format("{} {}", name_of(name.kind), escaped(name.text));
  std::string text;
  for (std::size_t i = 0; i < std::min(kStacksInText, stacks.size()); ++i) {
    const auto& [stack, sum] = stacks[i];
    text += fmt::format("  {}: {} in {}, from\n", pair, duration_text(whole_ns(sum.total), timed),
                        counted(sum.count, "pair"));
    for (const Frame& frame : profile.stacks[stack])
      text += "    " + escaped(frame.function) + '\n';
  }
  if (stacks.size() > kStacksInText) {
    text += fmt::format("  {}: --format json has {}\n", pair,
                        counted(stacks.size() - kStacksInText, "more stack"));
  }
  return text;
}

std::string task_sections(const Profile& profile, const Entries& entries, bool timed) {
  const auto task_of = [&](const Entry* entry) -> auto& {
    return profile.tasks[entry->task];
  };
  const bool names_hosts =
      profile.hosts[task_of(entries.front()).part] != profile.hosts[task_of(entries.back()).part];
  std::string text;
  for (auto next = entries.begin(); next != entries.end();) {
    const ThreadInfo& task = task_of(*next);
    std::vector<Row> rows = {heading({})};
    std::string stacks;
    for (; next != entries.end() && &task_of(*next) == &task; ++next) {
      rows.push_back(row_of({}, **next, profile, timed));
      stacks += stacks_text(**next, profile, timed);
    }
    text += '\n' + task_text(task);
    const std::string& host = profile.hosts[task.part];
    if (names_hosts && !host.empty()) text += " on " + escaped(host);
    text += table(rows, 2) + stacks;
  }
  return text;
}

// Shares the lines out evenly, since otherwise sleeping tasks' totals would take them all.
Entries largest_of_each_kind(const Profile& profile, std::size_t lines) {
  std::array<Entries, kPairKinds> kinds;
  for (const Entry& entry : profile.entries) {
    kinds.at(static_cast<std::size_t>(profile.names[entry.name].kind)).push_back(&entry);
  }
  std::array<std::size_t, kPairKinds> shares{};
  lines = std::min(lines, profile.entries.size());
  for (std::size_t kind = 0; lines != 0; kind = (kind + 1) % kPairKinds) {
    if (shares.at(kind) == kinds.at(kind).size()) continue;
    ++shares.at(kind);
    --lines;
  }
  Entries shown;
  for (std::size_t kind = 0; kind < kPairKinds; ++kind) {
    Entries& entries = kinds.at(kind);
    const auto end = entries.begin() + static_cast<std::ptrdiff_t>(shares.at(kind));
    std::partial_sort(entries.begin(), end, entries.end(), [&](const Entry* a, const Entry* b) {
      return comes_before(*a, *b, profile);
    });
    shown.insert(shown.end(), entries.begin(), end);
  }
  return shown;
}

void write_entry(JsonWriter& out, const Entry& entry, const Profile& profile) {
  const Profile::Name& name = profile.names[entry.name];
  const ThreadInfo& task = profile.tasks[entry.task];
  const Profile::Figures figures = entry.figures();
  out.open('{').member("kind", name_of(name.kind)).member("name", name.text);
  if (!profile.hosts[task.part].empty()) out.member("host", profile.hosts[task.part]);
  if (task.pid != kNoThread) out.member("pid", task.pid);
  if (task.tid != kNoThread) out.member("tid", task.tid);
  if (!task.comm.empty()) out.member("comm", task.comm);
  out.member("count", entry.count()).member("total_ns", whole_ns(entry.total()));
  out.member("p50_ns", figures.p50).member("p99_ns", figures.p99).member("max_ns", figures.max);
  out.member("max_ts", entry.max_at)
      .key("histogram")
      .array(figures.by_width, [&](const auto& cell) {
        const auto [width, count] = cell;
        out.array(std::array{width == 0 ? 0 : std::uint64_t{1} << (width - 1), count});
      });
  out.key("stacks").array(largest_first(entry), [&](const auto& stack) {
    out.open('{')
        .member("count", stack.second.count)
        .member("total_ns", whole_ns(stack.second.total));
    out.key("frames").array(profile.stacks[stack.first],
                            [&](const Frame& frame) { out.value(frame.function); });
    out.close('}');
  });
  out.close('}');
}

std::string functions_table(const Profile& profile, std::size_t most) {
  const std::vector<FunctionTime> functions = profile.sampled.functions();
  const auto shown = [](std::int64_t ns) { return ns == 0 ? "-" : format_duration(ns); };
  std::vector<Row> rows = {{"function", "on CPU", "off CPU", "with callees: on", "off"}};
  for (const FunctionTime& it : std::span(functions).first(std::min(most, functions.size()))) {
    rows.push_back({escaped(summary_of(it.frame)), shown(it.on_cpu_ns), shown(it.off_cpu_ns),
                    shown(it.total_on_cpu_ns), shown(it.total_off_cpu_ns)});
  }
  return rows.size() == 1 ? "" : "\nFunctions, sampled" + table(rows);
}

}  // namespace

JsonWriter& write_frame(JsonWriter& out, const Frame& frame) {
  out.member("function", frame.function).member("file", frame.file);
  return out.member("line", frame.line).member("module", frame.module);
}

std::string profile_as_text(const Profile& profile, bool timed) {
  constexpr std::size_t kFunctionsInText = 20;
  std::string text = headline(profile);
  const std::string functions = functions_table(profile, kFunctionsInText);
  if (profile.entries.empty()) return text + functions;
  if (!timed) text += "The clock's rate is unknown, so times are bare counts.\n";
  const Entries entries = by_task(profile);
  if (entries.front()->task != entries.back()->task) {
    text += "\nAll tasks" + all_tasks_table(profile, timed);
  }
  return text + task_sections(profile, entries, timed) + functions;
}

std::string profile_as_screen(const Profile& profile, std::size_t lines) {
  const std::string text = headline(profile);
  const std::string functions = functions_table(profile, lines / 5);
  const auto used = static_cast<std::size_t>(std::ranges::count(text, '\n') +
                                             std::ranges::count(functions, '\n')) +
                    2;
  std::vector<Row> rows = {heading({"task"})};
  for (const Entry* entry : largest_of_each_kind(profile, lines - std::min(lines, used))) {
    rows.push_back(row_of({task_text(profile.tasks[entry->task])}, *entry, profile, true));
  }
  return text + table(rows, 3) + functions;
}

std::string profile_as_json(const Profile& profile) {
  JsonWriter out;
  out.open('{').member("events", profile.events).member("lost", profile.lost);
  out.member("gaps", profile.gaps).member("dropped", profile.dropped);
  if (!profile.unsynchronised.empty()) out.key("unsynchronised").array(profile.unsynchronised);
  out.key("pairs").array(by_task(profile),
                         [&](const Entry* entry) { write_entry(out, *entry, profile); });
  if (const std::vector<FunctionTime> functions = profile.sampled.functions(); !functions.empty()) {
    out.key("functions").array(functions, [&](const FunctionTime& it) {
      write_frame(out.open('{'), it.frame).member("evidence", "sampled");
      out.member("on_cpu_ns", it.on_cpu_ns).member("off_cpu_ns", it.off_cpu_ns);
      out.member("total_on_cpu_ns", it.total_on_cpu_ns);
      out.member("total_off_cpu_ns", it.total_off_cpu_ns).close('}');
    });
  }
  return out.close('}').line();
}

}  // namespace weft
