#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"

// Files by path. Every failure throws a SystemError that names the path.
namespace weft {

// Owns a descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// An open file and its name.
class File {
 public:
  // Takes open(2)'s flags, and adds O_CLOEXEC.
  File(std::string path, int flags, mode_t mode = 0666);

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }
  std::uint64_t size() const;
  void resize(std::uint64_t size) const;
  void write(Bytes bytes) const;
  void write_at(std::uint64_t offset, Bytes bytes) const;
  // Returns less than `size` only at the end of the file.
  std::size_t read_at(std::uint64_t offset, void* into, std::size_t size) const;

 private:
  std::string path_;
  Fd fd_;
};

// A whole regular file, mapped read-only. It holds no descriptor.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
};

// The path of the MappedFile that has this address, if one has.
std::optional<std::string> file_mapped_at(void* address);

// Reads to the end, so it works on /proc and /sys too.
std::string read_file(const std::string& path);
std::optional<std::string> try_read_file(const std::string& path);

// Writes a hidden file beside `path` and renames it, so readers see the old or the new content.
void replace_file(const std::string& path, std::string_view content);

void rename_file(const std::string& from, const std::string& to);
bool path_exists(const std::string& path);
bool is_directory(const std::string& path);
// Does nothing if the directory exists.
void make_directory(const std::string& path);
// Sorted names, without "." and "..". Empty if the directory cannot be read.
std::vector<std::string> list_directory(const std::string& path);
// Removes a file or a tree, without following links. Does nothing if it is absent.
void remove_tree(const std::string& path);

}  // namespace weft
