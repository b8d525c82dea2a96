#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/text_buffer.h"
#include "output/parquet/encoder_process.h"
#include "output/parquet/messages.h"

namespace weft::parquet {

// The values of one column that are not yet sent. The caller keeps to its type.
class Column {
 public:
  // What is added is counted in `size`.
  Column(std::string name, ColumnType type, Shape shape, std::size_t& size)
      : name_(std::move(name)), type_(type), shape_(shape), size_(size) {}

  const std::string& name() const { return name_; }
  ColumnType type() const { return type_; }
  Shape shape() const { return shape_; }

  void add_level(Level level) { levels_.append(static_cast<char>(level)); }
  void add_null() { add_level(Level::null); }

  template <class Number>
  void add(Number value, Level level = Level::value) {
    add_level(level);
    append(value);
    if (level != Level::value) size_ += sizeof value + 1;
  }
  template <class Number>
  void add(const std::optional<Number>& value) {
    value ? add(*value) : add_null();
  }
  // For a string column, it must be UTF-8.
  void add_bytes(std::string_view bytes, Level level = Level::value) {
    if (shape_ != Shape::constant) add_level(level);
    append(static_cast<std::uint32_t>(bytes.size()));
    values_.append(bytes);
    size_ += bytes.size() + sizeof(std::uint32_t);
  }

 private:
  friend class Table;

  template <class Number>
  void append(Number value) {
    char* at = values_.reserve(sizeof value);
    std::memcpy(at, &value, sizeof value);
    values_.commit(at + sizeof value);
  }

  std::string name_;
  ColumnType type_;
  Shape shape_;
  std::size_t& size_;
  TextBuffer levels_;
  TextBuffer values_;
};

// The rows of one file that are not yet sent. Each row adds once to every column but the constants.
class Table {
 public:
  explicit Table(std::string path) : path_(std::move(path)) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  Column& add_column(std::string name, ColumnType type, Shape shape = Shape::scalar) {
    return columns_.emplace_back(std::move(name), type, shape, size_);
  }
  void add_constant(std::string name, std::string_view text) {
    add_column(std::move(name), ColumnType::string, Shape::constant).add_bytes(text);
  }

  void end_row() {
    constexpr std::size_t kMostForANumber = 9;
    ++rows_;
    size_ += kMostForANumber * columns_.size();
  }
  // No less than the bytes that the rows take.
  std::size_t size() const { return size_; }

  // Sends the rows as one group.
  void send(EncoderProcess& encoder, bool is_last);
  void free_memory();

 private:
  std::string path_;
  std::deque<Column> columns_;
  std::uint64_t rows_ = 0;
  std::size_t size_ = 0;
};

}  // namespace weft::parquet
