#include "base/bytes.h"

#include "base/error.h"

namespace weft {

std::string_view ByteReader::c_string() {
  const std::string_view rest = as_text(bytes_.subspan(position_));
  const std::size_t length = rest.find('\0');
  if (length == std::string_view::npos)
    fail("{}: the text at byte {} has no end", where_, offset());
  position_ += length + 1;
  return rest.substr(0, length);
}

void ByteReader::fail_short(std::uint64_t wanted) const {
  fail("{}: {} bytes are needed at byte {}, but only {} remain", where_, wanted, offset(),
       remaining());
}

}  // namespace weft
