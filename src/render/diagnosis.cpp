#include "render/diagnosis.h"

#include "analysis/diagnoser.h"
#include "render/why_wording.h"

namespace weft {

Diagnose diagnoser_for(const Timeline& timeline, Progress& progress) {
  static_assert(SpanDiagnosis::kShareNames.size() == kShares.size());
  const auto diagnoser = std::make_shared<Diagnoser>(timeline, progress);
  if (!diagnoser->has_evidence()) return nullptr;
  return [diagnoser](const SpanPlace& span) -> std::optional<SpanDiagnosis> {
    const std::optional<Explanation> explanation = diagnoser->explain(span);
    if (!explanation) return std::nullopt;
    SpanDiagnosis found;
    for (std::size_t i = 0; i < kShares.size(); ++i)
      found.shares[i] = explanation->breakdown.total(kShares[i]);
    if (explanation->causes.empty()) return found;
    const Cause& cause = explanation->causes[0];
    return SpanDiagnosis{found.shares,
                         std::string(why::name_of(cause.kind)),
                         cause.ns,
                         cause.who.comm,
                         cause.span,
                         cause.syscall,
                         cause.stack.empty() ? "" : function_of(cause.stack).first};
  };
}

}  // namespace weft
