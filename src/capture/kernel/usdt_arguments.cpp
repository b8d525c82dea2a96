#include "capture/kernel/usdt_arguments.h"

#include <fmt/core.h>

#include "base/numbers.h"

namespace weft {
namespace {

using Fetch = std::optional<std::string>;

// The kernel has one name for a register, whatever part of it is meant.
Fetch fetch_of_register(std::string_view name) {
  if (name == "sp") return "%sp";
  if (name.starts_with('x') || name.starts_with('w')) {
    const auto number = whole_number<unsigned>(name.substr(1));
    if (!number || *number > 30) return std::nullopt;
    return *number == 30 ? "%lr" : fmt::format("%x{}", *number);
  }
  if (!name.starts_with('%')) return std::nullopt;
  name.remove_prefix(1);
  for (const std::string_view whole : {"ax", "bx", "cx", "dx", "si", "di", "bp", "sp"}) {
    const std::string low = fmt::format("{}l", whole.ends_with('x') ? whole.substr(0, 1) : whole);
    const bool is_wide = name.size() == 3 && (name[0] == 'r' || name[0] == 'e');
    if (name == low || name.substr(is_wide ? 1 : 0) == whole) return fmt::format("%{}", whole);
  }
  if (name.ends_with('d') || name.ends_with('w') || name.ends_with('b')) name.remove_suffix(1);
  const auto number = name.starts_with('r') ? whole_number<unsigned>(name.substr(1)) : std::nullopt;
  return number >= 8U && number <= 15U ? Fetch(fmt::format("%r{}", *number)) : std::nullopt;
}

Fetch fetch_of_memory(std::string_view base, std::string_view offset) {
  if (offset.starts_with('#')) offset.remove_prefix(1);
  const auto distance = offset.empty() ? 0 : whole_number<std::int32_t>(offset);
  const Fetch address = fetch_of_register(base);
  return address && distance ? Fetch(fmt::format("{:+}({})", *distance, *address)) : std::nullopt;
}

Fetch fetch_of_operand(std::string_view operand) {
  if (operand.starts_with('[') && operand.ends_with(']')) {
    operand = operand.substr(1, operand.size() - 2);
    const std::size_t comma = operand.find(',');
    return fetch_of_memory(operand.substr(0, comma),
                           comma != std::string_view::npos ? operand.substr(comma + 1) : "");
  }
  if (const std::size_t open = operand.find('('); open != operand.npos && operand.ends_with(')')) {
    return fetch_of_memory(operand.substr(open + 1, operand.size() - open - 2),
                           operand.substr(0, open));
  }
  const bool is_marked = operand.starts_with('$') || operand.starts_with('#');
  if (const auto constant = whole_number<std::int64_t>(operand.substr(is_marked ? 1 : 0)))
    return fmt::format("\\{}", *constant);
  return fetch_of_register(operand);
}

}  // namespace

std::optional<std::string> uprobe_argument(std::string_view usdt, bool is_string) {
  const std::size_t at = usdt.find('@');
  const Fetch fetch = fetch_of_operand(usdt.substr(at + 1));
  std::string_view size = at != std::string_view::npos ? usdt.substr(0, at) : "8";
  const char sign = size.ends_with('f') ? 'x' : size.starts_with('-') ? 's' : 'u';
  if (size.starts_with('-')) size.remove_prefix(1);
  if (size.ends_with('f')) size.remove_suffix(1);
  if (!fetch || (size != "1" && size != "2" && size != "4" && size != "8")) return std::nullopt;
  if (is_string) return fmt::format("+0({}):string", *fetch);
  return fmt::format("{}:{}{}", *fetch, sign, 8 * (size[0] - '0'));
}

}  // namespace weft
