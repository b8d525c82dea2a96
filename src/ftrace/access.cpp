#include "ftrace/access.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "base/sandbox.h"
#include "ftrace/libtracefs.h"

namespace weft::ftrace {
namespace {

constexpr const char* kUsualPlace = "/sys/kernel/tracing";
constexpr const char* kUnmounted = "kernel tracing needs tracefs, which is not mounted";
constexpr const char* kMountOutside =
    "Mount it outside the sandbox, with `mount -t tracefs tracefs /sys/kernel/tracing`. A "
    "container needs to be given that directory, or to be privileged.";
constexpr const char* kCovered =
    "Another mount covers tracefs, as systemd's InaccessiblePaths= does.";

// Its magic number, or 0.
long file_system_of(const char* directory) {
  struct statfs status {};
  return ::statfs(directory, &status) == 0 ? status.f_type : 0;
}

bool is_tracefs(const char* directory) {
  return file_system_of(directory) == TRACEFS_MAGIC;
}

// Root has the rights of tracefs's owner, unless it is another namespace's root.
const char* advice_on_rights() {
  return ::geteuid() != 0 ? "Run weft with sudo."
                          : "A user namespace (systemd's PrivateUsers=), a lack of capabilities "
                            "(CapabilityBoundingSet=) or a security module keeps root out.";
}

std::string lockdown_message() {
  return "the kernel's lockdown=confidentiality forbids tracing it, also to root\nBoot with "
         "lockdown=integrity, which allows that.";
}

bool is_locked_down() {
  return try_read_file("/sys/kernel/security/lockdown").value_or("").find("[confidentiality]") !=
         std::string::npos;
}

std::optional<std::string> obstacle_to_reading(const std::string& directory) {
  if (Fd(::open((directory + "/trace_clock").c_str(), O_RDONLY | O_CLOEXEC))) return std::nullopt;
  const int code = errno;
  // securityfs need not be mounted. Only lockdown refuses so, or leaves tracefs empty from the
  // boot.
  if (is_locked_down() || (is_tracefs(directory.c_str()) && (code == EPERM || code == ENOENT)))
    return lockdown_message();
  const bool is_covered = ::geteuid() == 0 && !is_tracefs(directory.c_str());
  return fmt::format("cannot use the kernel's tracing in {}: {}\n{}", directory,
                     std::strerror(code),
                     is_covered || code == ENOENT ? kCovered : advice_on_rights());
}

std::optional<std::string> obstacle_to_writing(const std::string& directory, const char* file) {
  if (may_access(fmt::format("{}/{}", directory, file).c_str(), W_OK)) return std::nullopt;
  const int code = errno;
  return fmt::format(
      "cannot change the kernel's tracing in {}: {}\n{}", directory, std::strerror(code),
      code == EROFS ? "Under systemd, set ProtectKernelTunables=no, and leave it out of "
                      "ReadOnlyPaths=. Give a container that directory for writing."
                    : advice_on_rights());
}

// A new instance's files get their directory's owner, and modes that let only the owner write.
// The mount option uid= would not do as advice: on Linux 6.1 it changes the top directory alone.
std::optional<std::string> obstacle_to_instances(const std::string& directory) {
  if (auto obstacle = obstacle_to_writing(directory, "instances")) return obstacle;
  struct stat status {};
  if (::stat((directory + "/instances").c_str(), &status) != 0 || status.st_uid == ::geteuid() ||
      has_capability(CAP_DAC_OVERRIDE)) {
    return std::nullopt;
  }
  return fmt::format(
      "tracefs is open to your group, but only its owner can write to a new ftrace instance, which "
      "a recording needs\nRun weft with sudo, or become its owner: sudo chown -R {} {}",
      ::geteuid(), directory);
}

std::string mount_tracefs() {
  if (const auto obstacle = obstacle_to_mounting()) throw Error(*obstacle);
  // Another run may just have done so.
  if (::mount("nodev", kUsualPlace, "tracefs", 0, nullptr) != 0 && errno != EBUSY)
    fail("{} and could not be mounted: {}\n{}", kUnmounted, std::strerror(errno), kMountOutside);
  return kUsualPlace;
}

std::string find_tracing_directory() {
  std::string directory = mounted_directory();
  if (directory.empty()) directory = mount_tracefs();
  if (const auto obstacle = obstacle_to_reading(directory)) throw Error(*obstacle);
  if (tracefs_set_tracing_dir(directory.data()) != 0) fail_errno("cannot use {}", directory);
  return directory;
}

}  // namespace

const std::string& tracing_directory() {
  static const std::string directory = find_tracing_directory();
  return directory;
}

void require(Use use) {
  if (const auto obstacle = obstacle_to(use, tracing_directory())) throw Error(*obstacle);
}

// libtracefs knows of other places, but only from /proc/mounts, which a sandbox may hide.
std::string mounted_directory() {
  if (is_tracefs(kUsualPlace)) return kUsualPlace;
  const char* directory = nullptr;
  return tracefs_tracing_dir_is_mounted(false, &directory) == 1 ? directory : "";
}

bool is_at_hand() {
  const std::string directory = mounted_directory();
  return !directory.empty() && !obstacle_to(Use::making_instances, directory);
}

std::optional<std::string> obstacle_to(Use use, const std::string& directory) {
  std::optional<std::string> obstacle = obstacle_to_reading(directory);
  if (!obstacle && use >= Use::changing) obstacle = obstacle_to_writing(directory, "tracing_on");
  if (!obstacle && use >= Use::making_instances) obstacle = obstacle_to_instances(directory);
  return obstacle;
}

std::optional<std::string> obstacle_to_mounting() {
  if (is_locked_down()) return lockdown_message();
  const std::optional<std::string> known = try_read_file("/proc/filesystems");
  if (known && known->find("tracefs") == std::string::npos)
    return "kernel tracing needs tracefs, which this kernel lacks\nIt needs CONFIG_FTRACE.";
  const auto because = [](const char* reason) {
    return fmt::format("{}, and {}\n{}", kUnmounted, reason, kMountOutside);
  };
  if (!is_directory(kUsualPlace)) return because("there is no /sys/kernel/tracing to mount it on");
  // Someone has hidden it on purpose, so it is not for weft to mount it on top.
  if (file_system_of(kUsualPlace) != SYSFS_MAGIC)
    return fmt::format("cannot use the kernel's tracing in {}\n{}", kUsualPlace, kCovered);
  if (!has_capability(CAP_SYS_ADMIN)) {
    return ::geteuid() != 0 ? fmt::format("{}\n{}", kUnmounted, advice_on_rights())
                            : because("weft lacks CAP_SYS_ADMIN (CapabilityBoundingSet=)");
  }
  const auto try_mount = [] {
    if (::syscall(SYS_mount, -1L, -1L, -1L, 0L, 0L) != 0 && errno != EFAULT) ::_exit(1);
  };
  if (!survives(try_mount)) return because("a seccomp filter (SystemCallFilter=) forbids mount");
  return std::nullopt;
}

}  // namespace weft::ftrace
