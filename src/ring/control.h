#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

// The control page: how a recorder reaches programs that it did not launch.
//
// Every program maps one read-only: its user's System V segment if it can (see control_segment.h),
// or else /dev/shm/weft-UID/control, from a directory that only its user can enter. If someone else
// took that name, it uses weft-UID-SUFFIX. A recorder finds a process's page in /proc/PID/maps, so
// processes need not agree on one. It edits the requests under a lock, and then changes the
// generation.
namespace weft::ring {

inline constexpr char kControlPrefix[] = "weft-";
inline constexpr char kControlFile[] = "control";
inline constexpr std::size_t kControlSize = 4096;

struct AttachRequest {
  std::uint64_t token;          // names the segment; 0 in a free slot
  std::uint64_t pid_namespace;  // its inode; 0 for any
  std::uint32_t vpid;           // 0 for every process
  std::uint32_t version;        // of the segment's layout
};

struct ControlPage {
  static constexpr std::size_t kRequests = 168;
  std::atomic<std::uint64_t> generation;  // random and even
  std::atomic<std::uint64_t> lock;        // of a segment; a file has flock
  std::uint64_t reserved[6];
  AttachRequest requests[kRequests];
};
static_assert(sizeof(ControlPage) == kControlSize, "shared with every release: never change it");

}  // namespace weft::ring
