#include "capture/session/disk_reserve.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"

namespace weft {
namespace {

constexpr std::uint64_t kLargestReserve = 1 << 30;
constexpr std::uint64_t kMostUnchecked = 1 << 20;
// The smallest write may start a file.
constexpr std::uint64_t kBlockSize = 4096;

}  // namespace

void hold_ballast(const std::string& path, std::uint64_t bytes) {
  const File ballast(path, O_WRONLY | O_CREAT | O_EXCL);
  if (::fallocate(ballast.fd(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes)) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    fail_errno("cannot write in {}", path.substr(0, path.rfind('/')));
  }
}

DiskReserve::DiskReserve(std::string directory, std::string spool)
    : directory_(std::move(directory)),
      spool_(std::move(spool)),
      reserve_(std::min(kLargestReserve, free_bytes(directory_) / 4)) {}

bool DiskReserve::has_room_for(std::uint64_t bytes) {
  const std::uint64_t available = free_bytes(directory_);
  if (available >= reserve_ + most_in_spool_ + bytes) return true;
  most_in_spool_ = tree_size(spool_) + bytes;
  return available >= reserve_ + most_in_spool_ + bytes;
}

void DiskReserve::admit(std::uint64_t bytes) {
  // A file system that said it was full, and was written to all the same, tells nothing.
  if (reserve_ == 0) return;
  most_in_spool_ += bytes;
  unchecked_ += bytes + kBlockSize;
  if (!is_reached_ && unchecked_ >= std::min(kMostUnchecked, reserve_ / 16)) {
    unchecked_ = 0;
    is_reached_ = !has_room_for(bytes);
  }
  if (is_reached_) {
    fail(
        "the recorder's disk is nearly full, and the rest is kept for the recorder itself\nFree "
        "some space, record elsewhere with -o, or set --max-size.");
  }
}

}  // namespace weft
