#include "symbols/modules.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/path.h"
#include "symbols/memory_image.h"

namespace weft::symbols {
namespace {

std::size_t share_of_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<std::size_t>(limit.rlim_cur / 8, 4, 512);
}

SharedFd shared(Fd file) {
  return std::make_shared<const Fd>(std::move(file));
}

}  // namespace

std::optional<std::uint64_t> bias_of(const Mapping& mapping, const Module& module) {
  const auto [start, end] = mapping.range;
  if (module.kind == Module::Kind::jit) return 0;
  if (module.kind == Module::Kind::unreadable) return start - mapping.offset;
  const Range in_file{mapping.offset, mapping.offset + (end - start)};
  for (const Elf64_Phdr& segment : module.head.segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        in_file.overlaps({segment.p_offset, segment.p_offset + segment.p_filesz})) {
      return start - mapping.offset + segment.p_offset - segment.p_vaddr;
    }
  }
  return std::nullopt;
}

bool is_shared_memory(const std::string& path) {
  return std::ranges::any_of(std::array{"/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"},
                             [&](const char* start) { return path.starts_with(start); });
}

std::string Module::name() const {
  return kind == Kind::jit ? "[jit]" : std::string(last_component(path));
}

bool Module::is_intact(int fd) {
  if (kind == Kind::file && !is_overwritten) is_overwritten = !stamp.matches(fd);
  return !is_overwritten;
}

Modules::Modules(std::size_t most_open, std::uint64_t most_bytes)
    : most_open_(most_open != 0 ? most_open : share_of_descriptors()), most_bytes_(most_bytes) {}

Module* Modules::open(const ProcessView& process, const Mapping& mapping, const SharedFd& root) {
  if (mapping.path == "[vdso]" && mapping.range.start > UINT32_MAX) {
    if (vdso_ == nullptr) vdso_ = add_elf(Module::Kind::copy, mapping.path, copy_vdso(), nullptr);
    if (vdso_ != nullptr && !vdso_->file) hold(*vdso_, shared(copy_vdso()), nullptr);
    if (vdso_ != nullptr) return vdso_;
  }
  const bool is_kernels = mapping.path == "[vdso]" || mapping.path == "[vsyscall]" ||
                          mapping.path.starts_with("[uprobes");
  if (mapping.inode == 0 && !is_kernels) return nullptr;
  const std::string path = mapping.original_path();
  if (!is_kernels) {
    const auto [start, end] = mapping.range;
    const std::function<Fd()> ways[] = {
        [&] { return root ? open_regular(path, root->get()) : Fd(); },
        [&] { return open_regular(path); },  // /proc gives weft's own path for a chroot's file
        [&] { return process.open_if_executable(mapping); },
        [&, link = fmt::format("map_files/{:x}-{:x}", start, end)] {
          return open_regular(process.path_of(link));
        }};
    for (const auto& way : ways) {
      Fd file = way();
      if (!file || !is_file_of(mapping, file.get())) continue;
      if (Module* module = adopt(std::move(file), mapping, root)) return module;
      break;
    }
    if (Module* module = open_from_memory(process, mapping, root)) return module;
    if (is_shared_memory(path)) return nullptr;
  }
  Module*& module = unreadable_[fmt::format("{} {} {}", mapping.device, mapping.inode, path)];
  if (module == nullptr) module = &add(Module::Kind::unreadable, path);
  return module;
}

Module* Modules::adopt(Fd file, const Mapping& mapping, const SharedFd& root) {
  struct stat status {};
  ::fstat(file.get(), &status);
  Module*& module = by_inode_[{status.st_dev, status.st_ino}];
  if (module != nullptr && module->is_intact(file.get())) {
    if (!module->file) hold(*module, shared(std::move(file)), root);
  } else {
    module = add_elf(Module::Kind::file, mapping.original_path(), std::move(file), root);
  }
  return module;
}

