#pragma once

#include <cstddef>

namespace weft::ring {

// Matches one character against the [...] at `glob`, and moves `glob` past it.
inline bool matches_class(const char*& glob, const char* end, char c) {
  const char* at = glob + 1;
  const bool negated = at < end && (*at == '!' || *at == '^');
  bool found = false;
  for (at += negated; at < end && *at != ']'; ++at) {
    const bool range = at + 2 < end && at[1] == '-' && at[2] != ']';
    found |= range ? c >= at[0] && c <= at[2] : c == *at;
    at += range ? 2 : 0;
  }
  glob = at < end ? at + 1 : end;
  return found != negated;
}

// The shell's *, ? and [...]. fnmatch is not async-signal-safe.
inline bool matches_glob(const char* glob, std::size_t glob_size, const char* name,
                         std::size_t name_size) {
  const char* const glob_end = glob + glob_size;
  const char* const name_end = name + name_size;
  const char* after_star = nullptr;
  const char* star_took_until = nullptr;
  while (name < name_end) {
    if (glob < glob_end && *glob == '*') {
      after_star = ++glob;
      star_took_until = name;
      continue;
    }
    bool same = false;
    if (glob < glob_end && *glob == '[') {
      same = matches_class(glob, glob_end, *name);
    } else if (glob < glob_end) {
      same = *glob == '?' || *glob == *name;
      ++glob;
    }
    if (same) {
      ++name;
    } else if (after_star != nullptr) {
      glob = after_star;
      name = ++star_took_until;
    } else {
      return false;
    }
  }
  while (glob < glob_end && *glob == '*') ++glob;
  return glob == glob_end;
}

}  // namespace weft::ring
