// The answer of `weft why` for one span, in its own words.

#include "analysis/why/explainer.h"
#include "analysis/why/path.h"
#include "analysis/why/search.h"
#include "base/text.h"
#include "render/why.h"
#include "render/why_report.h"
#include "view/answers.h"
#include "view/mentions.h"

namespace weft::view {
namespace {

// What the table knows of the spans of the subject's name.
struct Company {
  std::uint64_t rank = 0;  // no fewer than are as slow as the subject
  Population population;
  std::optional<Subject> median;
};

Company company_of(const SpanTable::Row& row, const Subject& subject) {
  const Histogram& durations = row.stats.durations;
  Company company{row.count_from(subject.end - subject.begin),
                  {durations.count(), static_cast<std::int64_t>(durations.percentile(99))}};
  if (durations.count() >= (subject.is_open ? 1U : 2U)) company.median = row.place_of(row.median());
  return company;
}

// A deadlock, or the work that a hung request waits for, shows only among all that are open in the
// end. That takes the whole search of `why`, so it is done for the oldest few of a name.
std::optional<Explanation> explain_hung(const Question& question, const Subject& subject,
                                        std::uint64_t rank) {
  constexpr std::uint64_t kFew = 3;
  constexpr std::uint64_t kMostRank = 64;
  if (rank > kMostRank) return std::nullopt;
  const Opened& opened = *question.edition.opened;
  const std::size_t top = std::max(rank, kFew);
  const auto slowest = question.edition.open_spans.get(
      fmt::format("{} {}", top, subject.name), question.progress, [&] {
        Problems ignored([](const std::string&) {});
        return why::explain_slowest(opened.timeline(), opened.selection(),
                                    {{subject.name}, {}, top}, question.progress, ignored)
            .explanations;
      });
  for (const Explanation& one : *slowest) {
    const Subject& it = one.subject;
    if (it.is_open && std::tie(it.part, it.tid, it.begin, it.name) ==
                          std::tie(subject.part, subject.tid, subject.begin, subject.name))
      return one;
  }
  return std::nullopt;
}

Explanation explain_among(const Question& question, const Subject& subject, Company company) {
  if (subject.is_open) {
    if (auto hung = explain_hung(question, subject, company.rank)) return std::move(*hung);
  }
  using Depth = why::Explainer::Depth;
  why::Explainer explainer(question.edition.opened->timeline(), question.progress);
  Explanation explanation = explainer.explain(subject, Depth::full);
  if (company.median) {
    company.population.median =
        std::make_shared<Explanation>(explainer.explain(*company.median, Depth::shallow));
    explanation.population = company.population;
  }
  return explanation;
}

// The kind "woken" also stands for a lock's holder and for a thread that is joined, which need not
// have woken anyone. A chain with such a link is told link by link, as the answer's sentence does.
std::string words_for(const Cause& cause, const Explanation& explanation) {
  const why::Wording say(explanation);
  if (cause.kind != Cause::Kind::woken) return say.cause(cause);
  std::vector<Who> chain = cause.through;
  chain.push_back(cause.who);
  std::string text;
  bool has_only_wakeups = true;
  const Breakdown* breakdown = &explanation.breakdown;
  for (const Who& who : chain) {
    if (breakdown == nullptr) return say.cause(cause);
    const auto link = std::ranges::find_if(breakdown->items, [&](const weft::Item& item) {
      return item.share == Share::blocked && item.who == who;
    });
    if (link == breakdown->items.end()) return say.cause(cause);
    has_only_wakeups &= !link->is_on_lock() && link->reason != Activity::Reason::join;
    text += (text.empty() ? "" : ", which was ") + say.activity(*link);
    breakdown = link->agents_breakdown.get();
  }
  return has_only_wakeups ? say.cause(cause) : text;
}

void write_track(TrackId track, JsonWriter& out) {
  if (track != kNowhere) out.member("track", track);
}

}  // namespace

void answer_why(const Question& question) {
  JsonWriter& out = question.out;
  Subject subject;
  Company company;
  // The builder waits while a lease lives.
  if (const auto [survey, found] = find_named_span(question); found && found->span) {
    subject = *found->span;
    company = company_of(*span_named_by(question.request, survey->spans), subject);
  } else {
    out.key("why").raw("null");
    return;
  }
  const Explanation explanation = explain_among(question, subject, company);
  const why::Wording say(explanation);
  const std::string report = why::report(explanation);
  const std::string text = explanation_as_text(explanation);
  out.key("why").with_quoted_numbers(explanation_as_json(explanation), "ts").member("text", text);
  out.member("answer", explanation.duration() != 0 ? say.answer() : "it took no time.");
  out.member("notes", trim(std::string_view(text).substr(text.starts_with(report) ? report.size()
                                                                                  : text.size())));

  const Builder::Lease survey = question.builder.lease();
  Mentions mentions(*survey, explanation, out);
  if (const auto& population = explanation.population) {
    out.key("usual")
        .open('{')
        .member("count", population->count)
        .member("p99_ns", population->p99_ns);
    write_place(*survey, population->median->subject, out.key("median").open('{'));
    out.close('}').close('}');
  }
  out.key("causes").array(explanation.causes, [&](const Cause& cause) {
    write_track(mentions.track_of(cause.who),
                out.open('{').member("words", words_for(cause, explanation)));
    out.close('}');
  });
  out.key("path").array(why::path_of(explanation), [&](const why::PathRow& row) {
    out.open('{')
        .member("from", survey->time_of(row.step.begin))
        .member("to", survey->time_of(row.step.end));
    write_track(mentions.track_of(row.step.who),
                out.member("words", row.cause ? words_for(*row.cause, explanation) : ""));
    out.close('}');
  });
  out.key("mentions");
  mentions.write();
}

}  // namespace weft::view
