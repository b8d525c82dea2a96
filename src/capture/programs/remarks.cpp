#include "capture/programs/remarks.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/command/lttng.h"
#include "capture/command/not_joined.h"
#include "capture/command/patch_desk.h"
#include "capture/command/preload.h"
#include "capture/programs/filter_remarks.h"
#include "capture/programs/site_notes.h"
#include "capture/programs/thread_notes.h"
#include "capture/segment/absences.h"
#include "capture/segment/ring_plan.h"
#include "capture/session/subjects.h"
#include "ring/counter.h"
#include "ring/event_header.h"
#include "ring/glob.h"
#include "ring/lttng.h"

namespace weft {
namespace {

bool matches(const std::string& glob, const std::string& name) {
  return ring::matches_glob(glob.data(), glob.size(), name.data(), name.size());
}

std::string remark_on_glob(std::string_view option, const std::string& glob,
                           const std::vector<std::string>& names) {
  const auto match = std::find_if(names.begin(), names.end(),
                                  [&](const std::string& name) { return matches(glob, name); });
  if (match != names.end()) {
    return fmt::format("{} '{}' matched nothing that ran: {}", option, glob,
                       option == "--save-on" ? *match + " was never recorded as a scoped span"
                       : option == "--keep"  ? *match + " was never recorded"
                                             : "the program never reached " + *match);
  }
  // A mistyped group is compared with the groups.
  std::vector<std::string> candidates = names;
  for (const std::string& name : names) candidates.push_back(name.substr(0, name.find(':')) + ":*");
  const std::optional<std::string> nearest =
      nearest_name(glob.find(':') == std::string::npos && glob.ends_with('*')
                       ? glob.substr(0, glob.size() - 1) + ":*"
                       : glob,
                   candidates);
  return fmt::format("{} '{}' matched no tracepoint\n{}", option, glob,
                     nearest ? fmt::format("Did you mean '{}'?", *nearest)
                             : "`weft list PROGRAM` prints a program's tracepoints.");
}

std::string why_no_events(const RecordOptions& options, const ring::Header& header,
                          bool reached_any, bool has_sites, int status) {
  if (status == kNotFoundStatus && header.joins == 0)
    return "no program events: " + why_not_started(options);
  if (options.attach_any && header.joins == 0)
    return "no program events: no program there reached a tracepoint";
  if (options.attaches() && header.joins == 0)
    return "no program events: the attached processes reached no tracepoint\nWorkers that they had "
           "already started need attaching too: give their pids, or --attach all. If they are "
           "stuck, `weft why` shows where.";
  if (reached_any && !options.program.filters.empty())
    return "no program events: none passed -u and -x";
  if (reached_any) {
    return fmt::format("no program events: {} left out every tracepoint that ran",
                       options.program.level ? "--level, -u and -x" : "-u and -x");
  }
  if (options.program.takes_lttng) {
    return fmt::format(
        "no program events: {} {}\n--lttng takes programs that load LTTng-UST 2.13 as {}. One "
        "that is static or set-uid, or is started without LD_LIBRARY_PATH, does not get weft's. "
        "For one with a DT_RPATH, name both files of {} in LD_PRELOAD.",
        options.command[0],
        header.joins != 0 ? "reached no tracepoint" : "did not load weft's stand-in for LTTng",
        ring::kLttngLibrary, find_lttng_stand_in());
  }
  if (header.joins != 0)
    return "no program events: the program has libweft, but reached no tracepoint";
  if (has_sites) return "no program events: " + why_not_joined(options.command[0]);
  return fmt::format(
      "no program events: {} has no tracepoints, and started no program that has\nRecord it with "
      "--preload, which needs none, or with --lttng if it has LTTng's. Or add some from "
      "<weft/trace.h>, and link with libweft.",
      options.command[0]);
}

std::string memory_option(std::uint64_t bytes) {
  const std::uint64_t megabytes = std::bit_ceil((bytes >> 20) + 1);
  return megabytes >= 1024 ? fmt::format("--memory {}G", megabytes / 1024)
                           : fmt::format("--memory {}M", megabytes);
}

// Why there are no program events, globs that matched nothing, and names that had to be changed.
std::vector<std::string> remarks_on_selection(const RecordOptions& options,
                                              const SegmentFile& segment, const Catalog& catalog,
                                              const Totals& totals, Subjects& subjects) {
  std::vector<std::string> remarks;
  const ring::Header& header = segment.header();
  std::vector<std::pair<std::string_view, std::string>> unmatched;
  const ring::Rule* rule = header.rules;
  const auto check = [&](std::string_view option, const std::string& glob) {
    if (rule++->matched == 0) unmatched.emplace_back(option, glob);
  };
  for (const std::string& glob : options.program.includes) check("-u", glob);
  for (const std::string& glob : options.program.excludes) check("-x", glob);
  for (const SaveOn& save_on : options.program.save_on) check("--save-on", save_on.span);
  if (!has_older_programs(segment)) {
    for (const std::string& glob : options.program.keeps) check("--keep", glob);
  }

  // Someone who records the kernel or a peer may well run a command without tracepoints.
  const bool expected_some = (!options.kernel.wanted() && options.peers.empty()) ||
                             (options.attaches() && !options.attach_any) || header.joins != 0;
  const bool empty =
      totals.events == 0 && totals.all_lost() == 0 && expected_some && !subjects.has_outsiders();
  std::vector<std::string> unserved = remarks_on_unserved(segment);
  std::ranges::move(remarks_on_refusals(segment), std::back_inserter(unserved));
  if (empty || !unmatched.empty()) {
    std::vector<std::string> names = catalog.names_reached();
    const bool reached_any = !names.empty();
    const std::vector<SiteNote> sites = sites_in_programs(options);
    for (const SiteNote& site : sites) names.push_back(site.name);
    for (const auto& [option, glob] : unmatched)
      remarks.push_back(remark_on_glob(option, glob, names));
    if (empty && segment.absences().count == 0 && unserved.empty())
      remarks.push_back(
          why_no_events(options, header, reached_any, !sites.empty(), subjects.status()));
  }
  std::ranges::move(remarks_on_filters(options.program, segment), std::back_inserter(remarks));
  std::ranges::copy(unserved, std::back_inserter(remarks));
  std::ranges::move(remarks_on_absences(segment), std::back_inserter(remarks));
  std::uint64_t lost = 0;
  bool has_small_rings = false;
  for (const SegmentFile* part : segment.parts()) {
    lost += lost_thread_names(*part);
    has_small_rings |= part->layout().size < segment.layout().size / 2;
  }
  if (has_small_rings && totals.all_lost() != totals.lost_to(LossReason::overwritten)) {
    remarks.emplace_back(
        "some processes had smaller rings, to fit their limit on address space or /dev/shm\nRaise "
        "that limit (ulimit -v): --memory alone does not enlarge them.");
  }
  if (lost != 0) {
    remarks.push_back(
        fmt::format("{} of the threads' names came faster than weft could take them, so some "
                    "events lack their names\nA larger --memory holds more; --when-full block "
                    "makes the program wait instead.",
                    format_count(lost)));
  }
  if (!catalog.invalid_names().empty()) {
    remarks.push_back(
        fmt::format("\"{}\" is not a valid event name, and was recorded with '_' in it\nA name is "
                    "group:name, of letters, digits, '_', '.' and '-'; the group weft is reserved.",
                    catalog.invalid_names().front()));
  }
  return remarks;
}

// For each kind of loss, the option that would have kept the events.
std::vector<std::string> remarks_on_losses(const Totals& totals, const ring::Layout& layout,
                                           std::uint64_t ring_memory, std::uint64_t bytes_written) {
  std::vector<std::string> remarks;
  const auto add = [&](LossReason reason, const std::string& text) {
    if (totals.lost_to(reason) != 0)
      remarks.push_back(fmt::format("{} lost: {}", format_count(totals.lost_to(reason)), text));
  };
  // At worst, all of them were meant for one ring.
  const std::uint64_t cpus = layout.tiers[ring::kCpuTier].rings;
  const std::uint64_t event_size =
      std::clamp<std::uint64_t>(bytes_written / (totals.events + 1), 16, ring::kLargestPayload);
  const std::uint64_t missing =
      std::min<std::uint64_t>(totals.lost_to(LossReason::full), 1ULL << 32) * event_size;
  add(LossReason::full,
      fmt::format("a ring was full\n{} would have held them; --when-full block makes the program "
                  "wait instead.",
                  memory_option(ring_memory + missing * std::max<std::uint64_t>(cpus, 2) * 9 / 8)));

  std::uint64_t enough = ring_memory;
  const int tier = cpus != 0 ? ring::kCpuTier : ring::kLargeTier;
  while (plan_rings(enough, cpus).tiers[tier].subbuffer_size < 2 * ring::kLargestPayload)
    enough *= 2;
  add(LossReason::too_big,
      enough == ring_memory
          ? "over 64 KiB, the limit of one event\nRecord a part of the value, or its size."
          : fmt::format("too big for rings this small\n{} takes events of up to 64 KiB, which is "
                        "the limit.",
                        memory_option(enough - 1)));
  add(LossReason::no_ring,
      fmt::format("their threads found no free ring\n{} makes more rings{}.",
                  memory_option(4 * ring_memory),
                  cpus == 0 ? "; --buffers per-cpu needs none for each thread" : ""));
  add(LossReason::unknown,
      fmt::format("the table of event types was full\nIt takes {} types in {}, and formats of "
                  "up to 4 KB. Select fewer with -u or -x.",
                  ring::Descriptions::kMostIds + layout.more_ids,
                  format_size(layout.description_bytes)));
  const bool by_counter = layout.clock == ring::kCycleCounter;
  add(LossReason::damaged,
      fmt::format("something overwrote the shared memory{}, so this count is an estimate\nLook for "
                  "a stray write in the program{}.",
                  by_counter ? "" : ", or wrote impossible times",
                  by_counter ? "" : ", or for a process in a time namespace that has no /proc"));
  return remarks;
}

}  // namespace

std::vector<SiteNote> sites_in_programs(const RecordOptions& options) {
  std::vector<std::string> paths;
  if (!options.command.empty()) paths.push_back(find_program(options.command[0]));
  for (const pid_t pid : options.attach) paths.push_back(fmt::format("/proc/{}/exe", pid));
  std::vector<SiteNote> sites;
  for (const std::string& path : paths) {
    try {
      for (SiteNote& site : read_site_notes(path)) sites.push_back(std::move(site));
    } catch (const Error&) {
      // A script has none, and the notes only improve a message.
    }
  }
  return sites;
}

void account_for_programs(const Stage& stage, const Totals& totals, const Catalog& catalog,
                          const ThreadLog* threads, std::optional<std::uint64_t> bytes,
                          Outcome& outcome) {
  const LiveSegment& segment = stage.subjects.segment();
  outcome.totals += totals;
  outcome.lost_uncounted |= segment->absences().count != 0;
  outcome.add(remarks_on_selection(stage.options, *segment, catalog, totals, stage.subjects));
  if (const auto& planner = stage.options.program.functions) planner->account(*segment, outcome);
  if (auto remark = threads ? threads->remark_on_forgotten(totals.lowest) : std::nullopt)
    outcome.remarks.push_back(std::move(*remark));
  if (bytes)
    outcome.add(remarks_on_losses(totals, segment->layout(), segment.ring_memory(), *bytes));
}

std::string remark_on_late_saves(std::uint64_t count) {
  return fmt::format(
      "{} of the saves may lack the events that triggered them: a ring was overwritten first\nA "
      "larger --memory keeps a longer history.",
      format_count(count));
}

}  // namespace weft
