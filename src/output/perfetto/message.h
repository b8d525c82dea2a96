#pragma once

#include <bit>
#include <cstdint>
#include <protozero/types.hpp>
#include <protozero/varint.hpp>
#include <string_view>

#include "base/bytes.h"
#include "base/text_buffer.h"

namespace weft::perfetto {

// Writes the fields of a protobuf message. While a nested one exists, its parent takes nothing.
//
// protozero's own writer appends byte by byte and moves every nested message when it ends, which
// was half of an export's time. This one moves only messages of 128 bytes or more.
class Message {
 public:
  explicit Message(TextBuffer& out) : out_(out) {}
  [[gnu::always_inline]] Message(Message& parent, std::uint32_t field) : out_(parent.out_) {
    out_.commit(put_key(field, Wire::length_delimited) + 1);
    begin_ = out_.size();
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;
  ~Message() {
    if (begin_ == 0) return;
    const std::size_t size = out_.size() - begin_;
    char* const body = out_.reserve(0) - size;
    if (size < 0x80) [[likely]] {
      body[-1] = static_cast<char>(size);
    } else {
      put_long_size(size);
    }
  }

  // Every kind of integer, and booleans. A negative one is extended to 64 bits.
  template <class Integer>
  void add_integer(std::uint32_t field, Integer value) {
    out_.commit(put_varint(put_key(field, Wire::varint), static_cast<std::uint64_t>(value)));
  }
  void add_fixed(std::uint32_t field, std::uint64_t value) {
    char* at = put_key(field, Wire::fixed64);
    store(at, value, std::endian::little);
    out_.commit(at + sizeof value);
  }
  void add_double(std::uint32_t field, double value) {
    add_fixed(field, std::bit_cast<std::uint64_t>(value));
  }
  // Valid UTF-8, or a whole message.
  void add_bytes(std::uint32_t field, std::string_view bytes) {
    char* at = put_key(field, Wire::length_delimited, bytes.size());
    out_.commit(put_text(put_varint(at, bytes.size()), bytes));
  }
  // Bad UTF-8 becomes U+FFFD.
  void add_text(std::uint32_t field, std::string_view text);

 private:
  using Wire = protozero::pbf_wire_type;

  static char* put_varint(char* at, std::uint64_t value) {
    return at + protozero::add_varint_to_buffer(at, value);
  }
  // Leaves room for a varint and `more`.
  char* put_key(std::uint32_t field, Wire wire, std::size_t more = 0) {
    return put_varint(out_.reserve(2 * protozero::max_varint_length + more),
                      field << 3 | static_cast<std::uint32_t>(wire));
  }
  void put_long_size(std::size_t size);

  TextBuffer& out_;
  std::size_t begin_ = 0;  // of a nested message, past the one byte that is kept for its size
};

}  // namespace weft::perfetto
