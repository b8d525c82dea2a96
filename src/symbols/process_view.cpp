#include "symbols/process_view.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "base/lines.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/elf_file.h"

namespace weft::symbols {
namespace {

// PROCMAP_QUERY, of Linux 6.11, which older headers lack.
struct MapQuery {
  std::uint64_t size, flags, address;
  std::uint64_t start, end, permissions, page_size, offset, inode;
  std::uint32_t major, minor, name_size, build_id_size;
  std::uint64_t name, build_id;
};
constexpr unsigned long kMapQuery = _IOWR('f', 17, MapQuery);

std::string read_from_start(const Fd& file) {
  std::string text;
  char block[4096];
  for (ssize_t size = 0;
       (size = ::pread(file.get(), block, sizeof block, static_cast<off_t>(text.size()))) > 0;) {
    text.append(block, size);
    // A further read of status would make the kernel write all of it again.
    if (text.starts_with("Name:") && size < static_cast<ssize_t>(sizeof block)) break;
  }
  return text;
}

std::string link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = ::readlink(path.c_str(), target, sizeof target);
  return {target, static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::string_view status_field(std::string_view status, std::string_view label) {
  const std::size_t at = status.find(label);
  if (at == std::string_view::npos) return {};
  status.remove_prefix(at + label.size());
  return trim(take_line(status));
}

// Gives `take` each mapping but for its path, its permissions, and its path.
void parse_maps(std::string_view text, auto take) {
  while (!text.empty()) {
    std::string_view line = take_line(text);
    const auto word = [&](char end) {
      const std::string_view found = line.substr(0, line.find(end));
      line.remove_prefix(std::min(line.size(), found.size() + 1));
      return found;
    };
    const auto number = [&](char end, int base = 16) {
      return leading_number<std::uint64_t>(word(end), base).value_or(0);
    };
    Mapping mapping{.range = {number('-'), number(' ')}};
    const std::string_view permissions = word(' ');
    mapping.offset = number(' ');
    const std::uint64_t major = number(':');
    mapping.device = makedev(major, number(' '));
    mapping.inode = number(' ', 10);
    take(mapping, permissions, line.substr(std::min(line.size(), line.find_first_not_of(' '))));
  }
}

}  // namespace

std::string Mapping::original_path() const {
  constexpr std::string_view kMark = " (deleted)";
  return path.substr(0, path.size() - (path.ends_with(kMark) ? kMark.size() : 0));
}

bool is_file_of(const Mapping& mapping, int fd) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) return false;
  if (status.st_dev == mapping.device && status.st_ino == mapping.inode) return true;
  // overlayfs and btrfs give stat other numbers than they give a mapping, so compare two mappings.
  void* own = ::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fd, 0);
  if (own == MAP_FAILED) return false;
  bool is_same = false;
  parse_maps(try_read_file("/proc/thread-self/maps").value_or(""),
             [&](const Mapping& ours, std::string_view, std::string_view) {
               if (ours.range.contains(reinterpret_cast<std::uintptr_t>(own)))
                 is_same = ours.device == mapping.device && ours.inode == mapping.inode;
             });
  ::munmap(own, 1);
  return is_same;
}

ProcessView::ProcessView(pid_t thread) : thread_(thread) {
  const std::string status = try_read_file(path_of("status")).value_or("");
  process_ = whole_number<pid_t>(status_field(status, "\nTgid:")).value_or(0);
  directory_ = Fd(::open(fmt::format("/proc/{}", process_).c_str(), O_PATH | O_CLOEXEC));
}

std::optional<std::vector<Mapping>> ProcessView::list() {
  if (auto mappings = list_through(thread_)) return mappings;
  if (maps_ || errno != EACCES) {
    for (const std::string& name : list_directory(fmt::format("/proc/{}/task", process_))) {
      if (auto mappings = list_through(whole_number<pid_t>(name).value_or(0))) return mappings;
    }
  }
  status_ = Fd();
  return std::nullopt;
}

