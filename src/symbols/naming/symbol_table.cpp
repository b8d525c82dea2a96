#include "symbols/naming/symbol_table.h"

#include <tuple>

#include "symbols/elf_file.h"
#include "symbols/naming/short_name.h"

namespace weft::symbols {

void for_each_function(Elf* elf, const std::function<void(const Elf64_Sym&, const char*)>& visit) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr || (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM))
      continue;
    const Bytes table = section_bytes(section);
    for (std::size_t at = 0; at + sizeof(Elf64_Sym) <= table.size(); at += sizeof(Elf64_Sym)) {
      Elf64_Sym symbol;
      std::memcpy(&symbol, &table[at], sizeof symbol);
      const int type = ELF64_ST_TYPE(symbol.st_info);
      // An indirect function's symbol covers only the code that chooses it.
      if ((type != STT_FUNC && type != STT_GNU_IFUNC &&
           (type != STT_NOTYPE || symbol.st_size == 0)) ||
          symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS) {
        continue;
      }
      const char* name = elf_strptr(elf, header->sh_link, symbol.st_name);
      if (name != nullptr && *name != '\0') visit(symbol, name);
    }
  }
}

void SymbolTable::add(Elf* elf) {
  for_each_function(elf, [this](const Elf64_Sym& symbol, const char* name) {
    symbols_.add({symbol.st_value, symbol.st_value + std::max<std::uint64_t>(symbol.st_size, 1)},
                 {symbol.st_value, name, ELF64_ST_BIND(symbol.st_info) == STB_LOCAL});
  });
}

std::string SymbolTable::name_at(std::uint64_t address) {
  const std::vector<Symbol> found = symbols_.at(address);
  // Of several names for one function, the public one has the fewest underscores before it.
  std::optional<std::tuple<std::size_t, bool, std::size_t, std::string>> best;
  for (const Symbol& symbol : found) {
    if (symbol.start != found.front().start) break;
    const std::string name = short_name(symbol.name);
    const std::tuple rank(name.find_first_not_of('_'), symbol.is_local, name.size(), name);
    if (!best || rank < *best) best = rank;
  }
  return best ? std::get<std::string>(*best) : "";
}

}  // namespace weft::symbols
