#pragma once

#include <zlib.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "archive/libarchive.h"
#include "base/file.h"

namespace weft::archive {

bool is_compressed(std::string_view start);

// The content of a file, with its compression undone if it has any.
class Decompressor {
 public:
  // `file` must outlive this, and be at its start.
  Decompressor(const File& file, std::string_view start);

  // Empty at the end, and after damage. Only the last piece is short. The next call overwrites it.
  Bytes next();
  // Why it ended early, or its checksum is wrong. Empty if all is well so far.
  const std::string& damage() const { return damage_; }

 private:
  std::size_t read(std::uint8_t* into, std::size_t size);

  // zlib reads gzip, since libarchive does not check its checksum, and also passes plain files on.
  std::unique_ptr<gzFile_s, int (*)(gzFile)> gzip_{nullptr, ::gzclose};
  Handle other_{nullptr, nullptr};
  std::vector<std::uint8_t> piece_;
  std::string damage_;
};

}  // namespace weft::archive
