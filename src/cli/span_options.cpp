#include "cli/span_options.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "base/shell.h"
#include "base/text.h"
#include "output/table.h"

namespace weft::cli {

Option span_option(std::vector<std::string>& globs) {
  return {"--span", "GLOB", "Only spans with such a name; may be repeated. Default: any",
          [&globs](const std::string& name) {
            if (!name.empty()) globs.push_back(name);
          }};
}

void check_name(const std::string& typed, std::string_view noun,
                const std::vector<std::string>& known) {
  constexpr std::size_t kMostListed = 10;
  if (typed.empty() || std::find(known.begin(), known.end(), typed) != known.end()) return;
  if (const auto nearest = nearest_name(typed, known)) {
    fail_usage("no {} is named \"{}\"\nDid you mean {}?", noun, typed, *nearest);
  }
  const std::span<const std::string> listed(known.data(), std::min(known.size(), kMostListed));
  fail_usage("no {} is named \"{}\"\nThe trace has {}{}.", noun, typed,
             known.empty() ? "none with a name"
                           : joined(listed, ", ", [](const std::string& name) { return name; }),
             listed.size() < known.size() ? ", and more" : "");
}

void check_span_globs(const std::vector<std::string>& globs,
                      const std::vector<std::string>& names) {
  for (const std::string& glob : globs) {
    const auto matches = [&](const std::string& name) { return matches_glob(glob, name); };
    if (std::ranges::none_of(names, matches)) check_name(glob, "span", names);
  }
}

double parse_percentage(const std::string& text) {
  const auto number =
      text.ends_with('%') ? whole_number<double>(text.substr(0, text.size() - 1)) : std::nullopt;
  if (!number || !std::isfinite(*number) || *number < 0)
    fail_usage("\"{}\" is not a percentage, such as 10%", text);
  return *number / 100;
}

std::uint64_t Portion::of(std::uint64_t all) const {
  if (count != 0) return count;
  // 7% of 100 must not become 8.
  const double wanted = std::ceil(part * static_cast<double>(all) * (1 - 1e-12));
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(wanted), 1);
}

Portion parse_portion(const std::string& text, std::uint64_t most) {
  const Portion portion = text.ends_with('%')
                              ? Portion{.part = parse_percentage(text)}
                              : Portion{whole_number<std::uint64_t>(text).value_or(0)};
  if ((portion.count == 0 && portion.part == 0) || portion.count > most || portion.part > 1)
    fail_usage("\"{}\" is not a number from 1 to {}, or a percentage above 0% and up to 100%", text,
               most);
  return portion;
}

}  // namespace weft::cli
