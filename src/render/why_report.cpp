#include "render/why_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/escape.h"
#include "base/units.h"
#include "output/table.h"
#include "output/times.h"
#include "render/why_path.h"
#include "render/why_wording.h"
#include "timeline/samples.h"

namespace weft::why {
namespace {

constexpr std::size_t kMostRows = 12;
constexpr std::size_t kMostBystanders = 5;

std::string percent(std::int64_t part, std::int64_t whole) {
  return fmt::format("{:.0f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

// The names from the outermost span to each one, which tell a span from its namesakes.
std::vector<std::string> paths_of(const SpanTree& spans) {
  std::vector<std::string> paths;
  std::vector<std::string> outer;
  for (const SpanTime& span : spans) {
    outer.resize(span.depth);
    outer.push_back((outer.empty() ? "" : outer.back() + " > ") + escaped(span.name));
    paths.push_back(outer.back());
  }
  return paths;
}

std::string main_path(const SpanTree& spans) {
  return paths_of(spans)[main_span(spans) - spans.data()];
}

class Report {
 public:
  explicit Report(const Explanation& explanation)
      : explanation_(explanation),
        median_(explanation.population ? explanation.population->median.get() : nullptr),
        say_(explanation) {}

  std::string text() const {
    if (explanation_.duration() == 0) return heading();
    return heading() + paragraph("Why: ", say_.answer()) + waterfall(explanation_) + chain() +
           stacks() + places() + shares() + children() + meanwhile();
  }

 private:
  std::string place_of(const Explanation& instance) const {
    return fmt::format("{} at {}{}", say_.name(instance.who),
                       format_time(instance.subject.begin, instance.in_nanoseconds),
                       shown_fields(instance.fields));
  }

  std::string heading() const {
    const Subject& subject = explanation_.subject;
    const std::string duration = say_.time(explanation_.duration());
    if (subject.name.empty()) {
      return fmt::format("{}, {} from {} to {}\n", say_.name(explanation_.who), duration,
                         format_time(subject.begin, explanation_.in_nanoseconds),
                         format_time(subject.end, explanation_.in_nanoseconds));
    }
    std::string text = escaped(subject.name) +
                       (subject.is_open ? " never ended, and was open for " : " took ") + duration;
    if (median_ != nullptr) {
      text +=
          fmt::format("; of {}, the median took {} and the p99 {}",
                      format_count(explanation_.population->count), say_.time(median_->duration()),
                      say_.time(explanation_.population->p99_ns));
    }
    text += fmt::format("\n  this one:    {}\n", place_of(explanation_));
    if (explanation_.breakdown.who.tid != explanation_.who.tid) {
      text += fmt::format("  ended by:    {}\n", say_.name(explanation_.breakdown.who));
    }
    return median_ != nullptr ? text + fmt::format("  median one:  {}\n", place_of(*median_))
                              : text;
  }

  std::string line(std::size_t depth, std::int64_t ns, const std::string& text) const {
    return fmt::format("{:>{}}  {}\n", say_.time(ns), 9 + 4 * depth, text);
  }

  std::string chain_of(const Breakdown& breakdown, std::size_t depth) const {
    constexpr std::size_t kLongestQueue = 2;
    const std::int64_t least = breakdown.ns / (depth == 0 ? 50 : 10);
    std::string text;
    if (depth != 0 && !breakdown.spans.empty() && main_span(breakdown.spans)->ns >= least) {
      const SpanTime& span = *main_span(breakdown.spans);
      text += line(depth, span.ns, "in " + main_path(breakdown.spans) + shown_fields(span.fields));
    }
    for (std::size_t i = 0; i < std::min(breakdown.items.size(), kMostRows); ++i) {
      const Item* item = &breakdown.items[i];
      if (item->ns < least && i != 0) break;
      if (depth != 0 && item->ns == breakdown.ns && item->share == Share::unknown &&
          item->agent == Agent::none)
        break;
      std::string activity = say_.activity(*item);
      std::size_t inner = depth + 1;
      if (const Queue queue = queue_behind(*item); queue.between.size() > kLongestQueue) {
        text += line(depth, item->ns,
                     fmt::format("{}, the last of {} that waited in turn; the first:", activity,
                                 queue.between.size()));
        item = queue.head;
        activity = say_.activity(*item);
        ++inner;
      }
      const std::string sequel =
          item->agents_breakdown ? chain_of(*item->agents_breakdown, inner) : "";
      if (!sequel.empty())
        activity += item->agent == Agent::queue
                        ? fmt::format("; meanwhile {} was:", say_.name(item->who))
                        : ", which was:";
      text.append(line(inner - 1, item->ns, activity)).append(sequel);
    }
    return text;
  }

  bool knows_states() const {
    return explanation_.breakdown.total(Share::unknown) != explanation_.breakdown.ns;
  }

  std::string chain() const {
    return knows_states() ? "\n" + chain_of(explanation_.breakdown, 0) : "";
  }

  static std::string stack_lines(const std::string& title, const Stack& stack) {
    if (stack.empty()) return "";
    // Of the runtime's frames, only the innermost says anything.
    const bool has_own = !is_of_runtime(own_frame(stack));
    std::vector<std::string> lines;
    for (std::size_t i = 0; i < stack.size(); ++i) {
      if (i != 0 && has_own && is_of_runtime(stack[i])) continue;
      std::size_t times = 1;
      for (; i + 1 < stack.size() && stack[i + 1] == stack[i]; ++i) ++times;
      lines.push_back(escaped(summary_of(stack[i])) +
                      (times > 1 ? fmt::format(" x{}", times) : ""));
      if (stack[i].function == "main") break;
    }
    if (!is_of_runtime(stack.back()) && stack.back().function != "main" &&
        stack.back().function != "<module>")
      lines.emplace_back("... (the callers are not known)");
    if (lines.size() > kMostRows) {
      lines[kMostRows - 1] = "... (--format json has all)";
      lines.resize(kMostRows);
    }
    std::string text = fmt::format("\n{}:\n", title);
    for (const std::string& line : lines) text += fmt::format("    {}\n", line);
    return text;
  }

  std::string stacks() const {
    const auto placed = std::ranges::find_if(
        explanation_.causes, [](const Cause& cause) { return !cause.stack.empty(); });
    if (explanation_.causes.empty()) return "";
    const Cause& cause = placed != explanation_.causes.end() ? *placed : explanation_.causes[0];
    const Explanation& waiter = explanation_.likely_work ? *explanation_.likely_work : explanation_;
    return stack_lines("Where " + say_.name(waiter.breakdown.who) + " waited", cause.waited_at) +
           stack_lines("Where " + say_.name(cause.who) + " was", cause.stack);
  }

  // If more than one function took a good part of the time.
  std::string places() const {
    std::vector<Row> rows = {{"function (sampled)", "state", "time", "share"}};
    for (const Place& place : explanation_.breakdown.places) {
      if (place.ns < explanation_.duration() / 20 || rows.size() > kMostRows) break;
      rows.push_back({escaped(summary_of(place.frame)), place.is_on_cpu ? "running" : "blocked",
                      say_.time(place.ns), percent(place.ns, explanation_.duration())});
    }
    return rows.size() > 2 ? table(rows, 2) : "";
  }

  Row heading_row(const char* first) const {
    Row row = {first, "time", "share"};
    if (median_ != nullptr) row.insert(row.end(), {"median one", "difference"});
    return row;
  }

  Row row(std::string label, std::int64_t ns, std::int64_t usual_ns) const {
    const auto shown = [&](std::int64_t time) { return time == 0 ? "-" : say_.time(time); };
    Row cells = {std::move(label), shown(ns), percent(ns, explanation_.duration())};
    if (median_ != nullptr) {
      cells.insert(cells.end(),
                   {shown(usual_ns), (ns > usual_ns ? "+" : "") + shown(ns - usual_ns)});
    }
    return cells;
  }

  std::string shares() const {
    if (!knows_states()) return "";
    // A fast span is not watched, so it has nothing to compare with.
    const bool is_sampled = std::ranges::any_of(explanation_.breakdown.items, &Item::is_sampled);
    std::vector<Row> rows = {heading_row(is_sampled ? "state (sampled)" : "state")};
    for (const Share share : {Share::running, Share::runnable, Share::blocked, Share::interrupted,
                              Share::stolen, Share::unknown}) {
      const std::int64_t ns = explanation_.breakdown.total(share);
      const std::int64_t usual = median_ != nullptr ? median_->breakdown.total(share) : 0;
      if (ns != 0 || usual != 0) rows.push_back(row(std::string(name_of(share)), ns, usual));
    }
    if (is_sampled) {
      std::erase_if(rows, [](const Row& cells) { return cells[1] == "-"; });
      for (Row& cells : rows) cells.resize(3);
    }
    return table(rows);
  }

  static std::int64_t time_in_no_span(const Breakdown& breakdown) {
    std::int64_t ns = breakdown.ns;
    for (const SpanTime& span : breakdown.spans)
      ns -= span.depth == 0 && !span.has_id ? span.ns : 0;
    return std::max<std::int64_t>(ns, 0);
  }

  std::string children() const {
    const SpanTree& spans = explanation_.breakdown.spans;
    const SpanTree none;
    const SpanTree& usual_spans = median_ != nullptr ? median_->breakdown.spans : none;
    if (explanation_.has_no_thread || (spans.empty() && usual_spans.empty())) return "";
    std::map<std::string, const SpanTime*> usual;
    for (std::size_t i = 0; std::string & path : paths_of(usual_spans))
      usual[path] = &usual_spans[i++];
    const auto label = [](const SpanTime& span) {
      return std::string(2 * span.depth, ' ') + escaped(span.name) +
             (span.count > 1 ? " x" + format_count(span.count) : "");
    };
    std::vector<Row> rows = {heading_row("span")};
    const std::int64_t least = spans.size() > kMostRows ? explanation_.duration() / 50 : 0;
    const std::vector<std::string> paths = paths_of(spans);
    for (std::size_t i = 0; i < spans.size(); ++i) {
      const auto match = usual.extract(paths[i]);
      if (spans[i].ns < least) continue;
      rows.push_back(row(label(spans[i]), spans[i].ns, match ? match.mapped()->ns : 0));
    }
    for (const auto& [path, span] : usual) {
      if (span->depth == 0 && rows.size() < kMostRows) rows.push_back(row(path, 0, span->ns));
    }
    rows.push_back(row("(in none of these)", time_in_no_span(explanation_.breakdown),
                       median_ != nullptr ? time_in_no_span(median_->breakdown) : 0));
    return table(rows);
  }

  // Threads that were in the same span share a line.
  std::string meanwhile() const {
    // Beside a cause that is known, what only coincided would distract.
    const std::vector<Cause>& causes = explanation_.causes;
    if (!causes.empty() && causes[0].ns > explanation_.duration() / 2) return "";
    std::vector<std::pair<std::string, std::vector<const Bystander*>>> groups;
    for (const Bystander& other : explanation_.meanwhile) {
      if (main_span(other.spans)->ns < explanation_.duration() / 20) continue;
      std::string path = main_path(other.spans);
      const auto group = std::find_if(groups.begin(), groups.end(),
                                      [&](const auto& known) { return known.first == path; });
      if (group != groups.end()) {
        group->second.push_back(&other);
      } else if (groups.size() < kMostBystanders) {
        groups.emplace_back(std::move(path), std::vector{&other});
      }
    }
    std::string text = groups.empty() ? "" : "\nMeanwhile, in other threads:\n";
    for (const auto& [path, others] : groups) {
      const SpanTime& span = *main_span(others[0]->spans);
      text += line(0, span.ns,
                   others.size() == 1 ? fmt::format("{} in {}{}", say_.name(others[0]->who), path,
                                                    shown_fields(span.fields))
                                      : fmt::format("{} in {}, as {} {}", say_.name(others[0]->who),
                                                    path, others.size() == 2 ? "was" : "were",
                                                    counted(others.size() - 1, "other")));
    }
    return text;
  }

  const Explanation& explanation_;
  const Explanation* const median_;
  const Wording say_;
};

}  // namespace

std::string report(const Explanation& explanation) {
  return Report(explanation).text();
}

}  // namespace weft::why
