#include "cli/summary.h"

#include <algorithm>
#include <set>

#include "analysis/why/search.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/units.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"
#include "output/table.h"
#include "recording/manifest.h"

namespace weft::cli {
namespace {

bool has_spans(const std::string& recording) {
  const std::string metadata = try_read_file(recording + kUserDirectory + "/metadata").value_or("");
  return metadata.find("\"weft:begin") != std::string::npos ||
         path_exists(recording + kSamplesFile);
}

}  // namespace

std::string count_events(const Totals& totals) {
  std::string reasons;
  for (int reason = 0; reason < kLossReasons; ++reason) {
    if (totals.lost[reason] == 0) continue;
    reasons +=
        fmt::format("{}{} {}", reasons.empty() ? "" : ", ", format_count(totals.lost[reason]),
                    name_of(static_cast<LossReason>(reason)));
  }
  const std::string gaps = totals.off_gaps == 0 ? ""
                                                : fmt::format(", {} while tracing was off",
                                                              counted(totals.off_gaps, "gap"));
  return fmt::format("{}, {} lost{}{}", counted(totals.events, "event"),
                     format_count(totals.all_lost()), reasons.empty() ? "" : " (" + reasons + ")",
                     gaps);
}

std::string summarize(const Totals& totals, const std::string& output) {
  return fmt::format("{}, {} in {}", count_events(totals), format_size(tree_size(output)), output);
}

std::string summarize_earlier(const std::string& output) {
  constexpr std::uint64_t kMuch = 100 << 20;
  const std::string path = without_final_slashes(output);
  const std::vector<std::string> earlier = earlier_recordings(path);
  std::uint64_t size = 0;
  for (const std::string& recording : earlier) size += tree_size(recording);
  if (size == 0 || size < std::min(kMuch, free_bytes(directory_prefix(path) + ".") / 10)) return {};
  return fmt::format(
      "\n{} earlier recording{} {} in {}.old*\nRemove what you no longer need. With --replace, no "
      "more are kept.",
      format_count(earlier.size()), earlier.size() == 1 ? " takes" : "s take", format_size(size),
      path);
}

std::string summarize_peers(const std::vector<PeerSummary>& peers) {
  std::string text;
  for (const auto& [record, totals, remarks] : peers) {
    const ClockSync& sync = record.sync;
    text += fmt::format("\n{}: {}; ", record.name, count_events(totals));
    if (!sync.is_synchronised()) {
      text += "not synchronised";
    } else if (const std::uint64_t error = sync.worst_error_ns(); error != 0) {
      text += fmt::format("times within {} ({})", format_duration(static_cast<std::int64_t>(error)),
                          sync.protocol);
    } else {
      text += fmt::format("synchronised by {}", sync.protocol);
    }
    if (!sync.note.empty()) text += ": " + sync.note;
    if (!record.ended_early.empty())
      text += fmt::format("\n{} ended early: {}\nWhat it had sent by then is kept.", record.name,
                          record.ended_early);
    for (const std::string& remark : remarks) text += fmt::format("\n{}: {}", record.name, remark);
  }
  return text;
}

bool needs_attention(const PeerSummary& peer) {
  return !peer.remarks.empty() || !peer.record.ended_early.empty() || peer.totals.off_gaps != 0 ||
         !peer.record.sync.is_synchronised();
}

std::string next_step_after_save(const std::string& save, const RecordOptions& options) {
  // `why` refuses a glob that matches no span, and --save-on does not.
  Problems unheard([](const std::string&) {});
  std::set<std::string> globs;
  try {
    const std::vector<std::string> names =
        why::span_names(open_timeline({{.path = save}}, {}, unheard));
    const auto add_globs = [&](const auto& machine) {
      for (const auto& rule : machine.program.save_on) {
        for (const std::string& name : names) {
          if (matches_glob(rule.span, name)) globs.insert(rule.span);
        }
      }
    };
    add_globs(options);
    std::ranges::for_each(options.peers, add_globs);
  } catch (const Error&) {
    return next_step(options.output);
  }
  std::string text = "Next: weft why";
  for (const std::string& glob : globs) text += " --span " + shell_word(glob);
  return text + " " + shell_word(save);
}

std::string next_step(const std::string& output) {
  const std::string operand = output == RecordOptions{}.output ? "" : " " + shell_word(output);
  return fmt::format("Next: weft stats{}, or weft {}{}", operand,
                     has_spans(output) ? "why" : "report", operand);
}

}  // namespace weft::cli
