// The routes that set some spans against others, and the flame graphs.

#include <set>

#include "base/text.h"
#include "render/compare.h"
#include "render/why_wording.h"
#include "view/answers.h"
#include "view/flame_graph.h"

namespace weft::view {
namespace {

using compare::Comparison;

std::shared_ptr<SpanStudy> study_named_by(const Question& question) {
  const std::string name =
      known_span_named_by(question.request, question.builder.lease()->spans).name;
  const Opened& opened = *question.edition.opened;
  const auto make = [&] {
    return SpanStudy(opened.timeline(), opened.selection(), name, opened.has_lost_spans(),
                     question.progress);
  };
  return question.edition.studies.get(name, question.progress, make);
}

std::pair<std::shared_ptr<SpanStudy>, Region> region_named_by(const Question& question) {
  const Request& request = question.request;
  Region region{};
  {
    const Builder::Lease survey = question.builder.lease();
    region = {survey->ts_of(request.number("from")), survey->ts_of(request.number("to")),
              request.number("least"), request.number("most")};
  }
  return {study_named_by(question), region};
}

// As members: the JSON of `weft compare`, the words for its causes, and the place of its example.
void write_comparison(const Question& question, Comparison comparison, bool is_of_runs) {
  JsonWriter& out = question.out;
  if (const auto example = std::exchange(comparison.example, std::nullopt)) {
    write_place(*question.builder.lease(), example->span, out.key("example").open('{'));
    out.close('}');
  }
  const ComparisonSetting setting{.is_of_tail = !is_of_runs};
  out.key("found").with_quoted_numbers(trim(comparison_as_json(comparison, setting)));
  out.key("causes").array(comparison.causes, [&](const compare::Piece& piece) {
    const Explanation place{.who = piece.cause.who};
    out.value(why::Wording(place).cause(piece.cause));
  });
  if (is_of_runs) out.member("text", comparisons_as_text({&comparison, 1}, setting));
}

// In preorder. Frames that could never be a pixel wide are left out.
void write_frames(const FlameGraph& graph, const std::string& name, std::size_t place,
                  std::size_t depth, JsonWriter& out) {
  constexpr double kLeastShare = 1.0 / 4000;
  constexpr std::size_t kDeepest = 256;
  const FlameGraph::Node& root = graph.nodes()[0];
  const FlameGraph::Node& node = graph.nodes()[place];
  const auto is_wide = [&](std::size_t side) {
    return node.on_cpu[side] + node.off_cpu[side] >
           kLeastShare * (root.on_cpu[side] + root.off_cpu[side]);
  };
  if (!is_wide(0) && !is_wide(1)) return;
  out.open('{').member("name", name).member("depth", depth);
  out.key("on_cpu").array(node.on_cpu).key("off_cpu").array(node.off_cpu).close('}');
  if (depth == kDeepest) return;
  for (const auto& [inner, child] : node.children)
    write_frames(graph, inner, child, depth + 1, out);
}

void write_flame(const Question& question, std::vector<FlameGraph::Scope> scopes,
                 bool names_threads) {
  const Timeline& timeline = question.edition.opened->timeline();
  const FlameGraph graph(timeline, std::move(scopes), names_threads, question.progress);
  JsonWriter& out =
      question.out.member("has_samples", std::ranges::any_of(timeline.parts, has_samples));
  write_frames(graph, "all", 0, 0, out.key("frames").open('['));
  out.close(']');
}

}  // namespace

void answer_tail(const Question& question) {
  question.out.member("least", study_named_by(question)->tail_floor());
}

void answer_region(const Question& question) {
  const auto [study, region] = region_named_by(question);
  write_comparison(question, study->compare(region, question.progress), false);
  question.out.member("exact", study->is_complete());
}

void answer_changes(const Question& question) {
  constexpr std::size_t kMostNames = 200;
  Edition& edition = question.edition;
  if (!edition.before.valid()) throw Refusal(Status::not_found, "there is no earlier trace");
  constexpr std::chrono::milliseconds kCancelCheck(50);
  while (edition.before.wait_for(kCancelCheck) != std::future_status::ready) {
    if (question.progress.cancelled)
      throw Refusal(Status::bad_request, "the request was abandoned");
  }
  const auto all = edition.changes.get("", question.progress, [&] {
    compare::RunStudy study(compare::kSides.size());
    for (const compare::Side side : compare::kSides) {
      const Opened& run = side == compare::kBefore ? *edition.before.get() : *edition.opened;
      if (run.snapshot().standing() == Snapshot::Standing::overwritten)
        throw Refusal(Status::conflict, run.title() + " was overwritten");
      study.add(side, run.timeline(), run.selection(), {.lacks_spans = run.has_lost_spans()},
                question.progress);
    }
    return study.compare();
  });
  question.out.key("changes").array(std::span(*all).first(std::min(all->size(), kMostNames)),
                                    [&](const Comparison& one) {
                                      question.out.open('{');
                                      write_comparison(question, one, true);
                                      question.out.close('}');
                                    });
}

// `scopes` is a list of TRACK:FROM:TO. A machine's track stands for all its threads.
void answer_flame(const Question& question) {
  std::vector<FlameGraph::Scope> scopes;
  std::set<TrackId> tracks;
  bool has_machine = false;
  {
    const Builder::Lease survey = question.builder.lease();
    for (const std::string_view text : split(question.request.text("scopes"), ',')) {
      const std::vector<std::string_view> words = split(text, ':');
      if (words.size() != 3) fail_usage("a scope is TRACK:FROM:TO");
      const Request scope{"",
                          {{"track", std::string(words[0])},
                           {"from", std::string(words[1])},
                           {"to", std::string(words[2])}}};
      const TrackId track = *tracks.insert(track_named_by(scope, survey->layout)).first;
      const TrackKey& key = survey->layout.tracks[track].key;
      if (key.kind != TrackKind::machine && (key.kind != TrackKind::thread || key.number <= 0))
        continue;
      has_machine |= key.kind == TrackKind::machine;
      scopes.push_back({key.machine,
                        key.kind == TrackKind::machine ? FlameGraph::kAnyThread : key.number,
                        survey->ts_of(std::max<Time>(scope.number("from"), 0)),
                        survey->ts_of(std::max<Time>(scope.number("to"), 0))});
    }
  }
  write_flame(question, std::move(scopes), has_machine || tracks.size() > 1);
}

// Side 0 is the mean span of the region, and side 1 that of the rest.
void answer_region_flame(const Question& question) {
  const auto [study, region] = region_named_by(question);
  const Timeline& timeline = question.edition.opened->timeline();
  const compare::Both<compare::Cohort> sides = study->split(region);
  std::vector<FlameGraph::Scope> scopes;
  JsonWriter& out = question.out.key("sides").open('[');
  for (const compare::Side side : {compare::kAfter, compare::kBefore}) {
    const double count = compare::weight_of(sides[side]);
    out.open('{')
        .member("count", std::round(count))
        .member("mean_ns", compare::mean_of(sides[side]))
        .close('}');
    for (const compare::Member& member : sides[side]) {
      const compare::Specimen& one = *member.specimen;
      if (one.worker.tid <= 0) continue;
      scopes.push_back({timeline.parts[one.part].machine, one.worker.tid, one.worker.since,
                        wrapping_sum(one.begin, one.duration), side == compare::kAfter ? 0U : 1U,
                        member.weight / count, true});
    }
  }
  out.close(']');
  write_flame(question, std::move(scopes), false);
}

}  // namespace weft::view
