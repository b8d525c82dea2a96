#include "formats/perf/binaries.h"

#include <fmt/core.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>

#include "base/path.h"
#include "base/timespec.h"

namespace weft::perf {
namespace {

using symbols::Module;

constexpr std::string_view kVdso = "[vdso]";

// A longer one is cut to what perf has room for.
bool has_build_id(const symbols::ElfHead& head, const std::string& id) {
  return without_padding(std::string_view(head.build_id).substr(0, 20)) == id;
}

// In a container, some kernels give perf the device of the layer below.
bool is_on_overlay(const Binary& binary, const Fd& file) {
  struct statfs system {};
  struct stat status {};
  return ::fstatfs(file.get(), &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
         ::fstat(file.get(), &status) == 0 && status.st_ino == binary.inode;
}

// An inode's number is soon used again, with another generation.
bool is_inode_of(const Binary& binary, const Fd& file) {
  long generation = 0;
  return (is_on_overlay(binary, file) ||
          symbols::is_file_of({.device = binary.device, .inode = binary.inode}, file.get())) &&
         (binary.generation == 0 || ::ioctl(file.get(), FS_IOC_GETVERSION, &generation) != 0 ||
          static_cast<std::uint32_t>(generation) == static_cast<std::uint32_t>(binary.generation));
}

}  // namespace

std::string cache_directory() {
  if (const char* chosen = std::getenv("PERF_BUILDID_DIR")) return chosen;
  const char* home = std::getenv("HOME");
  return fmt::format("{}/.debug", home != nullptr ? home : "");
}

void Binaries::note(const Binary& binary, std::uint64_t time) {
  ++files_at_[binary.path];
  mapped_at_[binary] = std::max(time, std::min(file_.first_time, file_.last_time));
}

Module& Binaries::add_unreadable(const std::string& name) {
  Module& module = modules.add(Module::Kind::unreadable, name);
  names_[module.id] = name;
  return module;
}

Module& Binaries::module_of(const Binary& binary) {
  Module*& module = found_[binary];
  if (module != nullptr) return *module;
  if (binary.jit_of != 0) return *(module = &add_jit(binary.jit_of));
  const std::string name(last_component(symbols::Mapping{.path = binary.path}.original_path()));
  module = find(binary);
  if (module == nullptr) {
    if (binary.path.starts_with('/')) missing_.insert(binary.path);
    module = &add_unreadable(name);
  }
  names_[module->id] = name;
  return *module;
}

Module& Binaries::add_jit(std::uint64_t pid) {
  Module& module = modules.add(Module::Kind::jit, fmt::format("/tmp/perf-{}.map", pid));
  // Root looks at the programs of others. A JVM's map may be written at any time.
  struct stat status {};
  const bool is_trusted = ::stat(module.path.c_str(), &status) == 0 &&
                          (::geteuid() == 0 || status.st_uid == file_.owner);
  module.owner = {static_cast<pid_t>(pid), is_trusted ? status.st_uid : ::geteuid(), 0};
  names_[module.id] = module.name();
  return module;
}

Module* Binaries::find(const Binary& binary) {
  if (!binary.build_id.empty()) return open_by_build_id(binary, binary.build_id);
  if (was_replaced_meanwhile(binary)) return nullptr;
  // perf looks up one id for a path, when the recording ends.
  const auto listed = file_.header.build_ids.find(binary.path);
  if (listed != file_.header.build_ids.end() && listed->second.size() == 1 &&
      files_at_[binary.path] <= 1) {
    return open_by_build_id(binary, *listed->second.begin());
  }
  if (binary.path == kVdso) return file_.header.is_from_this_kernel() ? own_vdso() : nullptr;
  return open_by_inode(binary);
}

Module* Binaries::own_vdso() {
  const symbols::Mapping mapping{.range = {UINT64_MAX, UINT64_MAX}, .path = std::string(kVdso)};
  Module* module = modules.open(symbols::ProcessView(::getpid()), mapping, nullptr);
  return module->kind == Module::Kind::copy ? module : nullptr;
}

Module* Binaries::open_by_build_id(const Binary& binary, const std::string& id) {
  if (Module* own = binary.path == kVdso ? own_vdso() : nullptr; own && has_build_id(own->head, id))
    return own;
  std::vector<std::string> paths{binary.path};
  // The cache has the id at its own length, which may take some of the padding.
  for (const std::size_t size : {20, 16, 8}) {
    if (size < id.size()) break;
    const std::string hex = as_hex(id + std::string(size - id.size(), '\0'));
    const std::string entry =
        fmt::format("{}/.build-id/{}/{}", cache_directory(), hex.substr(0, 2), hex.substr(2));
    paths.insert(paths.end(), {entry + "/elf", entry + "/vdso", entry});
  }
  for (const std::string& path : paths) {
    Fd file = symbols::open_regular(path);
    const std::optional<symbols::ElfHead> head = symbols::read_head(file.get());
    if (head && has_build_id(*head, id))
      return modules.add_elf(Module::Kind::file, path, std::move(file), nullptr);
  }
  return nullptr;
}

// perf has then noted the id of the new file.
bool Binaries::was_replaced_meanwhile(const Binary& binary) const {
  const Fd file = symbols::open_regular(binary.path);
  struct stat status {};
  if (!file || !file_.header.is_from_this_kernel() || ::fstat(file.get(), &status) != 0)
    return false;
  const auto is_meanwhile = [&](const timespec& time) {
    const auto before_end =
        static_cast<std::uint64_t>(file_.ended) - static_cast<std::uint64_t>(unix_time_of(time));
    return before_end < file_.last_time - mapped_at_.at(binary);
  };
  return is_meanwhile(status.st_mtim) ||
         (is_meanwhile(status.st_ctim) && !is_inode_of(binary, file));
}

Module* Binaries::open_by_inode(const Binary& binary) {
  Fd file = binary.inode != 0 ? symbols::open_regular(binary.path) : Fd();
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || unix_time_of(status.st_mtim) > file_.ended ||
      !is_inode_of(binary, file)) {
    return nullptr;
  }
  return modules.add_elf(Module::Kind::file, binary.path, std::move(file), nullptr);
}

}  // namespace weft::perf
