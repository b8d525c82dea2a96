#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/diagnoser.h"
#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"
#include "output/table.h"
#include "render/stats.h"
#include "render/why.h"
#include "render/why_report.h"
#include "render/why_wording.h"

namespace weft {
namespace {

using why::name_of;
using why::paragraph;
using why::Wording;

std::string notes(std::span<const Explanation> explanations) {
  std::string text;
  const auto note = [&](bool Lacks::*lack, std::string_view words) {
    const auto has_it = [&](const Explanation& one) { return one.lacks.*lack; };
    if (std::any_of(explanations.begin(), explanations.end(), has_it)) text += paragraph("", words);
  };
  const bool is_sampled = std::ranges::any_of(explanations, [](const Explanation& one) {
    return std::ranges::any_of(one.breakdown.items, &Item::is_sampled);
  });
  note(&Lacks::scheduler,
       fmt::format("The trace has no scheduler events, so {}. `sudo weft record --kernel` adds who "
                   "blocked, woke and preempted each thread.",
                   is_sampled ? "these times are sampled, a few milliseconds apart"
                              : "it shows what coincided and not what waited for what"));
  note(
      &Lacks::permission,
      "weft was not allowed to read the thread, so it has no stack or system call. That is so for "
      "a process that is undumpable, and under Yama for one that weft did not start. `weft doctor` "
      "tells more.");
  note(&Lacks::sampler,
       "A thread that was running has no stack: it did not sample itself, and perf was refused. "
       "Threads sample themselves if the program links libweft.so directly, and has no sanitizer, "
       "debugger, seccomp filter or memory limit of its own. `weft doctor` tells more.");
  note(
      &Lacks::fibers,
      "Spans of this name end out of order, as in fibers or coroutines. So this is what the thread "
      "did meanwhile, and it may have been for others. WEFT_BEGIN and WEFT_RESUME would tell.");
  note(&Lacks::thread,
       "No scheduler event near this time names the thread. It may have been left out by -F or -P, "
       "or be numbered by another pid namespace.");
  note(&Lacks::wakeups,
       "The trace has no wake-ups, so `blocked` includes the wait for a CPU after each sleep, "
       "and no waker is known. `weft record --kernel` records them.");
  note(&Lacks::syscalls,
       "The trace has no system calls here. `weft record --kernel` adds the one that a thread "
       "blocked in.");
  note(&Lacks::interrupts,
       "The trace does not show every interrupt, so a waker may only be the thread that a timer or "
       "a device interrupted. Record the `irq` and `hrtimer` events too.");
  note(&Lacks::host,
       "The thread is in a guest, and stolen time is counted with the rest: it takes the host's "
       "scheduler events, on a synchronised clock. On the host: `weft record --kernel -A GUEST "
       "--kernel`.");
  note(&Lacks::spans,
       "Program events were lost meanwhile, so other threads' spans may be missing.");
  const auto is_adrift = [](const Explanation& one) { return one.is_unsynchronised; };
  const auto adrift = std::find_if(explanations.begin(), explanations.end(), is_adrift);
  if (adrift != explanations.end()) text += "\n" + unsynchronised_as_text({adrift->who.host});
  return text;
}

enum class Naming : std::uint8_t { thread, comm, pool };

// In a few words, the same for explanations that have the same root.
std::string gist(const Explanation& explanation, Naming naming) {
  const Breakdown& breakdown = explanation.breakdown;
  const Wording say(explanation);
  const auto name = [&](const Who& who) {
    if (naming == Naming::thread) return say.name(who);
    const std::string comm = naming == Naming::pool ? pool_of(who.comm) + "*" : who.comm;
    const bool is_far = !who.host.empty() && who.host != explanation.who.host;
    return escaped((who.comm.empty() ? "another thread" : comm) +
                   (is_far ? " on " + who.host : ""));
  };
  const Share largest = *std::max_element(kShares.begin(), kShares.end(), [&](Share a, Share b) {
    return breakdown.total(a) < breakdown.total(b);
  });
  if (largest != Share::unknown && !explanation.causes.empty() &&
      explanation.causes[0].ns >= breakdown.ns / (largest == Share::running ? 2 : 4)) {
    const Cause& cause = explanation.causes[0];
    using enum Cause::Kind;
    if ((cause.kind != woken && cause.kind != preempted && cause.kind != stolen) ||
        cause.who.tid == 0) {
      return say.cause(cause);
    }
    // Where the place is known, it is the cause, whichever thread of a pool was there.
    if (cause.kind == woken && !cause.stack.empty()) naming = std::max(naming, Naming::comm);
    return fmt::format(
        "{} by {}{}{}", name_of(cause.kind), name(cause.who),
        cause.span.empty() ? "" : " in " + escaped(cause.span),
        cause.stack.empty() ? "" : ", at " + escaped(own_frame(cause.stack).function));
  }
  const SpanTime* span = main_span(breakdown.spans);
  std::string text = largest == Share::unknown ? "" : fmt::format("{} ", name_of(largest));
  if (span != nullptr && span->ns >= breakdown.ns / 2) text += "in " + escaped(span->name);
  if (text.empty()) text = "unknown";
  if (largest == Share::unknown && !explanation.meanwhile.empty() &&
      explanation.meanwhile[0].ended_before) {
    const Bystander& other = explanation.meanwhile[0];
    text +=
        fmt::format(", while {} was in {}", name(other.who), escaped(main_span(other.spans)->name));
  }
  return std::string(trim(text));
}

// The commonest first. The threads of a pool are one cause, which is named as exactly as it can be.
auto by_cause(std::span<const Explanation> explanations) {
  std::map<std::string, std::vector<const Explanation*>> by_gist;
  for (const Explanation& explanation : explanations)
    by_gist[gist(explanation, Naming::pool)].push_back(&explanation);
  std::vector<std::pair<std::string, std::vector<const Explanation*>>> groups(by_gist.begin(),
                                                                              by_gist.end());
  for (auto& [words, group] : groups) {
    for (const Naming naming : {Naming::comm, Naming::thread}) {
      const std::string first = gist(*group[0], naming);
      const auto agrees = [&](const Explanation* other) { return gist(*other, naming) == first; };
      if (std::ranges::all_of(group, agrees)) words = first;
    }
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const auto& a, const auto& b) { return a.second.size() > b.second.size(); });
  return groups;
}

std::string digest(std::span<const Explanation> explanations) {
  constexpr std::size_t kMostCauses = 10;
  std::vector<Row> rows = {
      {fmt::format("cause of the {} slowest", explanations.size()), "spans", "slowest"}};
  std::size_t others = explanations.size();
  for (const auto& [words, group] : by_cause(explanations)) {
    if (rows.size() > kMostCauses) {
      rows.push_back({"(other causes)", format_count(others), "-"});
      break;
    }
    others -= group.size();
    rows.push_back(
        {words, format_count(group.size()), Wording(*group[0]).time(group[0]->duration())});
  }
  return table(rows);
}

}  // namespace

std::string explanation_as_text(const Explanation& explanation) {
  return explanations_as_text({&explanation, 1});
}

std::string explanations_as_text(std::span<const Explanation> explanations) {
  std::string text = joined(explanations, why::rule(), why::report);
  if (explanations.size() > 1) text += why::rule() + digest(explanations).substr(1);
  return text + notes(explanations);
}

std::string examples_as_text(std::span<const Explanation> explanations) {
  constexpr std::size_t kMostExamples = 5;
  const auto groups = by_cause(explanations);
  std::string text;
  for (const auto& [words, group] : std::span(groups).first(std::min(groups.size(), kMostExamples)))
    text += why::report(*group[0]) + why::rule();
  return text + digest(explanations).substr(1) + notes(explanations);
}

}  // namespace weft
