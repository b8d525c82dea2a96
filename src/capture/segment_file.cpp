#include "capture/segment_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

namespace weft {
namespace {

struct flock lock_on(int byte) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

}  // namespace

bool try_recorder_lock(const File& segment) {
  struct flock lock = lock_on(ring::kRecorderLockByte);
  return ::fcntl(segment.fd(), F_OFD_SETLK, &lock) == 0;
}

std::string segment_name(std::uint64_t token) {
  return fmt::format("{}{:016x}", ring::kSegmentPrefix, token);
}

SegmentFile::SegmentFile(File file, const ring::Layout& layout)
    : file_(std::move(file)), layout_(layout) {
  void* address = ::mmap(nullptr, layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.fd(), 0);
  if (address == MAP_FAILED) fail_errno("cannot map {}", path());
  base_ = static_cast<std::uint8_t*>(address);
}

SegmentFile::~SegmentFile() {
  ::munmap(base_, layout_.size);
}

std::unique_ptr<SegmentFile> SegmentFile::create(const std::string& directory,
                                                 const ring::Layout& layout,
                                                 const std::vector<int>& cpus, uid_t owner) {
  const std::string path = directory + "/" + segment_name(layout.token);
  File file(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  try {
    std::unique_ptr<SegmentFile> segment(new SegmentFile(std::move(file), layout));
    const int fd = segment->file_.fd();
    if (!segment->try_lock()) fail_errno("cannot lock {}", path);
    if (::fchmod(fd, 0600) != 0 || (owner != ::geteuid() && ::fchown(fd, owner, -1) != 0)) {
      fail_errno("cannot give {} to user {}", path, owner);
    }
    if (::fallocate(fd, 0, 0, static_cast<off_t>(layout.size)) != 0)
      fail_errno("cannot allocate {}", path);
    ring::Header& header = segment->header();
    segment->cpus_ = cpus;
    for (std::size_t ring = 0; ring < cpus.size(); ++ring)
      header.ring_of_cpu[cpus[ring]] = ring + 1;
    header.generation = layout.token;
    header.layout = layout;
    return segment;
  } catch (const std::exception&) {
    ::unlink(path.c_str());
    throw;
  }
}

std::unique_ptr<SegmentFile> SegmentFile::open(const std::string& path) {
  File file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  ring::Layout layout{};
  if (file.read_at(0, &layout, sizeof layout) != sizeof layout || !layout.is_sound() ||
      layout.size > file.size()) {
    fail("{} is damaged: its header does not describe its rings", path);
  }
  std::unique_ptr<SegmentFile> segment(new SegmentFile(std::move(file), layout));
  segment->cpus_.assign(layout.tiers[ring::kCpuTier].rings, -1);
  for (std::uint32_t cpu = 0; cpu < ring::kMostCpus; ++cpu) {
    const std::uint32_t ring = segment->header().ring_of_cpu[cpu] - 1U;
    if (ring < segment->cpus_.size()) segment->cpus_[ring] = static_cast<int>(cpu);
  }
  return segment;
}

std::vector<std::uint32_t> SegmentFile::rings_in_use() const {
  std::vector<std::uint32_t> rings;
  for (int index = 0; index < ring::kTiers; ++index) {
    const ring::Tier& tier = layout_.tiers[index];
    const std::uint32_t used =
        index == ring::kCpuTier ? tier.rings : std::min(header().used[index].load(), tier.rings);
    for (std::uint32_t i = 0; i < used; ++i) rings.push_back(tier.first_ring + i);
  }
  return rings;
}

std::string SegmentFile::recording() const {
  const std::string text(header().recording, sizeof header().recording);
  return text.substr(0, text.find('\0'));
}

void SegmentFile::set_recording(const std::string& directory) const {
  directory.copy(header().recording, sizeof header().recording - 1);
}

bool SegmentFile::try_lock() const {
  return try_recorder_lock(file_);
}

bool SegmentFile::is_locked(int byte) const {
  struct flock lock = lock_on(byte);
  return ::fcntl(file_.fd(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void SegmentFile::close() const {
  header().generation = layout_.token + 2;
  for (const std::uint32_t ring : rings_in_use()) view(ring).ring->wake_writers();
}

void SegmentFile::remove() const {
  ::unlink((path() + ring::kPidSocketSuffix).c_str());
  ::unlink(path().c_str());
  // The header stays: programs read from it that the recording has ended.
  ::fallocate(file_.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(layout_.descriptions_offset),
              static_cast<off_t>(layout_.size - layout_.descriptions_offset));
}

}  // namespace weft
