#pragma once

#include <alloca.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "ring/unserved.h"

// Whether a program can take the helper library. In one that cannot, LD_PRELOAD would print an
// error or end the program. The recorder asks this of its command, and the library of every program
// that is run from there on, so nothing here allocates or is a cancellation point.
namespace weft::ring {

inline constexpr std::string_view kPreloadEntry = "LD_PRELOAD=";

class ProgramFile {
 public:
  ProgramFile(int directory, const char* path)
      : fd_(static_cast<int>(
            syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY))) {}
  ProgramFile(const ProgramFile&) = delete;
  ~ProgramFile() {
    if (fd_ >= 0) syscall(SYS_close, fd_);
  }

  bool is_open() const { return fd_ >= 0; }
  std::string_view read(std::uint64_t offset, void* into, std::size_t size) const {
    return {static_cast<char*>(into),
            static_cast<std::size_t>(std::max(syscall(SYS_pread64, fd_, into, size, offset), 0L))};
  }
  template <class Value>
  Value read(std::uint64_t offset) const {
    Value value{};
    read(offset, &value, sizeof value);
    return value;
  }

  bool gains_privileges() const {
    struct stat status {};
    fstat(fd_, &status);
    return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
           ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
           (getuid() != 0 && fgetxattr(fd_, "security.capability", nullptr, 0) > 0);
  }

  // The first segment that passes the test, or zeros.
  template <class Test>
  Elf64_Phdr find_segment(Test test) const {
    const auto header = read<Elf64_Ehdr>(0);
    for (unsigned i = 0; i < header.e_phnum; ++i) {
      const auto segment = read<Elf64_Phdr>(header.e_phoff + i * sizeof(Elf64_Phdr));
      if (test(segment)) return segment;
    }
    return {};
  }
  Elf64_Phdr segment(std::uint32_t type) const {
    return find_segment([type](const Elf64_Phdr& one) { return one.p_type == type; });
  }

  bool is_go() const {
    return find_segment([this](const Elf64_Phdr& one) {
             char notes[512];
             return one.p_type == PT_NOTE &&
                    read(one.p_offset, notes, std::min<std::size_t>(sizeof notes, one.p_filesz))
                            .find({"\4\0\0\0Go\0\0", 8}) != std::string_view::npos;
           }).p_type != PT_NULL;
  }

  static bool names_sanitizer(std::string_view text) {
    return std::ranges::any_of(kSanitizerNames, [text](std::string_view name) {
      return memmem(text.data(), text.size(), name.data(), name.size()) != nullptr;
    });
  }

  // Whether one of its dynamic symbols or libraries is a sanitizer's.
  bool has_sanitizer() const {
    const Elf64_Phdr dynamic = segment(PT_DYNAMIC);
    std::uint64_t strings = 0;
    std::uint64_t size = 0;
    for (std::uint64_t at = 0; at < dynamic.p_filesz; at += sizeof(Elf64_Dyn)) {
      const auto entry = read<Elf64_Dyn>(dynamic.p_offset + at);
      if (entry.d_tag == DT_NULL) break;
      if (entry.d_tag == DT_STRTAB) strings = entry.d_un.d_ptr;
      if (entry.d_tag == DT_STRSZ) size = entry.d_un.d_val;
    }
    const Elf64_Phdr load = find_segment([strings](const Elf64_Phdr& one) {
      return one.p_type == PT_LOAD && strings - one.p_vaddr < one.p_filesz;
    });
    constexpr std::size_t kOverlap = 16;
    char block[1024];
    for (std::uint64_t at = 0; at < size; at += sizeof block - kOverlap) {
      const std::string_view text = read(strings - load.p_vaddr + load.p_offset + at, block,
                                         std::min<std::uint64_t>(sizeof block, size - at));
      if (text.empty()) break;
      if (names_sanitizer(text)) return true;
    }
    return false;
  }

 private:
  static constexpr std::string_view kSanitizerNames[] = {
      "__asan_init", "__hwasan_init", "__lsan_init", "__msan_init", "__tsan_init",
      "libasan.",    "liblsan.",      "libtsan.",    "libclang_rt."};

  const int fd_;
};

