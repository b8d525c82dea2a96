#include "view/item.h"

#include <cstring>

namespace weft::view {
namespace {

constexpr double kWhole = 255;  // a busy share is one byte

void put_number(std::uint64_t value, std::vector<std::uint8_t>& bytes) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(value | 0x80);
  bytes.push_back(value);
}

std::uint64_t take_number(const std::uint8_t*& at) {
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    value |= std::uint64_t{*at & 0x7fU} << shift;
    if (*at++ < 0x80) return value;
  }
}

void put_real(double value, std::vector<std::uint8_t>& bytes) {
  bytes.resize(bytes.size() + sizeof value);
  std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
}

double take_real(const std::uint8_t*& at) {
  double value = 0;
  std::memcpy(&value, at, sizeof value);
  at += sizeof value;
  return value;
}

// What is busy at all is never rounded to idle.
std::uint8_t share_of(const Item& item) {
  if (item.amount == 0 || item.duration() == 0) return 0;
  const double share = kWhole * item.amount / static_cast<double>(item.duration());
  return static_cast<std::uint8_t>(std::clamp(std::round(share), 1.0, kWhole));
}

}  // namespace

void pack_items(LaneKind kind, std::span<const Item> items, std::vector<std::uint8_t>& bytes) {
  std::uint64_t previous = 0;
  for (const Item& item : items) {
    const bool is_merged = item.count != 1;
    put_number(std::uint64_t{item.name} << 2 | item.unfinished << 1 | (is_merged ? 1 : 0), bytes);
    put_number(item.begin - previous, bytes);
    put_number(item.duration(), bytes);
    previous = item.end;
    if (is_merged) put_number(item.count, bytes);
    if (kind == LaneKind::counter || kind == LaneKind::losses) {
      put_real(item.amount, bytes);
      if (kind == LaneKind::counter && is_merged) put_real(item.most, bytes);
    } else if (kind != LaneKind::marks) {
      bytes.push_back(share_of(item));
    }
  }
}

void unpack_items(LaneKind kind, Bytes bytes, std::vector<Item>& items) {
  std::uint64_t previous = 0;
  for (const std::uint8_t* at = bytes.data(); at != bytes.data() + bytes.size();) {
    Item& item = items.emplace_back();
    const std::uint64_t head = take_number(at);
    const bool is_merged = (head & 1) != 0;
    item.name = head >> 2;
    item.unfinished = head >> 1 & 1;
    item.begin = static_cast<Time>(previous + take_number(at));
    item.end = item.begin + static_cast<Time>(take_number(at));
    previous = item.end;
    if (is_merged) item.count = take_number(at);
    if (kind == LaneKind::counter || kind == LaneKind::losses) {
      item.amount = take_real(at);
      if (kind == LaneKind::counter) item.most = is_merged ? take_real(at) : item.amount;
    } else if (kind != LaneKind::marks) {
      item.amount = *at++ / kWhole * static_cast<double>(item.duration());
    }
  }
}

}  // namespace weft::view
