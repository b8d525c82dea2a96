#include <cmath>

#include "analysis/diagnoser.h"
#include "output/span_fields.h"
#include "render/compare.h"
#include "render/durations.h"
#include "render/why_wording.h"

namespace weft::compare {
namespace {

JsonWriter& write_both_ns(JsonWriter& out, const Both<double>& ns) {
  return out.member("before_ns", whole_ns(ns[kBefore])).member("after_ns", whole_ns(ns[kAfter]));
}

void write_count(JsonWriter& out, const Count& count) {
  write_durations(out.open('{'), count.durations)
      .member("unmatched", count.unmatched)
      .member("open", count.open);
  if (count.open != 0) out.member("oldest_open_ns", count.oldest_open_ns);
  out.member("runs", count.runs).close('}');
}

void write_changes(JsonWriter& out, const std::vector<Change>& changes) {
  out.key("changes").array(changes, [&](const Change& change) {
    out.open('{').member("of", name_of(change.measure)).member("change", change.estimate);
    out.member("low", change.low).member("high", change.high).close('}');
  });
}

void write_piece(JsonWriter& out, const Piece& piece) {
  using enum Piece::Kind;
  out.open('{');
  if (piece.kind == span || piece.kind == own_time) {
    out.member("span", piece.name);
  } else if (piece.kind == state) {
    out.member("state", why::name_of(piece.share));
  } else if (piece.kind == cause) {
    const Cause& one = piece.cause;
    out.member("kind", why::name_of(one.kind)).member("comm", one.who.comm);
    if (!one.span.empty()) out.member("span", one.span);
    if (!one.syscall.empty()) out.member("syscall", one.syscall);
    if (!one.stack.empty()) out.member("function", function_of(one.stack).first);
    out.member("evidence", why::name_of(one.evidence));
  } else {
    out.member("function", piece.name).member("on_cpu", piece.kind == function);
    if (!piece.inlined.empty()) out.member("inlined", piece.inlined);
  }
  write_both_ns(out, piece.ns).close('}');
}

void write_findings(JsonWriter& out, const Comparison& comparison) {
  out.key("parts").array(comparison.parts, [&](const Piece& piece) { write_piece(out, piece); });
  out.key("causes").array(comparison.causes, [&](const Piece& piece) { write_piece(out, piece); });
  out.key("fields").array(comparison.traits, [&](const Trait& trait) {
    out.open('{').key("values").raw(shown(trait.values, Notation::json));
    out.member("before_share", trait.share[kBefore]).member("after_share", trait.share[kAfter]);
    write_both_ns(out, trait.mean_ns)
        .member("explained_ns", whole_ns(trait.explained_ns))
        .close('}');
  });
}

void write_of_tail(JsonWriter& out, const Comparison& comparison) {
  out.key("grows").array(comparison.growths, [&](const Growth& growth) {
    out.open('{').member("field", growth.field).member("correlation", growth.correlation);
    out.member("before_p50", growth.median[kBefore]).member("after_p50", growth.median[kAfter]);
    out.member("explained_ns", whole_ns(growth.explained_ns)).close('}');
  });
  if (comparison.rhythm.bursts != 0) out.member("bursts", comparison.rhythm.bursts);
  if (comparison.rhythm.period_ns != 0) out.member("period_ns", comparison.rhythm.period_ns);
}

void write_of_runs(JsonWriter& out, const Comparison& comparison) {
  write_changes(out.member("newly_hangs", comparison.newly_hangs), comparison.changes);
  if (!comparison.mix) return;
  const Mix& mix = *comparison.mix;
  out.key("mix")
      .open('{')
      .member("field", mix.field)
      .member("explained_ns", whole_ns(mix.explained_ns));
  write_changes(out.member("verdict", name_of(mix.verdict)), mix.changes);
  out.close('}');
}

}  // namespace
}  // namespace weft::compare

namespace weft {

std::string comparison_as_json(const compare::Comparison& comparison,
                               const ComparisonSetting& setting) {
  using namespace compare;
  constexpr std::array kDoubts = {"", "one_sided", "too_few", "losses", "noise", "contention"};
  JsonWriter out;
  out.open('{').member("name", comparison.name);
  write_count(out.key("before"), comparison.sides[kBefore]);
  write_count(out.key("after"), comparison.sides[kAfter]);
  out.member("verdict", name_of(comparison.verdict));
  if (comparison.doubt != Doubt::none)
    out.member("reason", kDoubts.at(static_cast<std::size_t>(comparison.doubt)));
  write_findings(out, comparison);
  setting.is_of_tail ? write_of_tail(out, comparison) : write_of_runs(out, comparison);
  if (comparison.example) out.member("example", command_for(*comparison.example, setting));
  return out.close('}').line();
}

}  // namespace weft
