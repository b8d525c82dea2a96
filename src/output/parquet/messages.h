#pragma once

#include <cstdint>

// What weft sends to weft-parquet, the program that holds Apache Arrow. Arrow may need a newer
// libstdc++ than weft was loaded with, so it cannot be a library of weft's.
//
// The input is any number of row groups: a GroupHeader, the file's path, a 32-bit key for each row,
// and for each column a ColumnHeader, its name, its levels and its values. All groups of a file
// have the same columns. Keys count from 0 in each group, and stand for what many rows have in
// common.
namespace weft::parquet {

inline constexpr const char* kEncoderName = "weft-parquet";
// Its one argument. Change it with anything in this file.
inline constexpr const char* kProtocol = "row-groups-2";

// Where a field has several types, the first in this order gets the column with its plain name.
enum class ColumnType : std::uint8_t {
  int64,
  uint64,
  float64,
  float32,
  boolean,  // one byte
  string,   // this and binary: a 32-bit length and the bytes
  binary,
  int32,
  timestamp,  // 64 bits of microseconds
};

enum class Shape : std::uint8_t {
  scalar,
  list,
  keyed,  // a scalar for each key
};

// One byte for each scalar, each list that has no elements, and each element.
enum class Level : std::uint8_t { null, value, empty_list, first_element, later_element };

struct GroupHeader {
  std::uint64_t rows;
  std::uint64_t data_size;  // of all levels and values
  std::uint32_t columns;
  std::uint16_t path_size;
  std::uint16_t is_last;  // of its file
};

struct ColumnHeader {
  std::uint64_t levels_size;
  std::uint64_t values_size;
  std::uint32_t name_size;
  ColumnType type;
  Shape shape;
  std::uint16_t padding = 0;
};

}  // namespace weft::parquet
