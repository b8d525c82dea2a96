// Distributions ship no static libfmt. Compiled header-only and unoptimised, this function leaves a
// copy of each of the library's entry points for the other objects to link with.

#include <fmt/format.h>

#include <cstdio>
#include <iterator>
#include <string>

void use_all_of_fmt(std::FILE* file, std::string& text) {
  text = fmt::format("{} {} {}", 1, 1.0, 1.0F);
  fmt::format_to(std::back_inserter(text), "{}", text.size());
  fmt::print("{}", text);
  fmt::print(file, "{}", text);
}
