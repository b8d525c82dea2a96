#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"

// What the page draws. A track is a machine, a CPU, a thread or the like. It has lanes, and a lane
// is a row of items that do not overlap.
namespace weft::view {

// Nanoseconds since the first event, so that a browser's doubles hold them exactly.
using Time = std::int64_t;
inline constexpr Time kLatestExact = Time{1} << 53;
inline constexpr Time kLatest = Time{1} << 60;

using TrackId = std::uint32_t;
using LaneId = std::uint32_t;
using NameId = std::uint32_t;
// Track, lane and name 0 stand for any that is not known. They are never shown.
inline constexpr std::uint32_t kNowhere = 0;

// The names of a thread's states.
inline constexpr NameId kRunning = 1;
inline constexpr NameId kRunnable = 2;
inline constexpr NameId kSleeping = 3;
inline constexpr NameId kBlocked = 4;

// In the order in which a track shows them.
enum class LaneKind : std::uint8_t { running, irq, state, stalls, spans, counter, marks, losses };
inline constexpr std::size_t kLaneKinds = 8;

// One thing on a lane, or `count` things that are too close to tell apart.
struct Item {
  Time begin = 0;
  Time end = 0;
  std::uint32_t count = 1;
  NameId name = kNowhere;  // the dominant one; on a `running` lane, a thread's track
  bool unfinished = false;
  // The time that was busy, the events that were lost, or a counter's least value.
  double amount = 0;
  double most = 0;  // of a counter

  Time duration() const { return end - begin; }

  // Not as a whole: a wide load would wait for the parts that were just stored.
  void copy(const Item& other) {
    begin = other.begin;
    end = other.end;
    count = other.count;
    name = other.name;
    unfinished = other.unfinished;
    amount = other.amount;
    most = other.most;
  }

  // Takes in one that begins no earlier. The name stays.
  void absorb(LaneKind kind, const Item& other) {
    end = std::max(end, other.end);
    count += other.count;
    unfinished = false;
    if (kind == LaneKind::counter) {
      amount = std::fmin(amount, other.amount);
      most = std::fmax(most, other.most);
    } else {
      amount += other.amount;
    }
  }
};

// Appends items in the order of their begins, and merges those that fit in `grain` together.
class Coalescer {
 public:
  Coalescer(LaneKind kind, Time grain) : kind_(kind), grain_(grain) {}

  [[gnu::always_inline]] void add(const Item& item) {
    if (item.end >= limit_) {
      items.emplace_back().copy(item);
      limit_ = item.begin + grain_;
      votes_ = weight_of(item);
      return;
    }
    Item& into = items.back();
    into.absorb(kind_, item);
    // Boyer and Moore's vote: a name that has the majority wins.
    votes_ += into.name == item.name ? weight_of(item) : -weight_of(item);
    if (votes_ < 0) {
      into.name = item.name;
      votes_ = -votes_;
    }
  }

  LaneKind kind() const { return kind_; }
  // For another lane, in the same memory.
  void restart(LaneKind kind, Time grain) {
    kind_ = kind;
    grain_ = grain;
    limit_ = -1;
    items.clear();
  }

  std::vector<Item> items;

 private:
  double weight_of(const Item& item) const {
    return static_cast<double>(kind_ == LaneKind::marks ? item.count : item.duration());
  }

  LaneKind kind_;
  Time grain_;
  Time limit_ = -1;
  double votes_ = 0;
};

// About eight bytes an item. Only the busy time of a merged item is rounded. The bytes of several
// calls may be joined, and unpacked as one.
inline constexpr std::size_t kMostPackedBytes = 48;  // of an item
std::uint8_t* pack_items(LaneKind kind, std::span<const Item> items, std::uint8_t* at);
void unpack_items(LaneKind kind, Bytes bytes, std::vector<Item>& items);

}  // namespace weft::view
