#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/spill.h"

namespace weft::imported {

// A file's text in UTF-8, without a byte order mark. UTF-16, as PowerShell writes it, is converted.
class TextFile {
 public:
  // Only the first `most` bytes are looked at.
  explicit TextFile(const std::string& path, std::size_t most = SIZE_MAX);

  std::string_view text() const { return text_; }
  // A reader says how far it has come, so that the pages behind it leave the resident set.
  void passed(std::size_t offset);

 private:
  void convert(const char* encoding);

  MappedFile file_;
  Spill converted_;
  std::string_view text_;
  std::size_t released_ = 0;
};

}  // namespace weft::imported
