#pragma once

#include <deque>

#include "symbols/naming/debug_files.h"
#include "symbols/naming/source_index.h"
#include "symbols/naming/symbol_table.h"

namespace weft::symbols {

// The names in one program or library. It trusts libdw with the file, so it is only for the naming
// process.
class FileNames {
 public:
  // Reads the file's own symbols.
  FileNames(Fd file, std::string path);

  // Adds DWARF and the symbols of a separate debug file, once. False if there is no DWARF.
  bool read_debug_information(const DebugSearch& search);
  // Innermost first, without the module. A function is empty if it is unknown.
  std::vector<Frame> frames_at(std::uint64_t address);
  // False if a debug file was written to, so that what was read of it is not to be believed.
  bool is_intact();

 private:
  using DwarfHandle = std::unique_ptr<Dwarf, Releaser<dwarf_end>>;

  void read_dwarf(const OpenElf& file, const DebugSearch& search);

  std::deque<OpenElf> files_;  // the first is the file itself
  SymbolTable symbols_;
  bool has_searched_ = false;
  DwarfHandle shared_dwarf_, dwarf_;
  std::optional<SourceIndex> source_;
};

}  // namespace weft::symbols