// A dynamic loader's file, which stands for its libc.
struct Loader {
  dev_t device = 0;
  ino_t inode = 0;

  bool operator==(const Loader&) const = default;

  static Loader at(const char* path) {
    struct stat status {};
    return stat(path, &status) == 0 ? Loader{status.st_dev, status.st_ino} : Loader{};
  }
  static Loader of_this_process() {
    const auto* segments = reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR));
    std::uintptr_t bias = 0;
    for (const Elf64_Phdr* one = segments; one != segments + getauxval(AT_PHNUM); ++one) {
      if (one->p_type == PT_PHDR) bias = getauxval(AT_PHDR) - one->p_vaddr;
      if (one->p_type == PT_INTERP) return at(reinterpret_cast<const char*>(bias + one->p_vaddr));
    }
    return {};
  }
};

// Nothing if there is no such program. A script is judged by its interpreter.
inline std::optional<Unserved> judge_program(int directory, const char* path, Loader loader,
                                             int interpreters_left = 4) {
#if defined(__x86_64__)
  constexpr int kMachine = EM_X86_64;
#else
  constexpr int kMachine = EM_AARCH64;
#endif
  struct stat status {};
  if (fstatat(directory, path, &status, 0) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_mode & 0111) == 0) {
    return std::nullopt;
  }
  const ProgramFile file(directory, path);
  if (!file.is_open()) return Unserved::unreadable;
  char text[256] = {};
  const std::string_view start = file.read(0, text, sizeof text - 1);
  if (!start.starts_with(ELFMAG)) {
    // A text without an interpreter goes to a shell, and anything else to binfmt_misc.
    const bool is_text = start.find('\0') == std::string_view::npos;
    char* interpreter = text + 2 + std::strspn(text + 2, " \t");
    interpreter[std::strcspn(interpreter, " \t\n")] = '\0';
    const char* runner = start.starts_with("#!") ? interpreter : is_text ? "/bin/sh" : nullptr;
    return runner != nullptr && interpreters_left != 0
               ? judge_program(AT_FDCWD, runner, loader, interpreters_left - 1)
               : std::nullopt;
  }
  const auto header = file.read<Elf64_Ehdr>(0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kMachine)
    return Unserved::other_machine;
  if (file.gains_privileges()) return Unserved::privileged;
  if (file.is_go()) return Unserved::go;
  const Elf64_Phdr interpreter = file.segment(PT_INTERP);
  if (interpreter.p_type == PT_NULL) return Unserved::is_static;
  file.read(interpreter.p_offset, text, sizeof text - 1);
  if (Loader::at(text) != loader) return Unserved::other_libc;
  return file.has_sanitizer() ? Unserved::sanitizer : Unserved::none;
}

// The same for the program that execvp would find.
inline std::optional<Unserved> judge_in_path(const char* name, Loader loader) {
  if (std::strchr(name, '/') != nullptr) return judge_program(AT_FDCWD, name, loader);
  const char* list = getenv("PATH");
  if (list == nullptr) list = "/bin:/usr/bin";
  const std::size_t room =
      std::min<std::size_t>(std::strlen(list) + std::strlen(name) + 2, PATH_MAX);
  auto* path = static_cast<char*>(alloca(room));
  for (const char* rest = list;; ++rest) {
    const std::size_t size = std::strcspn(rest, ":");
    if (size + std::strlen(name) + 2 <= room) {
      char* end = std::copy_n(rest, size, path);
      if (size != 0) *end++ = '/';
      std::memcpy(end, name, std::strlen(name) + 1);
      struct stat status {};
      if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
        return judge_program(AT_FDCWD, path, loader);
    }
    rest += size;
    if (*rest == '\0') return std::nullopt;
  }
}

// What else can stand in the way of a program that could take it. `others` is its LD_PRELOAD.
inline Unserved judge_surroundings(const char* library, std::string_view others) {
  if (ProgramFile::names_sanitizer(others)) return Unserved::sanitizer;
  // access() goes without the capabilities that an exec would drop.
  return access(library, R_OK) == 0 && ProgramFile(AT_FDCWD, library).is_open()
             ? Unserved::none
             : Unserved::no_library;
}

}  // namespace weft::ring
