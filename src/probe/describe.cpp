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
  const std::string_view name(site_text + 1, name_size(site_text));
  const auto takes = [&](std::string_view text) {
    return ring::matches_glob(rule.glob, strnlen(rule.glob, sizeof rule.glob), text.data(),
                              text.size());
  };
  const std::string_view span = span_of_resume(name);
  if (!takes(name) && (rule.kind == Rule::save_on || span.empty() || !takes(span))) return false;
  if (rule.matched.load(std::memory_order_relaxed) == 0) rule.matched.store(1);
  return true;
}

// -u does not choose among the events that other options ask for.
bool is_asked_for(const Session& session, std::string_view name) {
  const ring::Extras* extras = ring::Extras::in(session.base, session.layout);
  return ring::is_helper_event(name) || (extras != nullptr && extras->functions.are_wanted != 0 &&
                                         name.starts_with(ring::kFunctionPrefix));
}

// A bit for each of the filters of -u that may include the site.
std::uint32_t filters_that_select(const ring::FilterTable& table, const char* site_text) {
  const std::string_view name(site_text + 1, name_size(site_text));
  const std::string_view span = span_of_resume(name);
  return table.those_that(false) &
         (table.selecting(name) | (span.empty() ? 0 : table.selecting(span)));
}

}  // namespace

std::string_view span_of_resume(std::string_view name) {
  constexpr std::string_view kResume = ".resume";
  const bool is_resume =
      name.size() > kResume.size() && std::equal(kResume.rbegin(), kResume.rend(), name.rbegin());
  return {name.data(), is_resume ? name.size() - kResume.size() : 0};
}

std::size_t name_size(const char* site_text) {
  return std::strcspn(site_text + 1, " ");
}

bool is_selected(const Session& session, const char* site_text, Choice choice) {
  bool has_includes = false;
  bool included = is_asked_for(session, {site_text + 1, name_size(site_text)});
  bool excluded = false;
  for (Rule& rule : session.header().rules) {
    if (rule.kind == Rule::none || rule.kind == Rule::without_filters) break;
    has_includes |= rule.kind == Rule::include;
    if (rule.kind == Rule::include) included |= matches(rule, site_text);
    if (rule.kind == Rule::exclude) excluded |= matches(rule, site_text);
    if (rule.kind == Rule::level)
      excluded |= ring::level_in(site_text) > static_cast<int>(rule.longest);
  }
  if (session.layout.filter_bytes != 0) {
    const ring::FilterTable filters = filters_of(session);
    has_includes |= filters.those_that(false) != 0;
    included |= choice == Choice::by_all && filters_that_select(filters, site_text) != 0;
  }
  if ((included || !has_includes) && !excluded) return true;
  constexpr std::uint8_t kNoTypes = 0;
  descriptions_of(session).list({'x', site_text + 1, name_size(site_text), "", &kNoTypes, 0});
  return false;
}

bool is_kept(const Session& session, const char* site_text) {
  if (session.layout.kept_ring_size == 0) return false;
  bool kept = false;
  for (Rule& rule : session.header().rules) {
    if (rule.kind == Rule::none) break;
    if (rule.kind == Rule::keep) kept |= matches(rule, site_text);
  }
  return kept && (session.header().unkept.load() & ring::Header::kRoomIsFull) == 0;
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
