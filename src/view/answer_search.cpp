#include <charconv>

#include "view/answers.h"

namespace weft::view {
namespace {

Cursor cursor_in(std::string_view text) {
  Cursor cursor{-1, -1};
  const char* dot = std::from_chars(text.begin(), text.end(), cursor.time).ptr;
  if (dot == text.end() || *dot != '.' ||
      std::from_chars(dot + 1, text.end(), cursor.rank).ptr != text.end() || cursor.time < 0 ||
      cursor.rank < 0) {
    fail_usage("the cursor is not one that a search gave");
  }
  return cursor;
}

std::shared_ptr<Edition::Search> search_named_by(const Question& question) {
  const std::string& filter = question.request.text("filter");
  return question.edition.searches.get(filter, question.progress, [&] {
    Edition::Search made;
    Problems problems([&](const std::string& warning) { made.warnings.push_back(warning); });
    made.wanted =
        prepare_search(question.edition.opened->timeline(), filter, problems, question.progress);
    return made;
  });
}

}  // namespace

void answer_search(const Question& question) {
  const Request& request = question.request;
  const bool forwards = request.goes_forwards();
  const Cursor start = request.query.contains("cursor")
                           ? cursor_in(request.text("cursor"))
                           : Cursor{request.number("time"), forwards ? -1 : INT64_MAX};
  const auto prepared = search_named_by(question);
  JsonWriter& out = question.out.key("warnings").array(prepared->warnings).key("hit");
  const auto hit = search(question.builder, prepared->wanted, start, forwards, question.progress);
  if (!hit) {
    out.raw("null");
    return;
  }
  out.open('{').member("time", hit->cursor.time);
  out.member("cursor", fmt::format("{}.{}", hit->cursor.time, hit->cursor.rank));
  out.key("event").with_quoted_numbers(hit->event);
  write_found(*question.builder.lease(), hit->found, out);
  out.close('}');
}

void answer_matches(const Question& question) {
  const Cursor cursor = cursor_in(question.request.text("cursor"));
  const auto prepared = search_named_by(question);
  const Survey& survey = *question.builder.lease();
  const auto matches = question.edition.matches.get(
      question.request.text("filter"), question.progress,
      [&] { return count_matches(survey, prepared->wanted, question.progress); });
  question.out.member("count", matches->count).member("ordinal", matches->ordinal_of(cursor));
}

}  // namespace weft::view