std::optional<std::vector<Mapping>> ProcessView::list_through(pid_t thread) {
  const auto open = [&](std::string_view entry) {
    const std::string path = fmt::format("task/{}/{}", thread, entry);
    return Fd(::openat(directory_.get(), path.c_str(), O_RDONLY | O_CLOEXEC));
  };
  // Anew each time, since an open one stays with the memory from before an exec.
  status_ = open("status");
  maps_ = open("maps");
  if (!maps_) return std::nullopt;
  std::vector<Mapping> mappings;
  Mapping first_of_file;
  parse_maps(read_from_start(maps_),
             [&](Mapping& mapping, std::string_view permissions, std::string_view path) {
               if (mapping.offset == 0 && mapping.inode != 0) first_of_file = mapping;
               if (permissions.find('x') == std::string_view::npos) return;
               if (mapping.inode != 0 && mapping.inode == first_of_file.inode)
                 mapping.file_start = first_of_file.range.start;
               mapping.path = path;
               // The text comes a page at a time, and the process may change in between.
               while (!mappings.empty() && mappings.back().range.end > mapping.range.start)
                 mappings.pop_back();
               mappings.push_back(std::move(mapping));
             });
  // The text stops short if the process ends meanwhile.
  if (mappings.empty() || !code_size()) return std::nullopt;
  thread_ = thread;
  return mappings;
}

std::optional<std::uint64_t> ProcessView::code_size() const {
  const std::string status = read_from_start(status_);
  const auto program = leading_number<std::uint64_t>(status_field(status, "\nVmExe:"));
  const auto libraries = leading_number<std::uint64_t>(status_field(status, "\nVmLib:"));
  return program && libraries ? std::optional(*program + *libraries) : std::nullopt;
}

bool ProcessView::still_has(const Mapping& mapping) const {
  MapQuery query{.size = sizeof query, .address = mapping.range.start};
  if (::ioctl(maps_.get(), kMapQuery, &query) == 0) {
    return mapping.range == Range{query.start, query.end} && query.inode == mapping.inode &&
           query.offset == mapping.offset && makedev(query.major, query.minor) == mapping.device;
  }
  if (errno == ENOENT || errno == ESRCH) return false;
  // Following these links takes a capability, but reading them does not.
  const std::string link =
      fmt::format("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end);
  return mapping.inode == 0 || link_target(path_of(link)) == mapping.path;
}

bool ProcessView::read(std::uint64_t address, void* into, std::size_t size) const {
  const iovec ours{into, size};
  const iovec theirs{reinterpret_cast<void*>(address), size};
  return ::process_vm_readv(thread_, &ours, 1, &theirs, 1, 0) == static_cast<ssize_t>(size);
}

std::string ProcessView::path_of(std::string_view entry) const {
  return fmt::format("/proc/{}/{}", thread_, entry);
}

Fd ProcessView::open_if_executable(const Mapping& mapping) const {
  return link_target(path_of("exe")) == mapping.path ? open_regular(path_of("exe")) : Fd();
}

Fd ProcessView::open_other_root() const {
  if (link_target(path_of("root")) == "/" &&
      link_target(path_of("ns/mnt")) == link_target("/proc/thread-self/ns/mnt")) {
    return {};
  }
  return Fd(::open(path_of("root").c_str(), O_PATH | O_CLOEXEC));
}

std::optional<ProcessView::Owner> ProcessView::owner() const {
  const std::string status = read_from_start(status_);
  const std::string stat = read_from_start(Fd(::openat(directory_.get(), "stat", O_CLOEXEC)));
  const auto after_name = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  const auto users = split(status_field(status, "\nUid:"), '\t');
  const auto pids = split(status_field(status, "\nNStgid:"), '\t');
  if (after_name.size() <= 20 || users.empty()) return std::nullopt;
  const auto now = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return time.tv_sec * kSecond + time.tv_nsec;
  };
  const std::int64_t ticks = whole_number<std::int64_t>(after_name[20]).value_or(0);
  return Owner{.pid = pids.empty() ? process_ : whole_number<pid_t>(pids.back()).value_or(process_),
               .user = whole_number<uid_t>(users.back()).value_or(0),
               .started = now(CLOCK_REALTIME) - now(CLOCK_BOOTTIME) +
                          ticks * (kSecond / ::sysconf(_SC_CLK_TCK))};
}

}  // namespace weft::symbols
