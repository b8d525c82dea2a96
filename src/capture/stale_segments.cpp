#include "capture/stale_segments.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "base/error.h"
#include "recording/manifest.h"

namespace weft {
namespace {

// The path comes from the segment, so only the recording's own word makes it one to write in.
// Throws if that cannot be read: it may be a later release's, whose rings must be kept.
bool waits_for(const std::string& directory, const SegmentFile& segment) {
  return is_recording(directory) &&
         read_manifest(directory).segment.ends_with(segment_name(segment.layout().token));
}

void copy_sparsely(const SegmentFile& segment, const std::string& path) {
  const std::string partial = path + ".part";
  ::unlink(partial.c_str());
  try {
    const File copy(partial, O_WRONLY | O_CREAT | O_EXCL, 0600);
    copy.resize(segment.layout().size);
    std::vector<std::uint8_t> block(64 << 10);
    for (std::uint64_t at = 0; at < segment.layout().size; at += block.size()) {
      const std::size_t size = segment.file().read_at(at, block.data(), block.size());
      const bool all_zeros =
          size == 0 ||
          (block[0] == 0 && std::memcmp(block.data(), block.data() + 1, size - 1) == 0);
      if (!all_zeros) copy.write_at(at, {block.data(), size});
    }
    rename_file(partial, path);
  } catch (const Error&) {
    ::unlink(partial.c_str());
    throw;
  }
}

bool is_abandoned_stub(const std::string& path, const struct stat& status) {
  // A recorder may be held up between creating its segment and locking it.
  constexpr std::time_t kSecondsToLock = 60;
  if (std::time(nullptr) - status.st_ctime < kSecondsToLock) return false;
  const File file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  ring::Layout layout{};
  file.read_at(0, &layout, sizeof layout);
  const bool from_later_release =
      layout.magic == ring::kSegmentMagic && layout.version > ring::kLayoutVersion;
  return !from_later_release && try_recorder_lock(file);
}

void sweep_segment(const std::string& path) {
  struct stat status {};
  // Root leaves other users' segments alone: their content would choose where it writes.
  if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != ::geteuid())
    return;
  std::unique_ptr<SegmentFile> segment;
  try {
    segment = SegmentFile::open(path);
  } catch (const Error&) {
    if (!is_abandoned_stub(path, status)) return;
    ::unlink((path + ring::kPidSocketSuffix).c_str());
    ::unlink(path.c_str());
    return;
  }
  // Whoever held the lock before may have removed the segment, and emptied it.
  if (!segment->has_programs() && segment->try_lock() && path_exists(path))
    retire_segment(*segment);
}

}  // namespace

void retire_segment(const SegmentFile& segment) {
  segment.close();
  const std::string recording = segment.recording();
  for (const std::string& directory : {recording, recording + ".old"}) {
    if (waits_for(directory, segment)) copy_sparsely(segment, directory + kRetiredSegmentFile);
  }
  segment.remove();
}

void sweep_segments(const std::string& directory) {
  for (const std::string& name : list_directory(directory)) {
    if (!name.starts_with(ring::kSegmentPrefix)) continue;
    try {
      sweep_segment(fmt::format("{}/{}", directory, name));
    } catch (const Error&) {
      // It stays in memory for `recover`, and the next run tries again.
    }
  }
}

}  // namespace weft
