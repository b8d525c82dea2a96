#include "archive/decompressor.h"

#include <fcntl.h>

#include <algorithm>

#include "base/units.h"

namespace weft::archive {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kPiece = 256 * kKiB;

bool is_for_libarchive(std::string_view start) {
  // xz, zstd, a frame that zstd skips and pzstd begins with, and lz4.
  constexpr std::string_view kMagics[] = {"\xfd\x37zXZ\0"sv, "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18",
                                          "\x04\x22\x4d\x18"};
  const bool is_bzip2 = start.starts_with("BZh") && start.find("1AY&SY") == 4;
  return is_bzip2 || std::ranges::any_of(kMagics, [&](auto it) { return start.starts_with(it); });
}

}  // namespace

bool is_compressed(std::string_view start) {
  return start.starts_with("\x1f\x8b") || is_for_libarchive(start);
}

Decompressor::Decompressor(const File& file, std::string_view start) : piece_(kPiece) {
  if (!is_for_libarchive(start)) {
    gzip_.reset(::gzdopen(::fcntl(file.fd(), F_DUPFD_CLOEXEC, 0), "r"));
    if (!gzip_) fail_errno("cannot read {}", file.path());
    return;
  }
  other_ = {WEFT_ARCHIVE(read_new)(), WEFT_ARCHIVE(read_free)};
  for (const auto support :
       {WEFT_ARCHIVE(read_support_filter_xz), WEFT_ARCHIVE(read_support_filter_zstd),
        WEFT_ARCHIVE(read_support_filter_lz4), WEFT_ARCHIVE(read_support_filter_bzip2),
        WEFT_ARCHIVE(read_support_format_raw), WEFT_ARCHIVE(read_support_format_empty)}) {
    support(other_.get());
  }
  archive_entry* entry = nullptr;
  if (WEFT_ARCHIVE(read_open_fd)(other_.get(), file.fd(), kPiece) < ARCHIVE_OK ||
      WEFT_ARCHIVE(read_next_header)(other_.get(), &entry) != ARCHIVE_OK) {
    damage_ = error_of(other_);
  }
}

std::size_t Decompressor::read(std::uint8_t* into, std::size_t size) {
  // A read that fails gives nothing, so small ones lose less.
  size = std::min<std::size_t>(size, 16 * kKiB);
  if (!gzip_) {
    const la_ssize_t got = WEFT_ARCHIVE(read_data)(other_.get(), into, size);
    if (got < 0) damage_ = error_of(other_);
    return std::max<la_ssize_t>(got, 0);
  }
  const int got = ::gzread(gzip_.get(), into, size);
  int code = Z_OK;
  const std::string_view text = ::gzerror(gzip_.get(), &code);
  // zlib puts the descriptor's number first.
  if (got <= 0 && code != Z_OK) damage_ = text.substr(text.find(' ') + 1);
  return std::max(got, 0);
}

Bytes Decompressor::next() {
  std::size_t size = 0;
  for (std::size_t got = 1; got != 0 && size < piece_.size() && damage_.empty(); size += got)
    got = read(piece_.data() + size, piece_.size() - size);
  return {piece_.data(), size};
}

}  // namespace weft::archive
