#include "base/text_buffer.h"

namespace weft {

void TextBuffer::grow(std::size_t extra) {
  const std::size_t used = size();
  const std::size_t capacity = 2 * (used + extra) + 256;
  std::unique_ptr<char[]> storage(new char[capacity]);
  if (used != 0) std::memcpy(storage.get(), storage_.get(), used);
  storage_ = std::move(storage);
  end_ = storage_.get() + used;
  limit_ = storage_.get() + capacity;
}

}  // namespace weft
