#pragma once

#include <elfutils/libdw.h>

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "symbols/location.h"
#include "symbols/naming/range_index.h"

namespace weft::symbols {

// Functions, inlined calls and lines, from DWARF. libdw's own lookups need .debug_aranges, which
// clang leaves out, and walk a whole unit for each address. This indexes a unit when it is first
// hit.
class SourceIndex {
 public:
  // `code` has the addresses that the linker kept; it gives what it drops others, such as 0.
  // `directory` is that of the file, where libdw looks for split DWARF.
  SourceIndex(Dwarf* dwarf, Range code, std::string directory);

  // Innermost first, without the module. A function is empty if it is unknown.
  std::vector<Frame> frames_at(std::uint64_t address);

 private:
  struct Unit {
    Dwarf_Die die;  // the skeleton, if it is split
    enum class Depth : std::uint8_t { none, namespaces, everything } indexed = Depth::none;
    RangeIndex<Dwarf_Die> functions;
    std::uint64_t dropped_end = 0;  // below this, lines of dropped functions mix with the others
  };

  std::optional<Dwarf_Die> function_at(Unit& unit, std::uint64_t address);
  Dwarf_Die contents_of(Unit& unit) const;
  void index_functions(Unit& unit, Dwarf_Die& parent, int depth);
  const std::vector<Dwarf_Die>& children_of(Dwarf_Die& parent);
  const std::string& name_of(Dwarf_Die function, int depth = 0);
  std::string scope_of(Dwarf_Die& declaration, int depth);
  const std::string& path_of(Unit& unit, const char* file);

  const Range code_;
  const std::string directory_;
  std::deque<Unit> units_;
  RangeIndex<Unit*> units_by_address_;
  // By the address of an entry, or of a file's name.
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
  std::unordered_map<const void*, std::string> names_, paths_;
};

}  // namespace weft::symbols
