#include "view/item.h"

#include <cstring>
#include <utility>

namespace weft::view {
namespace {

constexpr double kWhole = 255;  // a busy share is one byte

// The low bits of an item's first number.
constexpr unsigned kIsMerged = 1;
constexpr unsigned kIsUnfinished = 2;
constexpr unsigned kIsFirst = 4;  // so its begin is not counted from the end of the one before
constexpr unsigned kFlagBits = 3;

void put_number(std::uint64_t value, std::uint8_t*& at) {
  for (; value >= 0x80; value >>= 7) *at++ = value | 0x80;
  *at++ = value;
}

std::uint64_t take_number(const std::uint8_t*& at) {
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    value |= std::uint64_t{*at & 0x7fU} << shift;
    if (*at++ < 0x80) return value;
  }
}

void put_real(double value, std::uint8_t*& at) {
  std::memcpy(at, &value, sizeof value);
  at += sizeof value;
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
  if (item.count == 1) return static_cast<std::uint8_t>(kWhole);
  const double share = kWhole * item.amount / static_cast<double>(item.duration());
  return static_cast<std::uint8_t>(std::clamp(share + 0.5, 1.0, kWhole));
}

}  // namespace

[[gnu::flatten]] std::uint8_t* pack_items(LaneKind kind, std::span<const Item> items,
                                          std::uint8_t* at) {
  std::uint64_t previous = 0;
  unsigned first = kIsFirst;
  for (const Item& item : items) {
    const bool is_merged = item.count != 1;
    put_number(std::uint64_t{item.name} << kFlagBits | std::exchange(first, 0) |
                   (item.unfinished ? kIsUnfinished : 0) | (is_merged ? kIsMerged : 0),
               at);
    put_number(item.begin - previous, at);
    put_number(item.duration(), at);
    previous = item.end;
    if (is_merged) put_number(item.count, at);
    if (kind == LaneKind::counter || kind == LaneKind::losses) {
      put_real(item.amount, at);
      if (kind == LaneKind::counter && is_merged) put_real(item.most, at);
    } else if (kind != LaneKind::marks) {
      *at++ = share_of(item);
    }
  }
  return at;
}

[[gnu::flatten]] void unpack_items(LaneKind kind, Bytes bytes, std::vector<Item>& items) {
  std::uint64_t previous = 0;
  for (const std::uint8_t* at = bytes.data(); at != bytes.data() + bytes.size();) {
    const std::uint64_t head = take_number(at);
    const bool is_merged = (head & kIsMerged) != 0;
    const auto begin = static_cast<Time>(((head & kIsFirst) != 0 ? 0 : previous) + take_number(at));
    Item& item = items.emplace_back();
    item.name = head >> kFlagBits;
    item.unfinished = (head & kIsUnfinished) != 0;
    item.begin = begin;
    item.end = begin + static_cast<Time>(take_number(at));
    previous = item.end;
    if (is_merged) item.count = take_number(at);
    if (kind == LaneKind::counter || kind == LaneKind::losses) {
      item.amount = take_real(at);
      if (kind == LaneKind::counter) item.most = is_merged ? take_real(at) : item.amount;
    } else if (kind != LaneKind::marks) {
      item.amount = *at++ * (1 / kWhole) * static_cast<double>(item.duration());
    }
  }
}

}  // namespace weft::view
