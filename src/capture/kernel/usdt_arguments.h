#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft {

// A USDT argument such as "-4@8(%rbp)" as uprobe_events takes it: "+8(%bp):s32". Nothing for one
// that a uprobe cannot fetch, such as an address made of two registers. Both x86-64's and arm64's
// operands are understood.
std::optional<std::string> uprobe_argument(std::string_view usdt, bool is_string);

}  // namespace weft
