#include <fmt/core.h>

#include "analysis/why_text.h"
#include "base/escape.h"
#include "output/table.h"

namespace weft {
namespace {

// A trace of a whole machine can have thousands.
constexpr std::size_t kMostBystanders = 32;

std::string keys_of(const Who& who) {
  return fmt::format(R"("host":{},"comm":{},"tid":{})", json_string(who.host),
                     json_string(who.comm), who.tid);
}

// The spans from `next` on that have this depth, each with its own children.
std::string spans_at(const SpanTree& spans, std::size_t& next, std::uint32_t depth) {
  std::string list;
  while (next < spans.size() && spans[next].depth == depth) {
    const SpanTime& span = spans[next++];
    list +=
        fmt::format(R"({}{{"name":{},"count":{},"ns":{},"children":{}}})", list.empty() ? "" : ",",
                    json_string(span.name), span.count, span.ns, spans_at(spans, next, depth + 1));
  }
  return "[" + list + "]";
}

std::string tree_of(const SpanTree& spans) {
  std::size_t next = 0;
  return spans_at(spans, next, 0);
}

std::string cause_as_json(const Cause& cause) {
  std::string text =
      fmt::format(R"({{"kind":"{}",{},"ns":{})", name_of(cause.kind), keys_of(cause.who), cause.ns);
  if (!cause.syscall.empty()) text += R"(,"syscall":)" + json_string(cause.syscall);
  if (!cause.span.empty()) text += R"(,"span":)" + json_string(cause.span);
  if (!cause.through.empty()) {
    const auto show = [](const Who& who) { return "{" + keys_of(who) + "}"; };
    text += R"(,"through":[)" + joined(cause.through, ",", show) + "]";
  }
  return text + "}";
}

// What a subject and its median both have.
std::string instance_keys(const Explanation& explanation) {
  const Subject& subject = explanation.subject;
  std::string text = fmt::format(R"({},"ts":{},"duration_ns":{})", keys_of(explanation.who),
                                 subject.begin, explanation.duration());
  if (!subject.name.empty()) text += R"(,"fields":{)" + explanation.json_fields + "}";
  if (explanation.account.who.tid != explanation.who.tid) {
    text += fmt::format(R"(,"end_tid":{})", explanation.account.who.tid);
  }
  if (explanation.is_unsynchronised) text += R"(,"unsynchronised":true)";
  for (const Share share : kShares) {
    text += fmt::format(R"(,"{}_ns":{})", name_of(share), explanation.account.total(share));
  }
  return text + R"(,"children":)" + tree_of(explanation.account.spans);
}

}  // namespace

std::string explanation_as_json(const Explanation& explanation) {
  const std::string& name = explanation.subject.name;
  std::string text =
      fmt::format(R"({{"name":{},{},"causes":[{}])", name.empty() ? "null" : json_string(name),
                  instance_keys(explanation), joined(explanation.causes, ",", cause_as_json));
  const std::span<const Bystander> others(explanation.meanwhile.data(),
                                          std::min(explanation.meanwhile.size(), kMostBystanders));
  const auto show = [](const Bystander& other) {
    return fmt::format(R"({{{},"spans":{}}})", keys_of(other.who), tree_of(other.spans));
  };
  text += R"(,"meanwhile":[)" + joined(others, ",", show) + "]";
  if (explanation.population) {
    text += R"(,"median":{)" + instance_keys(*explanation.population->median) + "}";
  }
  return text + "}";
}

}  // namespace weft
