#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "timeline/threads.h"

namespace weft {

// How the recent lines of each type, thread and stream began. Most of a line is that, and one
// look-up and one copy give it. An entry may be displaced by any other.
template <std::size_t kRoom, class Style>
class LineCache {
 public:
  struct alignas(32) Start {
    char text[kRoom];
    const EventType* type = nullptr;
    const Thread* author = nullptr;
    const Stream* stream = nullptr;
    std::uint64_t second = 0;  // the time from which its whole seconds are right
    Style* style = nullptr;
    std::uint32_t size = 0;
    std::uint32_t fraction_at = 0;  // where the digits of the time's fraction go

    bool is_for(const Event& event, const Thread* thread) const {
      return type == event.type && author == thread && stream == &event.stream();
    }
    // Needs kRoom bytes at `at`.
    void put(char* at) const { std::memcpy(at, text, kRoom); }
  };

  Start& place_for(const Event& event, const Thread* author) {
    const auto bits = [](const void* it) { return reinterpret_cast<std::uintptr_t>(it); };
    const std::uint64_t key = bits(event.type) + 8 * bits(author) + 64 * bits(&event.stream());
    return starts_[key * 0x9e3779b97f4a7c15 >> (64 - kBits)];
  }

  void keep(const Event& event, const Thread* author, std::string_view text, std::uint64_t second,
            std::size_t fraction_at, Style& style) {
    if (text.size() > kRoom) return;
    Start& start = place_for(event, author);
    std::memcpy(start.text, text.data(), text.size());
    start.type = event.type;
    start.author = author;
    start.stream = &event.stream();
    start.second = second;
    start.style = &style;
    start.size = text.size();
    start.fraction_at = fraction_at;
  }

 private:
  static constexpr unsigned kBits = 10;
  std::vector<Start> starts_ = std::vector<Start>(1 << kBits);
};

}  // namespace weft
