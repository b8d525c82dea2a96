#pragma once

#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "ring/control.h"
#include "ring/segment.h"

// The control page as a System V segment.
//
// At a logout, systemd's RemoveIPC deletes all that a user has in /dev/shm, and only root can reach
// a file that has no name. It spares a segment that is in use, and even one that ipcrm has removed
// can be attached by its id, which /proc/PID/maps shows.
namespace weft::ring {

inline constexpr key_t kControlKeys = 0x7e700000;
inline constexpr char kControlSegmentName[] = " /SYSV7e7";  // how such keys begin in a memory map
inline constexpr int kControlMode = 0700;  // the needless x tells it from other programs' segments

inline bool is_control_segment(const shmid_ds& status) {
  return status.shm_segsz == kControlSize && (status.shm_perm.mode & 0777) == kControlMode;
}

// Root's files are never swept. In a container, its user could not reach a segment from outside.
inline bool uses_control_segment(uid_t uid) {
  constexpr ino_t kFirstIpcNamespace = 0xefffffff;
  struct stat status {};
  return uid != 0 && stat("/proc/self/ns/ipc", &status) == 0 && status.st_ino == kFirstIpcNamespace;
}

// The id of the user's segment, which is made if it is absent. Negative if that fails, or someone
// else has taken its key. Only root can ask for another user.
inline int find_control_segment(uid_t uid) {
  struct stat place {};
  if (stat(kSharedDirectory, &place) != 0) return -1;
  // Requests name files of one /dev/shm, so each has its own page.
  const key_t key = kControlKeys | static_cast<key_t>((uid * 4099 + minor(place.st_dev)) & 0xfffff);
  const int id = shmget(key, kControlSize, IPC_CREAT | kControlMode);
  shmid_ds status{};
  if (id < 0 || shmctl(id, IPC_STAT, &status) != 0 || !is_control_segment(status)) return -1;
  // A creator keeps its access, whoever it names as the owner.
  ipc_perm& rights = status.shm_perm;
  if (rights.cuid != uid && rights.cuid != 0) return -1;
  if (rights.uid == 0) {
    rights.uid = uid;
    if (shmctl(id, IPC_SET, &status) != 0) return -1;
  }
  return rights.uid == uid ? id : -1;
}

}  // namespace weft::ring
