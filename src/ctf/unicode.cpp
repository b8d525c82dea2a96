#include "ctf/unicode.h"

namespace weft::ctf {

void append_utf8(std::uint32_t code_point, std::string& out) {
  if (code_point > 0x10ffff || (code_point >= 0xd800 && code_point < 0xe000)) code_point = 0xfffd;
  const int tail = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  constexpr std::uint8_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(kLead[tail] | code_point >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code_point >> 6 * i & 0x3f));
}

std::string_view decode_text(Bytes bytes, Encoding encoding, std::string& scratch) {
  const std::size_t unit = code_unit_bytes(encoding);
  if (unit == 1) return as_text(bytes).substr(0, as_text(bytes).find('\0'));
  const bool big = encoding == Encoding::utf16be || encoding == Encoding::utf32be;
  const std::endian order = big ? std::endian::big : std::endian::little;
  const auto unit_at = [&](std::size_t at) -> std::uint32_t {
    if (at + unit > bytes.size()) return 0;
    return unit == 2 ? load<std::uint16_t>(&bytes[at], order)
                     : load<std::uint32_t>(&bytes[at], order);
  };
  scratch.clear();
  for (std::size_t at = 0; unit_at(at) != 0; at += unit) {
    std::uint32_t code_point = unit_at(at);
    if (unit == 2 && code_point >> 10 == 0x36 && unit_at(at + 2) >> 10 == 0x37) {
      at += 2;
      code_point = 0x10000 + ((code_point & 0x3ff) << 10) + (unit_at(at) & 0x3ff);
    }
    append_utf8(code_point, scratch);
  }
  return scratch;
}

}  // namespace weft::ctf
