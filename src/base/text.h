#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// The pieces between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);

// The length of the valid UTF-8 character that `text` starts with, or 0 if it starts with none.
std::size_t utf8_length(std::string_view text);

// `text` with control characters (C0 but tab, DEL, C1) and bad UTF-8 written as \xNN.
std::string printable(std::string_view text);

// How many characters must be added, dropped or changed. Case does not count.
std::size_t edit_distance(std::string_view a, std::string_view b);

// The candidate that `typed` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest_name(std::string_view typed,
                                        std::span<const std::string> candidates);

}  // namespace weft
