#include <algorithm>
#include <map>

#include "analysis/compare.h"
#include "analysis/why/search.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/reading.h"
#include "cli/span_options.h"
#include "model/request_ids.h"
#include "output/table.h"
#include "render/compare.h"
#include "render/why.h"
#include "timeline/picking.h"

namespace weft::cli {
namespace {

constexpr std::uint64_t kMostSpans = 10'000;
// With more, the text is a summary.
constexpr std::uint64_t kFewSpans = 5;

std::optional<std::int32_t> parse_positive(std::string_view text) {
  const auto value = whole_number<std::int32_t>(text);
  return value > 0 ? value : std::nullopt;
}

struct TypedThread {
  std::string host;
  std::string name;                 // what follows the host
  std::optional<std::int32_t> tid;  // that the name ends with
};

// Also takes a thread as weft prints it, where the colon of "kworker/0:1-33" ends no host.
TypedThread parse_thread(std::string_view text) {
  std::size_t colon = text.rfind(':');
  if (text.find('/') < colon) colon = std::string_view::npos;
  const std::string_view name = text.substr(colon + 1);
  std::string_view number = name;
  if (const std::size_t dash = number.rfind('-'); dash != 0) number.remove_prefix(dash + 1);
  const std::optional<std::int32_t> tid = parse_positive(number);
  if (!tid && name.find_first_not_of("-0123456789") == std::string_view::npos) {
    fail_usage(
        "\"{}\" is not a thread's number or name, as in 812, compactor, compactor-812 or "
        "guest1:812\n"
        "`weft report --profile` lists the threads.",
        text);
  }
  return {std::string(colon == std::string_view::npos ? "" : text.substr(0, colon)),
          std::string(name), tid};
}

// "pool-1" may be a name as well as a number.
why::ThreadChoice choose_thread(const TypedThread& typed, const Timeline& timeline,
                                Progress& progress) {
  why::ThreadChoice choice{typed.host};
  if (!parse_positive(typed.name)) {
    choice.tids =
        why::threads_named(timeline, typed.host, typed.name, typed.tid ? nullptr : &progress);
  }
  if (choice.tids.empty() && typed.tid) choice.tids = {*typed.tid};
  if (choice.tids.empty()) {
    fail_usage("no thread is named \"{}\"\n`weft report --profile` lists the threads.", typed.name);
  }
  return choice;
}

class WhyCommand final : public ReadingCommand {
 public:
  WhyCommand() {
    summary = "Say why the slowest spans were slow, or where a thread's time went";
    example = "weft why --span http:request --top 5 trace.weft";
    options.push_back(span_option(choice_.globs));
    options.push_back(
        {"--top", "N[%]", "Explain the N slowest, or the slowest N%. Default: 1",
         [this](const std::string& text) { top_ = parse_portion(text, kMostSpans); }});
    options.push_back({"--tid", "[HOST:]TID",
                       "Explain this thread, by id or name; with --span or --top, its spans",
                       [this](const std::string& text) { thread_ = parse_thread(text); }});
    options.push_back(choice_option("--format", "Default: text", {"text", "json"},
                                    [this](std::size_t choice) { as_json_ = choice == 1; }));
    add_selection_options();
  }

 private:
  bool wants_range() const { return thread_ && choice_.globs.empty() && !top_; }

  void prepare() override {
    span_globs_ = choice_.globs;
    if (wants_range() && picks_events(selection_)) {
      fail_usage(
          "--filter and --cpu choose among spans, and a thread's time takes every event\n"
          "Leave them out, or add --span NAME.");
    }
  }

  why::Slowest explain_thread(const Reading& reading) const {
    constexpr std::size_t kMostListed = 10;
    const std::span<const std::int32_t> tids = choice_.thread->tids;
    if (tids.size() > 1) {
      fail_usage(
          "{} threads are named \"{}\"\nGive one's number, such as {}; or add --top 1 for their "
          "slowest span.",
          tids.size(), thread_->name,
          joined(tids.first(std::min(tids.size(), kMostListed)), ", ",
                 [](std::int32_t one) { return std::to_string(one); }));
    }
    const std::int32_t tid = tids[0];
    const std::optional<Subject> subject =
        why::find_thread(reading.timeline, reading.selection, *choice_.thread, reading.progress);
    if (!subject) {
      fail("no scheduler event or span names thread {}\n`weft report --profile` lists the threads.",
           tid);
    }
    if (subject->begin > subject->end) fail("thread {} has no event in that range of times", tid);
    Explanation explanation = explain(reading.timeline, *subject, reading.progress);
    const bool saw_loss = explanation.saw_loss;
    return {.explanations = {std::move(explanation)}, .saw_loss = saw_loss};
  }

