#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>
#include <string>

#include "base/lazy_library.h"

#define WEFT_ARCHIVE(function) WEFT_LAZY(::weft::archive::kLibarchive, archive_##function)

namespace weft::archive {

// It brings libxml2 and ICU along.
inline constexpr LazyLibrary kLibarchive{"libarchive.so.13", "libarchive13"};

using Handle = std::unique_ptr<::archive, int (*)(::archive*)>;

inline std::string error_of(const Handle& handle) {
  const char* text = WEFT_ARCHIVE(error_string)(handle.get());
  return text != nullptr ? text : "its data is damaged";
}

// libarchive converts names to the thread's locale, and in "C" it drops all but ASCII ones.
class Utf8Names {
 public:
  Utf8Names() = default;
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    ::uselocale(previous_);
    if (locale_ != nullptr) ::freelocale(locale_);
  }

 private:
  locale_t locale_ = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = ::uselocale(locale_);
};

}  // namespace weft::archive
