#include "analysis/why/path.h"

#include <algorithm>

namespace weft::why {
namespace {

constexpr std::size_t kMostPathRows = 1024;

bool is_same_thread(const Who& one, const Who& other) {
  return one.tid == other.tid && one.host == other.host;
}

// Of one thread's own time in a breakdown, if that is a good part of the thread's.
std::optional<Cause> own_cause(const Breakdown& breakdown, const Who& who) {
  Breakdown own{.who = who};
  std::int64_t whole = 0;
  for (const Item& item : breakdown.items) {
    if (!is_same_thread(item.owner.value_or(breakdown.who), who)) continue;
    whole += item.agent == Agent::queue && !item.is_reply ? 0 : item.ns;
    if (item.is_reply || item.agent == Agent::queue) continue;
    own.items.push_back(item);
    own.ns += item.ns;
  }
  std::vector<Cause> causes = root_causes(own);
  if (causes.empty() || causes[0].ns < whole / 5) return std::nullopt;
  return std::move(causes[0]);
}

// Where a thread had the request several times, the span that lies in this step.
const SpanTime* span_in(const Breakdown& breakdown, const Step& step) {
  const SpanTime* found = nullptr;
  for (const SpanTime& span : breakdown.spans) {
    const std::int64_t ns =
        std::min(span.longest.end, step.end) - std::max(span.longest.begin, step.begin);
    if (span.longest.begin != INT64_MIN && !span.has_id && ns > (step.end - step.begin) / 2 &&
        (found == nullptr || span.depth > found->depth)) {
      found = &span;
    }
  }
  return found;
}

class PathMaker {
 public:
  std::vector<PathRow> make(const Explanation& explanation) {
    const Breakdown& breakdown = explanation.breakdown;
    const Subject& subject = explanation.subject;
    const bool has_work = std::ranges::any_of(breakdown.steps, &Step::is_requests);
    if (!has_work) {
      rows_.push_back({{Step::Kind::work, breakdown.who, subject.begin, subject.end},
                       0,
                       subject.name,
                       explanation.fields,
                       own_cause(breakdown, breakdown.who)});
    }
    add_steps(breakdown, INT64_MIN, INT64_MAX, 1, has_work ? subject.name : "");
    return std::move(rows_);
  }

 private:
  // `request` is the subject's name, if its threads and queues are among the steps.
  void add_steps(const Breakdown& breakdown, std::int64_t begin, std::int64_t end,
                 std::uint32_t depth, const std::string& request = "") {
    for (const Step& step : breakdown.steps) {
      if (step.end <= begin || step.begin >= end || rows_.size() >= kMostPathRows) continue;
      PathRow row{step, step.is_requests ? 0 : depth};
      const Item* item = item_of(breakdown, step);
      const Breakdown* next = item != nullptr ? item->agents_breakdown.get() : nullptr;
      if (step.kind == Step::Kind::work) {
        row.span = request;
        describe(row, breakdown);
      } else if (step.kind == Step::Kind::served && next != nullptr) {
        describe(row, *next);
      } else if (step.kind == Step::Kind::queued && item != nullptr) {
        row.span = item->passage.span;
      }
      rows_.push_back(row);
      if (step.kind == Step::Kind::served && next != nullptr)
        add_steps(*next, step.begin, step.end, row.depth + 1);
    }
  }

  static void describe(PathRow& row, const Breakdown& breakdown) {
    if (const SpanTime* span = span_in(breakdown, row.step)) {
      row.span = span->name;
      row.fields = span->fields;
    }
    row.cause = own_cause(breakdown, row.step.who);
  }

  static const Item* item_of(const Breakdown& breakdown, const Step& step) {
    const auto item = std::ranges::find_if(breakdown.items, [&](const Item& it) {
      return is_same_thread(it.who, step.who) &&
             (step.kind == Step::Kind::queued
                  ? it.agent == Agent::queue && it.is_reply != step.is_requests
                  : it.agent == Agent::thread && it.is_reply);
    });
    return item != breakdown.items.end() ? &*item : nullptr;
  }

  std::vector<PathRow> rows_;
};

}  // namespace

std::vector<PathRow> path_of(const Explanation& explanation) {
  return PathMaker().make(explanation);
}

}  // namespace weft::why
