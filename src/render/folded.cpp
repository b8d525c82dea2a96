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

std::string folded_stack(const std::string& comm, const Stack& stack, const std::string& state) {
  std::string line = folded_word(comm);
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame)
    line += ';' + folded_word(frame->function);
  return state.empty() ? line : fmt::format("{};[{}]", line, folded_word(state));
}

}  // namespace

std::string profile_as_folded(const Profile& profile) {
  std::map<std::string, double> lines;
  for (const auto& [key, ns] : profile.sampled.stacks())
    lines[folded_stack(key.comm, key.stack, key.state)] += static_cast<double>(ns);
  // The kernel's stacks would count some of the same waits again.
  for (const Profile::Entry& entry : profile.entries) {
    const PairKind kind = profile.names[entry.name].kind;
    if (!profile.sampled.stacks().empty() ||
        (kind != PairKind::blocked && kind != PairKind::preempted)) {
      continue;
    }
    for (const auto& [stack, sum] : entry.stacks) {
      lines[folded_stack(profile.tasks[entry.task].comm, profile.stacks[stack],
                         kind == PairKind::blocked ? "blocked" : "preempted")] += sum.total;
    }
  }
  std::string text;
  for (const auto& [line, ns] : lines) {
    if (ns >= 500) text += fmt::format("{} {:.0f}\n", line, std::round(ns / 1000));
  }
  return text;
}

}  // namespace weft
