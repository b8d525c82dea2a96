#include "probe/describe.h"

#include <cstring>

#include "ring/glob.h"
#include "ring/helper_events.h"
#include "ring/notes.h"

namespace weft::probe {
namespace {

using ring::Rule;

// A WEFT_RESUME is turned on and off with the span that it is for.
bool matches(Rule& rule, const char* site_text) {
  constexpr std::string_view kResume = ".resume";
  const std::string_view name(site_text + 1, name_size(site_text));
  const auto matches_start = [&](std::size_t size) {
    return ring::matches_glob(rule.glob, strnlen(rule.glob, sizeof rule.glob), name.data(), size);
  };
  const bool follows_span = rule.kind != Rule::save_on && name.size() > kResume.size() &&
                            std::equal(kResume.rbegin(), kResume.rend(), name.rbegin());
  if (!matches_start(name.size()) && !(follows_span && matches_start(name.size() - kResume.size())))
    return false;
  if (rule.matched.load(std::memory_order_relaxed) == 0) rule.matched.store(1);
  return true;
}

// -u does not choose among the events that other options ask for.
bool is_asked_for(const Session& session, std::string_view name) {
  const ring::Extras* extras = ring::Extras::in(session.base, session.layout);
  return ring::is_helper_event(name) || (extras != nullptr && extras->functions.are_wanted != 0 &&
                                         name.starts_with(ring::kFunctionPrefix));
}

}  // namespace

std::size_t name_size(const char* site_text) {
  return std::strcspn(site_text + 1, " ");
}

bool is_selected(const Session& session, const char* site_text) {
  bool has_includes = false;
  bool included = is_asked_for(session, {site_text + 1, name_size(site_text)});
  bool excluded = false;
  for (Rule& rule : session.header().rules) {
    if (rule.kind == Rule::none) break;
    has_includes |= rule.kind == Rule::include;
    if (rule.kind == Rule::include) included |= matches(rule, site_text);
    if (rule.kind == Rule::exclude) excluded |= matches(rule, site_text);
    if (rule.kind == Rule::level)
      excluded |= ring::level_in(site_text) > static_cast<int>(rule.longest);
  }
  if ((included || !has_includes) && !excluded) return true;
  constexpr std::uint8_t kNoTypes = 0;
  descriptions_of(session).list({'x', site_text + 1, name_size(site_text), "", &kNoTypes, 0});
  return false;
}

std::uint64_t longest_allowed(const Session& session, const char* site_text) {
  std::uint64_t longest = ~std::uint64_t{0};
  for (Rule& rule : session.header().rules) {
    if (rule.kind == Rule::none) break;
    if (rule.kind == Rule::save_on && matches(rule, site_text) && rule.longest < longest)
      longest = rule.longest;
  }
  return longest;
}

}  // namespace weft::probe
