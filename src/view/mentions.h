#pragma once

#include <set>

#include "base/json_writer.h"
#include "render/why_wording.h"
#include "view/survey.h"

namespace weft::view {

// The threads, spans and functions that an answer of `why` may name: how its text spells each, and
// where that is on the timeline. So the page makes links in the very words of `weft why`.
class Mentions {
 public:
  Mentions(const Survey& survey, const Explanation& explanation, JsonWriter& out)
      : survey_(survey), explanation_(explanation), out_(out) {}

  // As an array, the likeliest first.
  void write();
  // kNowhere for what is no thread, or has no track.
  TrackId track_of(const Who& who) const;

 private:
  bool open(std::string_view kind, const std::string& text, TrackId track);
  void add(const Explanation& explanation);
  void add(const Breakdown& breakdown);
  void add(const Who& who);
  void add(const Who& who, const SpanTree& spans);
  void add(const Who& who, const Stack& stack);

  const Survey& survey_;
  const Explanation& explanation_;
  JsonWriter& out_;
  std::set<std::tuple<std::string_view, std::string, TrackId>> written_;
};

}  // namespace weft::view
