#pragma once

#include <atomic>
#include <cstdint>

namespace weft::probe {

// The open spans with an id whose begins have passed the filters, so that their ends pass too, on
// any thread and in any copy of the library. A span that is left out thus costs no store.
//
// The table lies in the segment, and all zeros is an empty one. A key has a home, which counts the
// keys that it has in the kWindow slots from there on. If those are all taken, the home is marked,
// and from then on vouches for every key: a stray end is better than a missing one.
class PassedSpans {
 public:
  static constexpr std::size_t kSlotsPerHome = 8;

  // One word, so that it is never read half changed: the table's address, and the shift that makes
  // a home of a key. `slots` is a power of two, from 128 on.
  static std::uintptr_t handle_of(std::uint8_t* table, std::uint32_t slots) {
    return reinterpret_cast<std::uintptr_t>(table) | (64 - __builtin_ctz(slots / kSlotsPerHome));
  }

  // `salt` stands for the process and the span's name.
  PassedSpans(std::uintptr_t handle, std::uint64_t salt, std::uint64_t id)
      : handle_(handle), key_((salt + id) * 0x9e3779b97f4a7c15) {}

  // False if there was no room.
  bool add() const {
    if (find() != nullptr) return true;
    for (std::size_t i = 0; i < kWindow; ++i) {
      std::uint64_t none = 0;
      if (slot(i).load(std::memory_order_relaxed) == 0 &&
          slot(i).compare_exchange_strong(none, stored())) {
        count(home()).fetch_add(1);
        return true;
      }
    }
    count(home()).fetch_or(kOverflowed);
    return false;
  }

  bool is_surely_absent() const { return count(home()).load() == 0; }
  bool may_be_there() const { return find() != nullptr || has_overflowed(); }

  // Returns whether it may have been there.
  bool remove() const {
    std::atomic<std::uint64_t>* const found = find();
    std::uint64_t key = stored();
    if (found == nullptr || !found->compare_exchange_strong(key, 0)) return has_overflowed();
    count(home()).fetch_sub(1);
    return true;
  }

 private:
  static constexpr std::size_t kWindow = 64;
  static constexpr std::uint32_t kOverflowed = 1U << 31;

  std::uint64_t stored() const { return key_ != 0 ? key_ : 1; }
  bool has_overflowed() const { return (count(home()).load() & kOverflowed) != 0; }

  std::size_t home() const { return key_ >> handle_ % 64; }

  // The homes' counts come first, and then the slots.
  std::atomic<std::uint32_t>& count(std::size_t of) const {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(handle_ / 64 * 64)[of];
  }
  std::atomic<std::uint64_t>& slot(std::size_t i) const {
    const std::size_t homes = (UINT64_MAX >> handle_ % 64) + 1;
    return reinterpret_cast<std::atomic<std::uint64_t>*>(
        &count(homes))[(home() * kSlotsPerHome + i) & (homes * kSlotsPerHome - 1)];
  }

  std::atomic<std::uint64_t>* find() const {
    if (is_surely_absent()) return nullptr;
    for (std::size_t i = 0; i < kWindow; ++i) {
      if (slot(i).load(std::memory_order_relaxed) == stored()) return &slot(i);
    }
    return nullptr;
  }

  std::uintptr_t handle_;
  std::uint64_t key_;
};

}  // namespace weft::probe
