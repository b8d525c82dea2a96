#pragma once

#include <optional>
#include <string>

#include "symbols/elf_file.h"

// Finding the files that hold what was stripped from another. Each is checked by its build id or
// checksum, since one of another build would give wrong names.
namespace weft::symbols {

// Mapped, so only for the naming process.
struct OpenElf {
  explicit OpenElf(Fd fd, std::string its_path = "");

  Fd file;
  std::string path;
  Stamp stamp;
  ElfHandle elf;  // null if it is not ELF
};

struct DebugSearch {
  int root = kOwnRoot;  // is searched before weft's own
  bool may_download = false;

  // By build id, or by .gnu_debuglink.
  std::optional<OpenElf> debug_file_of(const OpenElf& stripped) const;
  // The file of DWARF that dwz has made several files share.
  std::optional<OpenElf> shared_file(const OpenElf& user, const std::string& name,
                                     const std::string& build_id) const;
};

// The symbols that some distributions compress into .gnu_debugdata.
std::optional<OpenElf> embedded_symbols_of(const OpenElf& stripped);

// Whether the user has named a debuginfod server.
bool is_download_wanted();

}  // namespace weft::symbols
