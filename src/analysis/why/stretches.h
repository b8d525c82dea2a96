#pragma once

#include <vector>

#include "analysis/why.h"

namespace weft::why {

// A time in which one thread worked for a request.
struct Stretch {
  const Thread* thread;
  std::int64_t begin;
  std::int64_t end;
  // Nothing marks its begin, which is only when the thread ended another request.
  bool is_guessed = false;
  bool follows_others = false;  // the thread served other requests since the stretch before
  std::string span;             // that marks its begin
};

struct Stretches {
  // In order and apart. The first is that of the request's begin, and may take no time.
  std::vector<Stretch> list;
  bool are_stated = false;  // by WEFT_RESUME
  bool are_certain = false;
  SpanTree children;  // the spans with its id and another name
};

// Which thread worked when for a span with an id that has ended, as far as spans show it.
Stretches find_stretches(const Timeline& timeline, const Subject& subject, const SpanEvents& events,
                         ThreadDirectory& directory, const Progress& progress);

}  // namespace weft::why
