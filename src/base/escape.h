#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/text_buffer.h"

// Text from a trace, made safe. base/control_characters.h says what a control character is.
namespace weft {

// Control characters and bad UTF-8 become \n, \t, \r or \xNN.
void append_escaped(TextBuffer& out, std::string_view text);
std::string escaped(std::string_view text);

// Likewise for what `out` holds from `begin` on, but its lines and tabs stay.
void make_safe_for_terminal(TextBuffer& out, std::size_t begin);

// With its quotes. Bad UTF-8 becomes U+FFFD.
void append_json_string(TextBuffer& out, std::string_view text);
std::string json_string(std::string_view text);

// `text` itself, or else a copy in `scratch` in which bad UTF-8 has become U+FFFD.
std::string_view valid_utf8(std::string_view text, std::string& scratch);

}  // namespace weft
