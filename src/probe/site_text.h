#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "ring/notes.h"

namespace weft::probe {

// Writes a site's text at run time. Without a place for it, it only measures.
class SiteText {
 public:
  explicit SiteText(char* place = nullptr) : place_(place) {}

  std::size_t size() const { return size_; }

  SiteText& add(std::string_view text) {
    if (place_ != nullptr) std::memcpy(place_ + size_, text.data(), text.size());
    size_ += text.size();
    return *this;
  }

  SiteText& add(char c) { return add({&c, 1}); }

  SiteText& add_number(std::uint64_t number) {
    char digits[20];
    std::size_t first = sizeof digits;
    do {
      digits[--first] = static_cast<char>('0' + number % 10);
    } while ((number /= 10) != 0);
    return add({digits + first, sizeof digits - first});
  }

  void add_level(int level) { start_note(ring::kLevelKey).add_number(level).add(';'); }

  SiteText& add_note(std::size_t field, char what) {
    return start_note(static_cast<char>(ring::kFirstFieldKey + field)).add(what);
  }

 private:
  SiteText& start_note(char key) { return add(' ').add(ring::kNoteMark).add(key); }

  char* place_;
  std::size_t size_ = 0;
};

}  // namespace weft::probe
