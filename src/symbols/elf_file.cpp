#include "symbols/elf_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/in_root.h"
#include "base/units.h"
#include "symbols/location.h"

namespace weft::symbols {
namespace {

constexpr std::size_t kMostSegments = 256;

// O_PATH calls no driver and waits for no writer.
Fd find_path(const std::string& path, int root) {
  return root == kOwnRoot ? Fd(::open(path.c_str(), O_PATH | O_CLOEXEC)) : find_in_root(root, path);
}

std::string build_id_in(const ReadBytes& read, const Elf64_Phdr& segment) {
  std::string notes(std::min(segment.p_filesz, 4 * kKiB), '\0');
  if (!read(segment.p_offset, notes.data(), notes.size())) return "";
  const std::uint64_t spare = segment.p_align == 8 ? 7 : 3;
  for (std::uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto note = load<std::array<std::uint32_t, 3>>(&notes[at]);
    const auto [name_size, size, type] = note;
    const std::uint64_t name = at + sizeof note;
    const std::uint64_t value = (name + name_size + spare) & ~spare;
    if (value + size > notes.size()) break;
    if (type == NT_GNU_BUILD_ID && notes.compare(name, name_size, "GNU", 4) == 0)
      return notes.substr(value, size);
    at = (value + size + spare) & ~spare;
  }
  return "";
}

std::string build_id_of(int fd) {
  const std::optional<ElfHead> head = read_head(fd);
  return head ? head->build_id : "";
}

std::int64_t nanoseconds_of(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * kSecond +
                                   time.tv_nsec);
}

}  // namespace

Fd open_regular(const std::string& path, int root) {
  const Fd found = find_path(path, root);
  struct stat status {};
  if (!found || ::fstat(found.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  // O_NONBLOCK, or a lease on the file would hold this up.
  return Fd(::open(fmt::format("/proc/thread-self/fd/{}", found.get()).c_str(),
                   O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

bool read_exactly(int fd, std::uint64_t offset, void* into, std::size_t size) {
  return ::pread(fd, into, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

Fd file_with(Bytes content) {
  Fd file(::memfd_create("elf", MFD_CLOEXEC));
  const auto size = static_cast<ssize_t>(content.size());
  return file && ::write(file.get(), content.data(), size) == size ? std::move(file) : Fd();
}

const Elf64_Phdr* ElfHead::find(std::uint32_t type) const {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found != segments.end() ? &*found : nullptr;
}

const Elf64_Phdr* ElfHead::segment_at(std::uint64_t address) const {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) return &segment;
  }
  return nullptr;
}

bool ElfHead::read_at(int fd, std::uint64_t address, void* into, std::size_t size) const {
  const Elf64_Phdr* segment = segment_at(address);
  return segment != nullptr &&
         read_exactly(fd, address - segment->p_vaddr + segment->p_offset, into, size);
}

std::optional<ElfHead> read_head(const ReadBytes& read) {
  ElfHead head{};
  const Elf64_Ehdr& header = head.header;
  if (!read(0, &head.header, sizeof header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_machine != (kIsArm64 ? EM_AARCH64 : EM_X86_64) ||
      header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > kMostSegments) {
    return std::nullopt;
  }
  head.segments.resize(header.e_phnum);
  if (!read(header.e_phoff, head.segments.data(), header.e_phnum * sizeof(Elf64_Phdr)))
    return std::nullopt;
  for (const Elf64_Phdr& segment : head.segments) {
    if (segment.p_type == PT_NOTE && head.build_id.empty())
      head.build_id = build_id_in(read, segment);
  }
  return head;
}

std::optional<ElfHead> read_head(int fd) {
  return read_head(std::bind_front(read_exactly, fd));
}

Stamp::Stamp(int fd) {
  ::fstat(fd, &status_);
  build_id_ = build_id_of(fd);
}

bool Stamp::matches(int fd) {
  struct stat now {};
  if (::fstat(fd, &now) != 0 || now.st_dev != status_.st_dev || now.st_ino != status_.st_ino ||
      now.st_size != status_.st_size ||
      nanoseconds_of(now.st_mtim) != nanoseconds_of(status_.st_mtim)) {
    return false;
  }
  if (nanoseconds_of(now.st_ctim) == change_time()) return true;
  // It was renamed or deleted, or else rewritten by something that sets the time back, as cp -p.
  if (build_id_.empty() ? now.st_nlink == status_.st_nlink : build_id_of(fd) != build_id_)
    return false;
  status_ = now;
  return true;
}

std::int64_t Stamp::change_time() const {
  return nanoseconds_of(status_.st_ctim);
}

ElfHandle begin_elf(int fd, Elf_Cmd how) {
  elf_version(EV_CURRENT);
  return ElfHandle(elf_begin(fd, how, nullptr));
}

Elf_Scn* find_section(Elf* elf, std::string_view name) {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr || header->sh_type == SHT_NOBITS) continue;
    const char* its_name = elf_strptr(elf, names, header->sh_name);
    if (its_name != nullptr && its_name == name) return section;
  }
  return nullptr;
}

Bytes section_bytes(Elf_Scn* section) {
  const Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const std::uint8_t*>(data->d_buf), data->d_size};
}

}  // namespace weft::symbols
