#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "ctf/field_class.h"

namespace weft::ctf {

// Appends U+FFFD for what is no character.
void append_utf8(std::uint32_t code_point, std::string& out);

// The text before the first zero code unit, in UTF-8. It is built in `scratch` if it was not UTF-8.
std::string_view decode_text(Bytes bytes, Encoding encoding, std::string& scratch);

}  // namespace weft::ctf
