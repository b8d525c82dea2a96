#include "formats/imported/text_file.h"

#include <iconv.h>

#include <memory>

#include "base/error.h"
#include "base/mapped_pages.h"

namespace weft::imported {

TextFile::TextFile(const std::string& path, std::size_t most)
    : file_(path), text_(as_text(file_.bytes()).substr(0, most)) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  if (text_.starts_with("\xff\xfe")) {
    convert("UTF-16LE");
  } else if (text_.starts_with("\xfe\xff")) {
    convert("UTF-16BE");
  }
  while (text_.starts_with(kMark)) text_.remove_prefix(kMark.size());
}

void TextFile::convert(const char* encoding) {
  iconv_t opened = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) fail_errno("cannot convert {}", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, ::iconv_close);
  char* in = const_cast<char*>(text_.data());
  for (std::size_t left = text_.size(); left >= 2;) {
    char block[16384];
    char* out = block;
    std::size_t room = sizeof block;
    const bool is_bad = ::iconv(opened, &in, &left, &out, &room) == SIZE_MAX && errno != E2BIG;
    converted_.append(bytes_of({block, sizeof block - room}));
    if (!is_bad || left < 2) continue;
    converted_.append(bytes_of("\xef\xbf\xbd"));
    in += 2;
    left -= 2;
  }
  text_ = as_text(converted_.finish());
}

void TextFile::passed(std::size_t offset) {
  constexpr std::size_t kStep = 32 << 20;
  if (offset < released_ + kStep) return;
  released_ = offset;
  release_mapped_pages();
}

}  // namespace weft::imported
