#include "capture/segment/stale_segments.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "base/error.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/units.h"
#include "capture/segment/absences.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"
#include "recording/manifest.h"

namespace weft {
namespace {

// Names with a suffix are a segment's further files.
std::vector<std::string> segments_in(const std::string& directory) {
  const std::string pattern = fmt::format("{}+([0-9a-f])", ring::kSegmentPrefix);
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(directory)) {
    if (path_matches(name, pattern.c_str())) paths.push_back(fmt::format("{}/{}", directory, name));
  }
  return paths;
}

// The path comes from the segment, so only the recording's own word makes it one to write in.
// Throws if that cannot be read: it may be a later release's, whose rings must be kept.
bool waits_for(const std::string& directory, const SegmentFile& segment) {
  return is_recording(directory) &&
         read_manifest(directory).segment.ends_with(segment_name(segment.layout().token));
}

// Later recordings to its path may have moved it aside.
std::optional<std::string> find_recording(const SegmentFile& segment) {
  const std::string origin = segment.recording();
  if (waits_for(origin, segment)) return origin;
  for (const std::string& directory : earlier_recordings(origin)) {
    if (waits_for(directory, segment)) return directory;
  }
  return std::nullopt;
}

// An agent's and a live command's belong to no recording, and one of the kernel alone has no rings.
bool can_be_recovered(const SegmentFile& segment) {
  return segment.recording().starts_with('/') && segment.layout().ring_count() != 0;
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
    copy.write_at(segment.layout().size, bytes_of(segment.read_tail()));
    rename_to_new(partial, path);
  } catch (const Error&) {
    ::unlink(partial.c_str());
    throw;
  }
}

// Its recorder was killed before it wrote the header, so no program has written in it.
bool is_abandoned_stub(const std::string& path, const struct stat& status) {
  // A recorder may be held up between creating its segment and locking it.
  constexpr std::time_t kSecondsToLock = 60;
  if (std::time(nullptr) - status.st_ctime < kSecondsToLock) return false;
  const File file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  ring::Layout layout{};
  file.read_at(0, &layout, sizeof layout);
  return layout.magic == 0 && layout.token == 0 && try_recorder_lock(file);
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
    for (const std::string& beside : paths_beside(path)) ::unlink(beside.c_str());
    ::unlink(path.c_str());
    return;
  }
  // Whoever held the lock before may have removed the segment, and emptied it.
  if (!segment->has_programs() && segment->try_lock() && path_exists(path))
    retire_segment(*segment);
}

// Only looks: taking the lock could fail a recorder that is about to.
bool is_held(const File& segment) {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = ring::kRecorderLockByte, .l_len = 1
  };
  return ::fcntl(segment.fd(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

std::string advice_on(const std::string& path) {
  const File file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (is_held(file) || file.size() == 0) return {};
  std::string origin;
  std::string recovery;
  try {
    const std::unique_ptr<SegmentFile> segment = SegmentFile::open(path);
    if (can_be_recovered(*segment)) {
      origin = " of " + segment->recording();
      const std::optional<std::string> found = find_recording(*segment);
      recovery = fmt::format("`weft recover {}` keeps their events{}, and ",
                             shell_word(found.value_or("RECORDING")),
                             found ? "" : ", wherever that recording is now");
    }
  } catch (const Error&) {
    // They cannot be recovered by this weft, but they can be freed.
  }
  std::uint64_t size = file.size();
  for (const std::string& beside : paths_beside(path)) size += tree_size(beside);
  return fmt::format("\nA killed recorder{} left {} of rings: {}`rm {}*` frees them", origin,
                     format_size(size), recovery, shell_word(path));
}

}  // namespace

void retire_segment(const SegmentFile& segment) {
  segment.close();
  if (can_be_recovered(segment)) {
    const std::optional<std::string> directory = find_recording(segment);
    // Annexes are other users' files, so they stay where they are.
    if (!directory || segment.parts().size() > 1) return;
    collect_absences(segment);
    copy_sparsely(segment, *directory + kRetiredSegmentFile);
  }
  segment.remove();
}

void sweep_segments(const std::string& directory) {
  for (const std::string& path : segments_in(directory)) {
    try {
      sweep_segment(path);
    } catch (const Error&) {
      // It stays in memory for `recover`, and the next run tries again.
    }
  }
}

bool has_live_recorder(const std::string& directory) {
  return std::ranges::any_of(segments_in(ring::kSharedDirectory), [&](const std::string& path) {
    try {
      const std::unique_ptr<SegmentFile> segment = SegmentFile::open(path);
      // In another container, the same path is another place.
      return segment->recording() == directory && segment->has_recorder() &&
             (segment->header().recorder & FUTEX_OWNER_DIED) == 0 &&
             segment->layout().pid_namespace == namespace_of(0, "pid");
    } catch (const Error&) {
      return false;  // another user's
    }
  });
}

void discard_segment_of(const std::string& directory, const std::string& origin) {
  try {
    const std::unique_ptr<SegmentFile> segment =
        SegmentFile::open(read_manifest(directory).segment);
    // A copy of a recording names the same segment.
    if (segment->recording() != origin || !segment->try_lock()) return;
    segment->close();
    segment->remove();
  } catch (const Error&) {
    // It has none.
  }
}

std::string advice_on_stale_segments(const std::string& directory) {
  std::string text;
  for (const std::string& path : segments_in(directory)) {
    try {
      text += advice_on(path);
    } catch (const Error&) {
      // Another user's.
    }
  }
  return text;
}

}  // namespace weft
