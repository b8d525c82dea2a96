#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "ring/segment.h"

// Paths and descriptors, without allocation.
namespace weft::probe {

struct Hex {
  std::uint64_t value;  // written as 16 digits
};

class Path {
 public:
  Path& operator<<(const char* text) {
    while (*text != '\0') add(*text++);
    return *this;
  }
  Path& operator<<(std::uint32_t number) {
    std::uint32_t place = 1;
    while (number / place >= 10) place *= 10;
    for (; place != 0; place /= 10) add(static_cast<char>('0' + number / place % 10));
    return *this;
  }
  Path& operator<<(Hex hex) {
    for (int shift = 60; shift >= 0; shift -= 4) add("0123456789abcdef"[hex.value >> shift & 15]);
    return *this;
  }

  void add(const char* text, std::size_t size) {
    while (size-- != 0) add(*text++);
  }

  const char* c_str() const { return text_; }
  std::size_t size() const { return size_; }

 private:
  void add(char c) {
    if (size_ + 1 < sizeof text_) text_[size_++] = c;
  }

  char text_[96] = {};
  std::size_t size_ = 0;
};

// libc's open, read and close are cancellation points, which a tracepoint must not be.
inline int open_file(int directory, const char* path, int flags) {
  return static_cast<int>(syscall(SYS_openat, directory, path, flags | O_CLOEXEC, 0600));
}

inline int open_file(const char* path, int flags) {
  return open_file(AT_FDCWD, path, flags);
}

struct Descriptor {
  explicit Descriptor(int descriptor) : fd(descriptor) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd >= 0) syscall(SYS_close, fd);
  }
  const int fd;
};

// Every program's start calls these two. libc's would each cost it a page fault and a symbol's
// lookup.
inline uid_t effective_user() {
  return static_cast<uid_t>(syscall(SYS_geteuid));
}

inline bool read_status(int fd, struct stat& status) {
  return syscall(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH) == 0;
}

// True if `fd` is of the given type, and belongs to this user alone.
inline bool is_private(int fd, mode_t type, struct stat& status) {
  return fd >= 0 && read_status(fd, status) && (status.st_mode & S_IFMT) == type &&
         status.st_uid == effective_user() && (status.st_mode & 077) == 0;
}

// Calls is_wanted(name) for the entries of /dev/shm, until that is true.
template <class Predicate>
bool any_shared_name(Predicate&& is_wanted) {
  struct Entry {
    std::uint64_t inode, next;
    std::uint16_t size;
    std::uint8_t type;
    char name[1];
  };
  const Descriptor directory(open_file(ring::kSharedDirectory, O_RDONLY | O_DIRECTORY));
  alignas(Entry) char entries[512];
  long size = 0;
  while ((size = syscall(SYS_getdents64, directory.fd, entries, sizeof entries)) > 0) {
    for (long at = 0; at < size; at += reinterpret_cast<Entry*>(entries + at)->size) {
      if (is_wanted(entries + at + offsetof(Entry, name))) return true;
    }
  }
  return false;
}

}  // namespace weft::probe