  // Settles how many spans to explain. That, or a summary, may take a study of all.
  std::unique_ptr<compare::TailStudy> choose_spans(const Reading& reading) {
    if (why::span_names(reading.timeline).empty()) {
      if (std::ranges::any_of(reading.timeline.parts,
                              [](const Part& part) { return !part.samples.empty(); })) {
        fail(
            "the trace has no spans, and no turn of 2 ms or more\n`weft report -F weft:sample` "
            "shows where its threads waited.\nFor every turn, start the program with `weft record "
            "--preload`.");
      }
      fail(
          "the trace has no spans\nPair two events with -H START/END, or explain a thread with "
          "--tid TID. `weft stats` lists the events.\nIn a new recording, mark spans with "
          "WEFT_SPAN, or use --preload. Of a process without libweft, --attach keeps only the "
          "turns of 2 ms or more.");
    }
    check_span_globs(choice_.globs, why::span_names(reading.timeline));
    if (!top_) return nullptr;
    choice_.top = top_->count;
    if (top_->count != 0 && (as_json_ || top_->count <= kFewSpans)) return nullptr;
    const why::ThreadChoice thread = choice_.thread.value_or(why::ThreadChoice());
    auto study = std::make_unique<compare::TailStudy>(
        reading.timeline, reading.selection,
        SpanReader::Options{choice_.globs, thread.host, thread.tids}, reading.progress);
    std::uint64_t all = 0;
    for (const auto& [name, count] : study->counts()) {
      if (!is_resume(name) || std::ranges::any_of(choice_.globs, is_resume)) all += count;
    }
    choice_.top = std::min(top_->of(all), kMostSpans);
    if (top_->of(all) > kMostSpans) {
      reading.console.tell(
          fmt::format("that is {} spans, so only the {} slowest are explained\n`weft compare "
                      "--slowest` has no such limit.",
                      format_count(top_->of(all)), format_count(kMostSpans)));
    }
    return study;
  }

  // What sets them apart from the others of their names.
  static std::string summary_of_tail(compare::TailStudy& study, const why::Slowest& slowest) {
    constexpr std::size_t kMostNames = 2;
    std::vector<std::string> names;
    std::map<std::string, std::uint64_t> counts;
    for (const Explanation& one : slowest.explanations) {
      if (!one.subject.is_open && counts[one.subject.name]++ == 0)
        names.push_back(one.subject.name);
    }
    std::ranges::stable_sort(names, std::greater(),
                             [&](const std::string& name) { return counts[name]; });
    names.resize(std::min(names.size(), kMostNames));
    std::string text;
    for (const std::string& name : names) text += tail_as_text(study.compare(name, counts[name]));
    return text;
  }

  why::Slowest explain_spans(const Reading& reading) const {
    why::Slowest slowest = why::explain_slowest(reading.timeline, reading.selection, choice_,
                                                reading.progress, reading.problems);
    if (slowest.explanations.empty() && !slowest.saw_wrapped) {
      fail("no {} that was selected has both its begin and its end\n`weft stats` counts the spans.",
           choice_.globs.size() == 1 ? choice_.globs[0] : "span");
    }
    return slowest;
  }

  bool read(const Reading& reading) override {
    std::vector<std::string> hosts;
    for (const Machine& machine : reading.timeline.machines) {
      if (!machine.name.empty()) hosts.push_back(machine.name);
    }
    if (thread_) {
      check_name(thread_->host, "machine", hosts);
      choice_.thread = choose_thread(*thread_, reading.timeline, reading.progress);
    }
    const auto study = wants_range() ? nullptr : choose_spans(reading);
    const why::Slowest slowest = wants_range() ? explain_thread(reading) : explain_spans(reading);
    const bool summarises = !as_json_ && slowest.explanations.size() > kFewSpans;
    const std::string tail = summarises ? summary_of_tail(*study, slowest) : "";
    reading.console.hide_progress();
    if (slowest.explanations.empty()) return slowest.saw_loss;
    if (as_json_) {
      for (const Explanation& explanation : slowest.explanations) {
        if (!reading.console.write(explanation_as_json(explanation) + "\n")) break;
      }
      if (!slowest.explanations[0].in_nanoseconds) {
        reading.console.tell("the trace's clock has no known rate, so all times count its ticks");
      }
    } else {
      reading.console.write(summarises ? tail + examples_as_text(slowest.explanations)
                                       : explanations_as_text(slowest.explanations));
    }
    if (slowest.saw_loss && slowest.unpaired != 0) {
      reading.console.tell(fmt::format(
          "events were lost, and {} no partner\nA slower span may be among them; `weft stats` "
          "shows the losses.",
          slowest.unpaired == 1 ? "1 begin or end has"
                                : format_count(slowest.unpaired) + " begins or ends have"));
    }
    return slowest.saw_loss;
  }

  std::optional<TypedThread> thread_;
  why::SpanChoice choice_;
  std::optional<Portion> top_;
  bool as_json_ = false;
};

const Registration<WhyCommand> why_command("why", 22);

}  // namespace
}  // namespace weft::cli
