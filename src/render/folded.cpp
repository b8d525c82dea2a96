#include "render/folded.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/escape.h"

namespace weft {
namespace {

std::string folded_word(const std::string& text) {
  std::string word = escaped(text.empty() ? "[unknown]" : text);
  std::ranges::replace(word, ';', ':');
  return word;
}

template <class Frames, class WordOf>
std::string folded_stack(const std::string& comm, const Frames& stack, const std::string& state,
                         WordOf word_of) {
  std::string line = folded_word(comm);
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame)
    line.append(1, ';').append(word_of(*frame));
  return state.empty() ? line : fmt::format("{};[{}]", line, folded_word(state));
}

std::string word_of_frame(const Frame& frame) {
  return folded_word(frame.function);
}

}  // namespace

std::string profile_as_folded(const Profile& profile) {
  std::map<std::string, double> lines;
  std::vector<std::string> words;
  std::ranges::transform(profile.sampled.frames(), std::back_inserter(words), word_of_frame);
  const auto word_at = [&](std::uint32_t place) { return std::string_view(words[place]); };
  bool has_waits = false;
  for (const auto& [key, ns] : profile.sampled.stacks()) {
    lines[folded_stack(key.comm, key.stack, key.state, word_at)] += static_cast<double>(ns);
    has_waits |= !key.is_on_cpu;
  }
  // The kernel's stacks would count some of the same waits again.
  for (const Profile::Entry& entry : profile.entries) {
    const PairKind kind = profile.names[entry.name].kind;
    if (has_waits || (kind != PairKind::blocked && kind != PairKind::preempted)) {
      continue;
    }
    for (const auto& [stack, sum] : entry.stacks) {
      lines[folded_stack(profile.tasks[entry.task].comm, profile.stacks[stack],
                         kind == PairKind::blocked ? "blocked" : "preempted", word_of_frame)] +=
          sum.total;
    }
  }
  std::string text;
  for (const auto& [line, ns] : lines) {
    if (ns >= 500) text += fmt::format("{} {:.0f}\n", line, std::round(ns / 1000));
  }
  return text;
}

}  // namespace weft
