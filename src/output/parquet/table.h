#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/text_buffer.h"
#include "output/parquet/encoder_process.h"
#include "output/parquet/messages.h"
#include "timeline/threads.h"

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

  void add_level(Level level) {
    levels_.append(static_cast<char>(level));
    ++size_;
  }
  void add_null() { add_level(Level::null); }

  template <class Number>
  void add(Number value, Level level = Level::value) {
    add_level(level);
    append(value);
    size_ += sizeof value;
  }
  template <class Number>
  void add(const std::optional<Number>& value) {
    value ? add(*value) : add_null();
  }
  // For a string column, it must be UTF-8.
  void add_bytes(std::string_view bytes, Level level = Level::value) {
    add_level(level);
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

// All that decides the keyed columns of a row.
struct Origin {
  const Stream* stream = nullptr;
  const EventType* type = nullptr;
  const Thread* author = nullptr;
  std::optional<std::int64_t> error_ns;

  bool operator==(const Origin&) const = default;
  std::uint64_t hash() const {
    constexpr std::uint64_t kMixer = 0x9e3779b97f4a7c15;
    const auto bits = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
    return ((bits(stream) * kMixer ^ bits(type)) * kMixer ^ bits(author)) * kMixer;
  }
};

// The rows of one file that are not yet sent. Each row adds once to every column that is not keyed,
// and each new key to every one that is.
class Table {
 public:
  explicit Table(std::string path) : path_(std::move(path)) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  Column& add_column(std::string name, ColumnType type, Shape shape = Shape::scalar) {
    return columns_.emplace_back(std::move(name), type, shape, size_);
  }

  // Returns the key of rows that have this in common, and calls `describe` if it is a new one.
  template <class Describe>
  std::uint32_t key_for(const Origin& origin, Describe describe) {
    if (known_.empty()) known_.resize(std::size_t{1} << kKnownBits);
    Known& known = known_[origin.hash() >> (64 - kKnownBits)];
    if (known.origin != origin) [[unlikely]] {
      known = {origin, key_count_++};
      describe();
    }
    return known.key;
  }

  void end_row(std::uint32_t key) {
    keys_.push_back(key);
    size_ += sizeof key;
  }
  // The bytes that the rows take.
  std::size_t size() const { return size_; }

  // Sends the rows as one group.
  void send(EncoderProcess& encoder, bool is_last);
  void free_memory();

 private:
  struct Known {
    Origin origin;
    std::uint32_t key = 0;
  };
  static constexpr unsigned kKnownBits = 7;

  std::string path_;
  std::deque<Column> columns_;
  std::vector<std::uint32_t> keys_;
  std::vector<Known> known_;  // a cache: an origin that was pushed out just gets another key
  std::uint32_t key_count_ = 0;
  std::size_t size_ = 0;
};

}  // namespace weft::parquet
