#pragma once

#include <libelf.h>

#include <functional>
#include <string>

#include "symbols/naming/range_index.h"

namespace weft::symbols {

// Visits the symbols of the functions that a file defines, each with its name.
void for_each_function(Elf* elf, const std::function<void(const Elf64_Sym&, const char*)>& visit);

// The functions in the symbol tables of a file, and of its debug files.
class SymbolTable {
 public:
  // The file must stay open.
  void add(Elf* elf);
  // Empty unless a symbol's size covers the address.
  std::string name_at(std::uint64_t address);

 private:
  struct Symbol {
    std::uint64_t start;
    const char* name;
    bool is_local;
  };

  RangeIndex<Symbol> symbols_;
};

}  // namespace weft::symbols
