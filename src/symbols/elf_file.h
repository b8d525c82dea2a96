#pragma once

#include <elf.h>
#include <libelf.h>
#include <sys/stat.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

// Files that another process chose. A failure is an empty result, since any of them may be absent,
// damaged or changing.
namespace weft::symbols {

inline constexpr int kOwnRoot = -1;

// Opens nothing but a regular file. `root` is a directory that stands for "/".
Fd open_regular(const std::string& path, int root = kOwnRoot);

bool read_exactly(int fd, std::uint64_t offset, void* into, std::size_t size);
// A file in memory.
Fd file_with(Bytes content);

struct ElfHead {
  Elf64_Ehdr header;
  std::vector<Elf64_Phdr> segments;
  std::string build_id;

  const Elf64_Phdr* find(std::uint32_t type) const;
  // The loaded segment whose bytes in the file include that address.
  const Elf64_Phdr* segment_at(std::uint64_t address) const;
  // Reads what is loaded at that address from the file.
  bool read_at(int fd, std::uint64_t address, void* into, std::size_t size) const;
};

using ReadBytes = std::function<bool(std::uint64_t at, void* into, std::size_t size)>;

// Nothing unless it is a program or library for this machine.
std::optional<ElfHead> read_head(const ReadBytes& read);
std::optional<ElfHead> read_head(int fd);

// Tells whether a file still has the content that it once had.
class Stamp {
 public:
  Stamp() = default;
  explicit Stamp(int fd);

  bool matches(int fd);
  // Differs once matches() has seen the file renamed or deleted.
  std::int64_t change_time() const;

 private:
  struct stat status_ {};
  std::string build_id_;
};

template <auto release>
struct Releaser {
  void operator()(auto* pointer) const { release(pointer); }
};
using ElfHandle = std::unique_ptr<Elf, Releaser<elf_end>>;

// With ELF_C_READ libelf copies what it needs, so a file that shrinks raises no SIGBUS.
ElfHandle begin_elf(int fd, Elf_Cmd how);
// Null unless the section has bytes in the file.
Elf_Scn* find_section(Elf* elf, std::string_view name);
Bytes section_bytes(Elf_Scn* section);

}  // namespace weft::symbols
