#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "dat/encoder.h"

// The payloads of messages. A struct's fields are listed once, in an overload of
// `fields(archive, value)`, for both directions. Numbers have their type's size; strings and lists
// follow a u32 count, and an optional follows a u8.
namespace weft::remote {

template <class Value>
concept Number = std::is_integral_v<Value> || std::is_enum_v<Value>;

class Packer {
 public:
  template <class... Values>
  Packer& operator()(const Values&... values) {
    (put(values), ...);
    return *this;
  }
  Bytes bytes() const { return bytes_of(out_.bytes); }

 private:
  void put(const std::string& text) { out_.sized<std::uint32_t>(text); }
  template <class Item>
  void put(const std::vector<Item>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const Item& item : items) put(item);
  }
  template <class Item>
  void put(const std::optional<Item>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <class Value>
  void put(const Value& value) {
    if constexpr (Number<Value>) {
      out_.raw({reinterpret_cast<const char*>(&value), sizeof value});
    } else {
      fields(*this, const_cast<Value&>(value));
    }
  }

  static_assert(std::endian::native == std::endian::little);
  dat::Encoder out_;
};

// Throws an Error if the payload ends too soon. An enum may come out with any value.
class Unpacker {
 public:
  explicit Unpacker(Bytes payload) : in_(payload, std::endian::little, "its message") {}

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  template <class Value>
  Value read() {
    Value value{};
    get(value);
    return value;
  }
  bool at_end() const { return in_.remaining() == 0; }
  Bytes rest() { return in_.take(in_.remaining()); }

 private:
  static constexpr std::uint32_t kLongestList = 1 << 16;

  void get(bool& flag) { flag = in_.read<std::uint8_t>() != 0; }
  void get(std::string& text) { text = as_text(in_.take(in_.read<std::uint32_t>())); }
  template <class Item>
  void get(std::vector<Item>& items) {
    const auto count = in_.read<std::uint32_t>();
    if (count > kLongestList) fail("it sent a list of {} items", count);
    items.clear();
    while (items.size() < count) get(items.emplace_back());
  }
  template <class Item>
  void get(std::optional<Item>& item) {
    item = read<bool>() ? std::optional(read<Item>()) : std::nullopt;
  }
  template <class Value>
  void get(Value& value) {
    if constexpr (Number<Value>) {
      std::memcpy(&value, in_.take(sizeof value).data(), sizeof value);
    } else {
      fields(*this, value);
    }
  }

  ByteReader in_;
};

}  // namespace weft::remote
