#include "model/stacks.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "recording/python.h"

namespace weft {

bool is_of_runtime(const Frame& frame) {
  constexpr std::string_view kModules[] = {"libc.so",    "libc-",    "libpthread", "libstdc++",
                                           "libc++",     "libgcc_s", "libm.so",    "ld-linux",
                                           "libweft.so", "[vdso]",   "linux-vdso", "[kernel"};
  constexpr std::string_view kFunctions[] = {"std::", "__gnu_cxx::", "__gthread_"};
  // A C++ program may well have a namespace `core` of its own.
  constexpr std::string_view kRustCrates[] = {"core::", "alloc::"};
  constexpr std::string_view kRustModules[] = {
      "core::fmt::", "core::iter::", "core::ops::",      "core::ptr::",         "core::slice::",
      "core::str::", "alloc::vec::", "alloc::raw_vec::", "alloc::collections::"};
  const auto starts = [](const std::string& text) {
    return [&text](std::string_view start) { return text.starts_with(start); };
  };
  return frame.function == "_start" || frame.function == "syscall" ||
         frame.module == kPythonLibrary || std::ranges::any_of(kModules, starts(frame.module)) ||
         std::ranges::any_of(kFunctions, starts(frame.function)) ||
         (frame.file.empty() ? std::ranges::any_of(kRustModules, starts(frame.function))
                             : frame.file.ends_with(".rs") &&
                                   std::ranges::any_of(kRustCrates, starts(frame.function))) ||
         frame.file.find("/include/c++/") != std::string::npos ||
         (frame.file.starts_with("/usr/include/") &&
          frame.file.find("/bits/") != std::string::npos);
}

FrameRank rank_of(const Frame& frame) {
  if (is_of_runtime(frame)) return FrameRank::runtime;
  return has_name(frame) ? FrameRank::own : FrameRank::own_without_name;
}

const Frame& own_frame(const Stack& stack) {
  const auto own = std::ranges::find(stack, FrameRank::own, rank_of);
  return own != stack.end() ? *own : *std::ranges::min_element(stack, {}, rank_of);
}

void StackTally::add(const Stack& stack, std::int64_t ns) {
  if (stack.empty() || ns <= 0 || total_ > INT64_MAX - ns) return;
  stacks_[stack] += ns;
  total_ += ns;
}

std::pair<Stack, std::int64_t> StackTally::main_stack() const {
  using Function = std::pair<std::string_view, std::string_view>;
  struct Weight {
    std::int64_t ns = 0;
    double depth = 0;  // of its innermost frame, times the time
  };
  std::map<Function, Weight> functions;
  for (const auto& [stack, ns] : stacks_) {
    std::set<Function> seen;
    for (std::size_t depth = 0; depth < stack.size(); ++depth) {
      const Function function{stack[depth].function, stack[depth].module};
      if (!seen.insert(function).second) continue;
      functions[function].ns += ns;
      functions[function].depth += static_cast<double>(depth) * static_cast<double>(ns);
    }
  }
  const auto main = std::ranges::min_element(functions, {}, [this](const auto& entry) {
    const Weight& weight = entry.second;
    return std::pair(weight.ns <= total_ / 2, weight.depth / static_cast<double>(weight.ns));
  });
  if (main == functions.end() || main->second.ns <= total_ / 2) return {};

  // The line is chosen first, since a recursion has many stacks for one.
  std::map<Frame, std::pair<std::int64_t, std::map<Stack, std::int64_t>>> lines;
  for (const auto& [stack, ns] : stacks_) {
    const auto frame = std::ranges::find_if(stack, [&](const Frame& it) {
      return Function{it.function, it.module} == main->first;
    });
    if (frame == stack.end()) continue;
    auto& [total, callers] = lines[*frame];
    total += ns;
    callers[{frame, stack.end()}] += ns;
  }
  const auto line =
      std::ranges::max_element(lines, {}, [](const auto& entry) { return entry.second.first; });
  const auto heaviest = std::ranges::max_element(line->second.second, {},
                                                 [](const auto& entry) { return entry.second; });
  // The answer names the program's function, and others may have called the same one of libc.
  const Frame& own = own_frame(heaviest->first);
  return {heaviest->first, std::min(main->second.ns, functions.at({own.function, own.module}).ns)};
}

}  // namespace weft
