#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// An event's `format` file in tracefs: its name, id, fields and print fmt.
namespace weft::kevent {

// The traced kernel's byte order and word size.
struct Abi {
  std::endian order = std::endian::native;
  std::uint8_t long_size = sizeof(long);
};

struct FormatField {
  enum class Shape : std::uint8_t {
    scalar,
    array,     // `size` bytes in place, or the rest of the record if that is 0
    data_loc,  // 16 bits of length above 16 of offset from the record's start
    rel_loc,   // likewise, from this field's end
  };

  std::string name;
  std::string type;  // as declared: "unsigned long", "char[16]", "__data_loc char[]"
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t element_size = 1;
  Shape shape = Shape::scalar;
  bool is_signed = false;
  bool is_text = false;  // an array of char
  bool is_pointer = false;
  bool is_long = false;  // its type says "long", so it may hold an address

  bool is_number() const {
    return shape == Shape::scalar && std::has_single_bit(size) && size <= 8;
  }

  // Not sign-extended. 0 if the field is not 1, 2, 4 or 8 bytes inside `record`.
  std::uint64_t bits(Bytes record, std::endian order = std::endian::native) const {
    if (offset + size > record.size()) return 0;
    return load_bits(record.data() + offset, size, order);
  }
  // Sign-extended if the field is signed.
  std::int64_t number(Bytes record, std::endian order = std::endian::native) const;
  // The part of the field's content that lies inside `record`.
  Bytes bytes(Bytes record, std::endian order = std::endian::native) const;
  // Likewise, up to the first NUL.
  std::string_view text(Bytes record, std::endian order = std::endian::native) const;

  static std::uint64_t load_bits(const std::uint8_t* at, std::uint32_t size, std::endian order) {
    if (size == 4) return load<std::uint32_t>(at, order);
    if (size == 8) return load<std::uint64_t>(at, order);
    if (size == 2) return load<std::uint16_t>(at, order);
    return size == 1 ? *at : 0;
  }
};

struct Format {
  std::string name;
  std::uint16_t id = 0;
  std::vector<FormatField> fields;  // the common_ ones first
  std::size_t common_fields = 0;
  std::string print_fmt;

  const FormatField* find(std::string_view field_name) const;
};

// Throws an Error that says which line is wrong.
Format parse_format(std::string_view text, Abi abi = {});

// Only the `field:` lines of `text`, which is also the shape of events/header_page.
std::vector<FormatField> parse_fields(std::string_view text, Abi abi = {});

// Every record starts with the id of its format.
inline std::uint16_t id_of(Bytes record, std::endian order = std::endian::native) {
  return record.size() < 2 ? 0 : load<std::uint16_t>(record.data(), order);
}

}  // namespace weft::kevent
