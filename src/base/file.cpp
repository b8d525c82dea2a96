#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/mapped_pages.h"
#include "base/path.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Each MappedFile, by its address.
struct Mappings {
  struct Mapping {
    std::size_t size;
    std::string path;
  };
  std::mutex mutex;
  std::map<void*, Mapping> files;
};

Mappings& mappings() {
  static auto* const all = new Mappings;  // outlives every static MappedFile
  return *all;
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) ::close(fd_);
}

File::File(std::string path, int flags, mode_t mode)
    : path_(std::move(path)), fd_(::open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (!fd_) fail_errno("cannot {} {}", (flags & O_CREAT) != 0 ? "create" : "open", path_);
}

std::uint64_t File::size() const {
  struct stat status {};
  if (::fstat(fd(), &status) != 0) fail_errno("cannot examine {}", path_);
  return status.st_size;
}

void File::resize(std::uint64_t size) const {
  if (::ftruncate(fd(), static_cast<off_t>(size)) != 0) fail_errno("cannot write {}", path_);
}

void File::write(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(fd(), bytes.data(), bytes.size()));
    if (written < 0) fail_errno("cannot write {}", path_);
    bytes = bytes.subspan(written);
  }
}

void File::write_at(std::uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(::pwrite(fd(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (written < 0) fail_errno("cannot write {}", path_);
    bytes = bytes.subspan(written);
    offset += written;
  }
}

std::size_t File::read_at(std::uint64_t offset, void* into, std::size_t size) const {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(::pread(fd(), static_cast<char*>(into) + done,
                                                   size - done, static_cast<off_t>(offset + done)));
    if (got < 0) fail_errno("cannot read {}", path_);
    if (got == 0) break;
    done += got;
  }
  return done;
}

MappedFile::MappedFile(const std::string& path) {
  // O_NONBLOCK: opening a FIFO must not hang.
  const File file(path, O_RDONLY | O_NONBLOCK);
  const std::uint64_t size = file.size();
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.fd(), 0);
  if (address == MAP_FAILED) fail_errno("cannot map {}", path);
  bytes_ = {static_cast<const std::uint8_t*>(address), size};
  const std::lock_guard lock(mappings().mutex);
  mappings().files.emplace(address, Mappings::Mapping{size, path});
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  void* address = const_cast<std::uint8_t*>(bytes_.data());
  {
    const std::lock_guard lock(mappings().mutex);
    mappings().files.erase(address);
  }
  ::munmap(address, bytes_.size());
}

void release_mapped_pages() {
  // Under the lock, no address here can have come to mean other memory.
  const std::lock_guard lock(mappings().mutex);
  for (const auto& [address, file] : mappings().files) ::madvise(address, file.size, MADV_DONTNEED);
}

std::optional<std::string> file_mapped_at(void* address) {
  const std::lock_guard lock(mappings().mutex);
  auto file = mappings().files.upper_bound(address);
  if (file == mappings().files.begin()) return std::nullopt;
  --file;
  if (address >= static_cast<char*>(file->first) + file->second.size) return std::nullopt;
  return file->second.path;
}

std::string read_file(const std::string& path) {
  const File file(path, O_RDONLY);
  std::string content;
  char block[16384];
  for (;;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(file.fd(), block, sizeof block));
    if (got < 0) fail_errno("cannot read {}", path);
    if (got == 0) return content;
    content.append(block, got);
  }
}

std::optional<std::string> try_read_file(const std::string& path) {
  if (!path_exists(path)) return std::nullopt;
  try {
    return read_file(path);
  } catch (const SystemError&) {
    return std::nullopt;
  }
}

void replace_file(const std::string& path, std::string_view content) {
  const std::string hidden = beside(path, ".", ".new");
  ::unlink(hidden.c_str());
  try {
    File(hidden, O_WRONLY | O_CREAT | O_EXCL).write(bytes_of(content));
    rename_file(hidden, path);
  } catch (const SystemError& error) {
    ::unlink(hidden.c_str());
    throw SystemError(error.code(), "cannot write " + path);
  }
}

void rename_file(const std::string& from, const std::string& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) throw SystemError(error.value(), fmt::format("cannot rename {} to {}", from, to));
}

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_directory(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

void make_directory(const std::string& path) {
  std::error_code error;
  fs::create_directory(path, error);
  if (error) throw SystemError(error.value(), "cannot create the directory " + path);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void remove_tree(const std::string& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error) throw SystemError(error.value(), "cannot remove " + path);
}

}  // namespace weft
