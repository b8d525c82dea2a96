#include "output/perfetto/message.h"

#include "base/escape.h"

namespace weft::perfetto {

void Message::add_text(std::uint32_t field, std::string_view text) {
  std::string scratch;
  add_bytes(field, valid_utf8(text, scratch));
}

void Message::put_long_size(std::size_t size) {
  const std::size_t more = protozero::length_of_varint(size) - 1;
  char* const body = out_.reserve(more) - size;
  std::memmove(body + more, body, size);
  put_varint(body - 1, size);
  out_.commit(body + more + size);
}

}  // namespace weft::perfetto
