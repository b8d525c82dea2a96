#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

namespace weft {

// A cache for per-event lookups, from a number or an address to a value that is made on first use.
// Values never move. The table is kept sparse, so that a lookup is one
// multiplication and a well-predicted branch.
template <class Value>
class FlatMap {
 public:
  FlatMap() = default;
  FlatMap(const FlatMap&) = delete;
  FlatMap& operator=(const FlatMap&) = delete;

  template <class Make>
  Value& get(std::uint64_t key, Make&& make) {
    const Slot& slot = slots_[first_place_of(key)];
    if (slot.key == key && slot.value != nullptr) [[likely]] {
      return *slot.value;
    }
    return find_or_insert(key, make);
  }

  template <class Make>
  Value& get(const void* key, Make&& make) {
    return get(reinterpret_cast<std::uintptr_t>(key), make);
  }

  void clear() {
    slots_.assign(slots_.size(), {});
    values_.clear();
  }

  // In the order in which they were made.
  std::deque<Value>& values() { return values_; }

 private:
  struct Slot {
    std::uint64_t key = 0;
    Value* value = nullptr;  // null in a free slot: any number can be a key
  };
  static constexpr unsigned kFirstBits = 8;

  std::size_t first_place_of(std::uint64_t key) const { return key * 0x9e3779b97f4a7c15 >> shift_; }

  std::size_t place_of(std::uint64_t key) const {
    std::size_t place = first_place_of(key);
    while (slots_[place].key != key && slots_[place].value != nullptr) {
      place = (place + 1) & (slots_.size() - 1);
    }
    return place;
  }

  template <class Make>
  [[gnu::noinline]] Value& find_or_insert(std::uint64_t key, Make make) {
    if (Value* known = slots_[place_of(key)].value) return *known;
    Value& value = values_.emplace_back(make());
    if (values_.size() * 4 > slots_.size()) {
      std::vector<Slot> old(slots_.size() * 2);
      old.swap(slots_);
      --shift_;
      for (const Slot& slot : old) {
        if (slot.value != nullptr) slots_[place_of(slot.key)] = slot;
      }
    }
    slots_[place_of(key)] = {key, &value};
    return value;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1 << kFirstBits);
  unsigned shift_ = 64 - kFirstBits;
  std::deque<Value> values_;
};

}  // namespace weft
