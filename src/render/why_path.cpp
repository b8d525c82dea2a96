#include "render/why_path.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/why/path.h"
#include "base/escape.h"
#include "base/text.h"
#include "output/table.h"
#include "render/why_wording.h"

namespace weft::why {
namespace {

constexpr std::size_t kMostWaterfallRows = 24;
constexpr int kBarWidth = 20;

std::string_view name_of_step(Step::Kind kind) {
  constexpr std::array kNames = {"work", "queued", "network", "served", "unrecorded"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool is_work(const Step& step) {
  return step.kind == Step::Kind::work || step.kind == Step::Kind::served;
}

std::string_view cause_of(const PathRow& row) {
  if (row.cause) return name_of(row.cause->kind);
  const Step::Kind kind = row.step.kind;
  return kind == Step::Kind::unrecorded                              ? "blocked"
         : kind == Step::Kind::queued || kind == Step::Kind::network ? name_of_step(kind)
                                                                     : "";
}

std::string bar_of(const Step& step, const Explanation& explanation) {
  const auto column = [&](std::int64_t ts) {
    const double part = static_cast<double>(ts - explanation.subject.begin) /
                        static_cast<double>(explanation.duration());
    return static_cast<int>(std::clamp(part * kBarWidth + 0.5, 0.0, double{kBarWidth}));
  };
  const int first = std::min(column(step.begin), kBarWidth - 1);
  std::string bar(kBarWidth, ' ');
  std::fill(bar.begin() + first, bar.begin() + std::max(column(step.end), first + 1),
            is_work(step) ? '#' : '.');
  return '|' + bar + '|';
}

std::string words_for(const PathRow& row, const Wording& say) {
  const Step& step = row.step;
  std::string text = row.cause ? say.cause(*row.cause) : std::string(cause_of(row));
  if (step.kind == Step::Kind::unrecorded)
    text = step.target.empty() ? "not recorded" : "not recorded: " + escaped(step.target);
  if (step.error_ns > 0) text += fmt::format(", +-{}", say.time(*step.error_ns));
  if (step.evidence == Evidence::inferred && step.kind != Step::Kind::work)
    text += text.empty() ? "(inferred)" : " (inferred)";
  return text;
}

}  // namespace

std::string waterfall(const Explanation& explanation) {
  std::vector<PathRow> path = path_of(explanation);
  const auto ns_of = [](const PathRow& row) { return row.step.end - row.step.begin; };
  // Short waits go first, and short work only if there are still too many rows.
  std::int64_t least = explanation.duration() / 100 + 1;
  std::erase_if(path, [&](const PathRow& row) { return !is_work(row.step) && ns_of(row) < least; });
  for (; path.size() > kMostWaterfallRows && least < INT64_MAX / 2; least *= 2)
    std::erase_if(path, [&](const PathRow& row) { return ns_of(row) < least; });
  if (path.size() < 2) return "";
  const Wording say(explanation);
  std::vector<Row> rows = {{"host", "thread", "span", "", "    time", "cause"}};
  for (const PathRow& row : path) {
    const Who& who = row.step.who;
    rows.push_back({escaped(who.host),
                    std::string(2 * row.depth, ' ') +
                        (who.tid != 0 ? say.name({explanation.who.host, who.comm, who.tid}) : "-"),
                    escaped(row.span), bar_of(row.step, explanation),
                    fmt::format("{:>8}", say.time(ns_of(row))), words_for(row, say)});
  }
  const std::string padded = table(rows, rows[0].size());
  std::string text;
  for (const std::string_view line : split(std::string_view(padded).substr(1), '\n'))
    text.append("\n").append(line.substr(0, line.find_last_not_of(' ') + 1));
  return text.ends_with('\n') ? text : text + '\n';
}

void write_path(JsonWriter& out, const Explanation& explanation) {
  out.array(path_of(explanation), [&](const PathRow& row) {
    const Step& step = row.step;
    out.open('{').member("kind", name_of_step(step.kind)).member("depth", row.depth);
    out.member("host", step.who.host).member("comm", step.who.comm).member("tid", step.who.tid);
    out.key("span").value(row.span.empty() ? std::nullopt : std::optional(row.span));
    if (row.fields) out.key("fields").raw('{' + fields_as(Notation::json, row.fields.get()) + '}');
    out.member("ts", step.begin).member("ns", step.end - step.begin);
    const std::string cause(cause_of(row));
    out.key("cause").value(cause.empty() ? std::nullopt : std::optional(cause));
    out.member("evidence", name_of(step.evidence));
    if (step.error_ns) out.member("error_ns", *step.error_ns);
    if (!step.target.empty()) out.member("target", step.target);
    out.close('}');
  });
}

}  // namespace weft::why
