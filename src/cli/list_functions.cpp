#include "cli/list_functions.h"

#include <fcntl.h>

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/programs/catalog.h"
#include "functions/patcher.h"
#include "ring/untimed.h"

namespace weft::cli {

void print_functions(const std::string& binary, const std::string& path) {
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail_errno("cannot open {}", path);
  functions::Binary content(std::move(file), std::filesystem::weakly_canonical(path));
  functions::Patcher patcher(content);
  std::set<std::pair<std::string, functions::Refusal>> lines;
  std::size_t patchable = 0;
  for (const functions::Function& function : content.functions()) {
    const auto verdict = patcher.patch_for(function);
    const auto* refusal = std::get_if<functions::Refusal>(&verdict);
    patchable += refusal == nullptr ? 1 : 0;
    lines.emplace(function_span_name(function.name).substr(ring::kFunctionPrefix.size()),
                  refusal != nullptr ? *refusal : "");
  }
  for (const auto& [name, refusal] : lines)
    fmt::print("{}{}{}\n", name, refusal.empty() ? "" : "  cannot be patched: it ", refusal);
  if (std::fflush(stdout) != 0) fail_errno("cannot write the output");
  tell_user(
      fmt::format("{} of the {} functions of {} can be patched{}", format_count(patchable),
                  format_count(content.functions().size()), binary,
                  content.is_stripped()
                      ? "\nIt is stripped: its other functions are named by its debug package."
                      : ""));
}

}  // namespace weft::cli
