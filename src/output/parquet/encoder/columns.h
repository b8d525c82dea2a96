#pragma once

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <parquet/column_writer.h>
#include <parquet/exception.h>
#include <parquet/properties.h>

#include <cstring>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "output/parquet/messages.h"

// Hands a received column to Arrow.
namespace weft::parquet {

struct ReceivedColumn {
  ColumnHeader header;
  std::string name;
  const Level* levels;
  const std::uint8_t* values;
};

using Keys = std::vector<std::uint32_t>;

// Small enough to stay in the cache.
inline constexpr std::size_t kBatch = 1024;

template <class Value>
Value take(const std::uint8_t*& at) {
  Value value;
  if constexpr (std::is_same_v<Value, ::parquet::ByteArray>) {
    value.len = take<std::uint32_t>(at);
    value.ptr = std::exchange(at, at + value.len);
  } else {
    std::memcpy(&value, std::exchange(at, at + sizeof value), sizeof value);
  }
  return value;
}

template <class Writer>
void write_by_row(Writer& writer, const ReceivedColumn& column) {
  constexpr std::int16_t kDefinitionOf[] = {0, 1, 1, 2, 2};  // by Level
  typename Writer::T values[kBatch];
  std::int16_t definitions[kBatch];
  std::int16_t repetitions[kBatch];
  const std::uint8_t* at = column.values;
  for (std::uint64_t done = 0; done < column.header.levels_size; done += kBatch) {
    const std::size_t size = std::min<std::uint64_t>(kBatch, column.header.levels_size - done);
    for (std::size_t i = 0, count = 0; i < size; ++i) {
      const Level level = column.levels[done + i];
      definitions[i] = kDefinitionOf[static_cast<int>(level)];
      repetitions[i] = static_cast<std::int16_t>(level == Level::later_element);
      if (level != Level::null && level != Level::empty_list)
        values[count++] = take<typename Writer::T>(at);
    }
    writer.WriteBatch(size, definitions, column.header.shape == Shape::list ? repetitions : nullptr,
                      values);
  }
}

template <class Writer>
void write_by_key(Writer& writer, const ReceivedColumn& column, const Keys& keys) {
  using Value = typename Writer::T;
  struct Entry {
    Value value;
    std::int16_t definition;
  };
  std::vector<Entry> entries(column.header.levels_size);
  const std::uint8_t* at = column.values;
  bool all_alike = true;
  for (std::size_t key = 0; key < entries.size(); ++key) {
    if (column.levels[key] != Level::null) entries[key] = {take<Value>(at), 1};
    all_alike &=
        entries[key].definition == entries[0].definition && entries[key].value == entries[0].value;
  }
  Value values[kBatch];
  std::int16_t definitions[kBatch];
  for (std::size_t done = 0; done < keys.size(); done += kBatch) {
    const std::size_t size = std::min(kBatch, keys.size() - done);
    for (std::size_t i = 0, count = 0; i < size && (done == 0 || !all_alike); ++i) {
      const Entry& entry = entries[keys[done + i]];
      definitions[i] = entry.definition;
      values[count] = entry.value;
      count += entry.definition;
    }
    writer.WriteBatch(size, definitions, nullptr, values);
  }
}

// As a dictionary that is ready, so that Arrow hashes no text for each row.
inline void write_texts_by_key(::parquet::ColumnWriter& writer, const ReceivedColumn& column,
                               const Keys& keys) {
  constexpr std::int32_t kNull = -1;
  arrow::StringBuilder texts;
  std::unordered_map<std::string_view, std::int32_t> places;
  std::vector<std::int32_t> place_of_key(column.header.levels_size, kNull);
  const std::uint8_t* at = column.values;
  for (std::size_t key = 0; key < place_of_key.size(); ++key) {
    if (column.levels[key] == Level::null) continue;
    const auto bytes = take<::parquet::ByteArray>(at);
    const std::string_view text(reinterpret_cast<const char*>(bytes.ptr), bytes.len);
    const auto [place, is_new] = places.try_emplace(text, places.size());
    if (is_new) PARQUET_THROW_NOT_OK(texts.Append(text));
    place_of_key[key] = place->second;
  }
  if (places.empty())
    return write_by_key(static_cast<::parquet::ByteArrayWriter&>(writer), column, keys);
  PARQUET_ASSIGN_OR_THROW(const auto dictionary, texts.Finish());

  std::vector<std::int32_t> indices(keys.size());
  std::vector<std::int16_t> definitions(keys.size(), 1);
  std::vector<std::uint8_t> valid(keys.size() / 8 + 1, 0xff);
  for (std::size_t row = 0; row < keys.size(); ++row) {
    indices[row] = place_of_key[keys[row]];
    if (indices[row] != kNull) continue;
    indices[row] = definitions[row] = 0;
    valid[row / 8] &= ~(1U << row % 8);
  }
  const arrow::DictionaryArray array(
      arrow::dictionary(arrow::int32(), arrow::utf8()),
      std::make_shared<arrow::Int32Array>(keys.size(), arrow::Buffer::Wrap(indices),
                                          arrow::Buffer::Wrap(valid)),
      dictionary);
  const auto properties = ::parquet::default_arrow_writer_properties();
  ::parquet::ArrowWriteContext context(arrow::default_memory_pool(), properties.get());
  PARQUET_THROW_NOT_OK(writer.WriteArrow(definitions.data(), nullptr, std::ssize(keys), array,
                                         &context,
                                         /*leaf_field_nullable=*/true));
}

inline void write_column(::parquet::ColumnWriter& writer, const ReceivedColumn& column,
                         const Keys& keys) {
  const bool is_keyed = column.header.shape == Shape::keyed;
  const auto write = [&](auto& typed) {
    is_keyed ? write_by_key(typed, column, keys) : write_by_row(typed, column);
  };
  switch (writer.type()) {
    case ::parquet::Type::BOOLEAN:
      return write(static_cast<::parquet::BoolWriter&>(writer));
    case ::parquet::Type::INT32:
      return write(static_cast<::parquet::Int32Writer&>(writer));
    case ::parquet::Type::INT64:
      return write(static_cast<::parquet::Int64Writer&>(writer));
    case ::parquet::Type::FLOAT:
      return write(static_cast<::parquet::FloatWriter&>(writer));
    case ::parquet::Type::DOUBLE:
      return write(static_cast<::parquet::DoubleWriter&>(writer));
    default:
      if (is_keyed && column.header.type == ColumnType::string)
        return write_texts_by_key(writer, column, keys);
      return write(static_cast<::parquet::ByteArrayWriter&>(writer));
  }
}

}  // namespace weft::parquet