Module* Modules::open_from_memory(const ProcessView& process, const Mapping& mapping,
                                  const SharedFd& root) {
  if (mapping.file_start == 0) return nullptr;
  const std::optional<ElfHead> head =
      read_head([&](std::uint64_t at, void* into, std::size_t size) {
        return process.read(mapping.file_start + at, into, size);
      });
  if (!head) return nullptr;
  const std::string path = mapping.original_path();
  const auto known = by_build_id_.find(head->build_id);
  Module* same = known != by_build_id_.end() ? known->second : nullptr;
  if (same != nullptr && same->file && same->is_intact(same->file->get())) return same;
  // The file may have been replaced by an equal one.
  Fd file = open_regular(path, root ? root->get() : kOwnRoot);
  if (const auto other = read_head(file.get());
      other && !head->build_id.empty() && other->build_id == head->build_id) {
    return adopt(std::move(file), mapping, root);
  }
  if (size_of_copies() > most_bytes_) return nullptr;
  file = copy_loaded_file(std::bind_front(&ProcessView::read, &process), mapping.file_start, *head);
  if (!file || same == nullptr || same->kind != Module::Kind::copy)
    return add_elf(Module::Kind::copy, path, std::move(file), root);
  hold(*same, shared(std::move(file)), root);
  return same;
}

std::uint64_t Modules::size_of_copies() const {
  std::uint64_t bytes = 0;
  for (const Module* module : held_) {
    struct stat status {};
    if (module->kind == Module::Kind::copy && ::fstat(module->file->get(), &status) == 0)
      bytes += status.st_blocks * S_BLKSIZE;
  }
  return bytes;
}

Module& Modules::add(Module::Kind kind, std::string path) {
  const auto id = static_cast<std::uint32_t>(modules_.size());
  return modules_.emplace_back(Module{.id = id, .kind = kind, .path = std::move(path)});
}

Module* Modules::add_elf(Module::Kind kind, std::string path, Fd file, const SharedFd& root) {
  Stamp stamp(file.get());
  std::optional<ElfHead> head = read_head(file.get());
  if (!head) return nullptr;
  Module& module = add(kind, std::move(path));
  module.stamp = std::move(stamp);
  module.head = std::move(*head);
  if (!module.head.build_id.empty()) by_build_id_[module.head.build_id] = &module;
  hold(module, shared(std::move(file)), root);
  return &module;
}

Module& Modules::add_jit(const ProcessView& process) {
  const std::optional<ProcessView::Owner> owner = process.owner();
  Module& module = add(Module::Kind::jit, owner ? fmt::format("/tmp/perf-{}.map", owner->pid) : "");
  if (owner) module.owner = *owner;
  return module;
}

SharedFd Modules::file_of(Module& module) {
  if (!module.file && module.kind == Module::Kind::file && !module.is_overwritten) {
    Fd file = open_regular(module.path);
    if (file && module.stamp.matches(file.get())) hold(module, shared(std::move(file)), nullptr);
  }
  if (!module.file && &module == vdso_) hold(module, shared(copy_vdso()), nullptr);
  return module.file;
}

void Modules::hold(Module& module, SharedFd file, const SharedFd& root) {
  std::erase(held_, &module);
  if (held_.size() >= most_open_) {
    const auto oldest = std::ranges::min_element(held_, {}, &Module::last_use);
    (*oldest)->table.reset();
    (*oldest)->file = (*oldest)->root = nullptr;
    held_.erase(oldest);
  }
  module.table.reset();
  module.file = std::move(file);
  module.root = root;
  module.has_other_root = root != nullptr;
  module.last_use = ++uses_;
  held_.push_back(&module);
}

void Modules::make_table(Module& module) {
  std::ranges::sort(held_, std::greater(), &Module::last_use);
  std::uint64_t bytes = 0;
  for (Module* held : held_) {
    if (held->table) bytes += held->table->size();
    if (bytes > most_bytes_) held->table.reset();
  }
  if (!module.table) module.table = std::make_unique<UnwindTable>(module.file->get(), module.head);
}

}  // namespace weft::symbols
