#include "dat/compression.h"

#include <zlib.h>
#include <zstd.h>

#include <memory>

#include "base/error.h"

namespace weft::dat {
namespace {

constexpr std::string_view kNames[] = {"none", "zstd", "zlib"};

// Setting up a context costs more than coding a small block, so each thread keeps one.
std::size_t compress_zstd(Bytes plain, char* block, std::size_t room) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  constexpr int kLevel = 1;
  const std::size_t size =
      ZSTD_compressCCtx(context.get(), block, room, plain.data(), plain.size(), kLevel);
  if (ZSTD_isError(size) != 0) fail("zstd failed: {}", ZSTD_getErrorName(size));
  return size;
}

std::size_t compress_zlib(Bytes plain, char* block, std::size_t room) {
  uLongf size = room;
  const int result =
      ::compress2(reinterpret_cast<Bytef*>(block), &size, plain.data(), plain.size(), Z_BEST_SPEED);
  if (result != Z_OK) fail("zlib failed: {}", zError(result));
  return size;
}

}  // namespace

std::string_view name_of(Compression compression) {
  return kNames[static_cast<int>(compression)];
}

std::optional<Compression> compression_named(std::string_view name) {
  for (const Compression known : {Compression::none, Compression::zstd, Compression::zlib}) {
    if (name_of(known) == name) return known;
  }
  return std::nullopt;
}

std::string_view version_of(Compression compression) {
  if (compression == Compression::none) return "";
  return compression == Compression::zstd ? ZSTD_versionString() : zlibVersion();
}

void compress(Compression compression, Bytes plain, std::string& out) {
  const bool zstd = compression == Compression::zstd;
  const std::size_t start = out.size();
  const std::size_t room = zstd ? ZSTD_compressBound(plain.size()) : compressBound(plain.size());
  out.resize(start + room);
  out.resize(start + (zstd ? compress_zstd : compress_zlib)(plain, out.data() + start, room));
}

bool decompress(Compression compression, Bytes block, std::span<std::uint8_t> plain) {
  if (compression == Compression::zstd) {
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(
        ZSTD_createDCtx(), ZSTD_freeDCtx);
    return ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), block.data(),
                               block.size()) == plain.size();
  }
  uLongf size = plain.size();
  return compression == Compression::zlib &&
         ::uncompress(plain.data(), &size, block.data(), block.size()) == Z_OK &&
         size == plain.size();
}

}  // namespace weft::dat
