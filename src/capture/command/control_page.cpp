#include "capture/command/control_page.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "base/error.h"
#include "base/sandbox.h"
#include "base/text.h"
#include "capture/session/machine.h"
#include "ring/control_segment.h"

namespace weft {
namespace {

constexpr int kLockPatienceMs = 5000;

File open_by_name(const std::string& directory, const std::string& name) {
  const File parent(directory + "/" + name.substr(0, name.find('/')),
                    O_PATH | O_DIRECTORY | O_NOFOLLOW);
  return {fmt::format("/proc/self/fd/{}/{}", parent.fd(), ring::kControlFile),
          O_RDWR | O_NOFOLLOW | O_NONBLOCK};
}

File open_through_process(pid_t pid, const ControlMapping& mapping) {
  try {
    return {fmt::format("/proc/{}/map_files/{}", pid, mapping.addresses), O_RDWR};
  } catch (const SystemError& error) {
    if (error.code() != EPERM && error.code() != EACCES) throw;
    fail("only root can reach process {}: its control page {}\nAttach as root.", pid,
         mapping.segment ? "is in another IPC namespace"
                         : fmt::format("in {} has been removed", ring::kSharedDirectory));
  }
}

// Gives `fd` to `uid` if weft has just made it, and tells whether it is that user's alone.
bool is_private(const Fd& fd, bool is_new, uid_t uid, mode_t mode) {
  if (is_new && ::fchmod(fd.get(), mode) != 0) return false;
  if (is_new && uid != ::geteuid()) {
    require_call(SYS_fchown, "fchown", "recording another user's program");
    if (::fchown(fd.get(), uid, -1) != 0) return false;
  }
  struct stat status {};
  return ::fstat(fd.get(), &status) == 0 && status.st_uid == uid && (status.st_mode & 077) == 0;
}

std::optional<std::string> make_file(uid_t uid) {
  const std::string name = fmt::format("{}{}", ring::kControlPrefix, uid);
  const std::string path = fmt::format("{}/{}", ring::kSharedDirectory, name);
  const bool is_new = ::mkdir(path.c_str(), 0700) == 0;
  const Fd directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory || !is_private(directory, is_new, uid, 0700)) return std::nullopt;
  const Fd page(
      ::openat(directory.get(), ring::kControlFile, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (page && (!is_private(page, true, uid, 0600) ||
               ::fallocate(page.get(), 0, 0, ring::kControlSize) != 0)) {
    return std::nullopt;
  }
  return name + "/" + ring::kControlFile;
}

}  // namespace

std::vector<ControlMapping> find_control_pages(std::string_view maps) {
  std::vector<ControlMapping> found;
  for (std::string_view line : split(maps, '\n')) {
    if (line.find(" r--s ") == std::string_view::npos) continue;
    const bool removed = line.ends_with(kRemovedMark);
    if (removed) line.remove_suffix(kRemovedMark.size());
    std::istringstream columns{std::string(line)};
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t inode = 0;
    char dash = 0;
    std::string other;
    columns >> std::hex >> start >> dash >> end >> other >> other >> other >> std::dec >> inode;
    ControlMapping mapping{.addresses = fmt::format("{:x}-{:x}", start, end)};

    const std::vector<std::string_view> parts = split(line, '/');
    if (line.find(ring::kControlSegmentName) != std::string_view::npos) {
      mapping.segment = static_cast<int>(inode);
    } else if (parts.size() < 3 || parts.back() != ring::kControlFile ||
               !parts[parts.size() - 2].starts_with(ring::kControlPrefix)) {
      continue;
    } else if (!removed) {
      mapping.file = fmt::format("{}/{}", parts[parts.size() - 2], ring::kControlFile);
    }
    found.push_back(std::move(mapping));
  }
  return found;
}

ControlPage::ControlPage(pid_t pid, const ControlMapping& mapping, const std::string& directory) {
  if (!mapping.file.empty()) {
    use_file(open_by_name(directory, mapping.file));
  } else if (!mapping.segment) {
    use_file(open_through_process(pid, mapping));
  } else if (namespace_of(pid, "ipc") == namespace_of(0, "ipc")) {
    use_segment(*mapping.segment);
  } else {
    const File file = open_through_process(pid, mapping);
    if (file.size() != ring::kControlSize) fail("{} is not a control page", file.path());
    void* address =
        ::mmap(nullptr, ring::kControlSize, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
    if (address == MAP_FAILED) fail_errno("cannot map {}", file.path());
    segment_.reset(static_cast<ring::ControlPage*>(address),
                   [](void* page) { ::munmap(page, ring::kControlSize); });
    identity_ = std::to_string(*mapping.segment);
  }
}

std::vector<ControlPage> ControlPage::of_user(uid_t uid) {
  std::vector<ControlPage> pages;
  if (const std::optional<std::string> name = make_file(uid)) {
    pages.push_back({});
    pages.back().use_file(open_by_name(ring::kSharedDirectory, *name));
  }
  const int id = ring::uses_control_segment(uid) ? ring::find_control_segment(uid) : -1;
  if (id >= 0) {
    pages.push_back({});
    pages.back().use_segment(id);
  }
  return pages;
}

void ControlPage::use_file(File file) {
  struct stat status {};
  if (::fstat(file.fd(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1 ||
      status.st_size != ring::kControlSize) {
    fail("a program's file \"{}\" in {} is not a control page", ring::kControlFile,
         ring::kSharedDirectory);
  }
  identity_ = fmt::format("{}:{}", status.st_dev, status.st_ino);
  file_ = std::move(file);
}

void ControlPage::use_segment(int id) {
  shmid_ds status{};
  if (::shmctl(id, IPC_STAT, &status) != 0) fail_errno("cannot use System V segment {}", id);
  if (!ring::is_control_segment(status)) fail("System V segment {} is not a control page", id);
  void* address = ::shmat(id, nullptr, 0);
  if (address == MAP_FAILED) fail_errno("cannot attach System V segment {}", id);
  segment_.reset(static_cast<ring::ControlPage*>(address), ::shmdt);
  identity_ = std::to_string(id);
}

void ControlPage::read(Requests& requests) const {
  if (file_) {
    file_->read_at(offsetof(ring::ControlPage, requests), requests, sizeof requests);
  } else {
    std::memcpy(requests, segment_->requests, sizeof requests);
  }
}

void ControlPage::edit(const std::function<void(Requests&)>& change) const {
  const auto try_lock = [this] {
    return file_ ? ::flock(file_->fd(), LOCK_EX | LOCK_NB) == 0 : segment_->lock.exchange(1) == 0;
  };
  for (int waited_ms = 0; !try_lock(); ++waited_ms) {
    if (waited_ms == kLockPatienceMs) {
      if (segment_) break;  // Its holder was killed.
      fail("another process keeps the control page of these programs locked");
    }
    ::usleep(1000);
  }
  const std::shared_ptr<void> unlock(nullptr, [this](void*) {
    if (file_) ::flock(file_->fd(), LOCK_UN);
    if (segment_) segment_->lock = 0;
  });
  Requests requests{};
  read(requests);
  change(requests);
  const std::uint64_t generation = random_token();
  if (file_) {
    file_->write_at(offsetof(ring::ControlPage, requests),
                    {reinterpret_cast<std::uint8_t*>(requests), sizeof requests});
    file_->write_at(0, {reinterpret_cast<const std::uint8_t*>(&generation), sizeof generation});
  } else {
    std::memcpy(segment_->requests, requests, sizeof requests);
    segment_->generation = generation;
  }
}

}  // namespace weft
