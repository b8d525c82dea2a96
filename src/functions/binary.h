#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "symbols/elf_file.h"
#include "symbols/unwind_table.h"

namespace weft::functions {

struct Function {
  std::string name;  // as in a stack, such as "Cache::get"
  std::uint64_t address;
  std::uint64_t size;  // 0 if the symbol does not say
  bool is_indirect;    // the code only chooses the function
  bool is_part;        // that the compiler has split off the function of this name
};

// A program or a library: its functions and its code. Addresses are the file's own.
class Binary {
 public:
  // Throws an Error unless it is one for this machine.
  Binary(Fd file, const std::string& path);
  Binary(const Binary&) = delete;

  const std::string& name() const { return name_; }
  // In the order of their addresses, also those that only a separate debug file names. Several
  // may be names of the same code.
  const std::vector<Function>& functions() const { return functions_; }
  // Whether all that it names are those that it exports.
  bool is_stripped() const { return is_stripped_; }
  bool is_go() const;
  bool is_ocaml() const;
  bool is_marked_for_shadow_stack() const;
  bool has_relocations_in_code() const { return has_relocations_in_code_; }

  // The functions of other files, by the word that gets each one's address.
  const std::map<std::uint64_t, std::string>& imports() const { return imports_; }
  // Those in the code that the file states: in symbols, relocations and USDT probes.
  const std::vector<std::uint64_t>& stated_addresses() const { return stated_; }

  const symbols::ElfHead& head() const { return head_; }
  // From the address to the end of its segment; empty if that is not in the file.
  Bytes bytes_at(std::uint64_t address);
  bool is_code(std::uint64_t address) const;
  symbols::UnwindTable& unwind_table();
  // The longest stretch of code without unwind information, if no assembly by hand is that long.
  symbols::Range generated_code();

 private:
  void read_symbols(Elf* elf);
  void read_relocations(Elf_Scn* section);
  void read_probes();

  Fd file_;
  std::string name_;
  symbols::ElfHead head_;
  symbols::ElfHandle elf_;
  std::vector<Function> functions_;
  std::map<std::uint64_t, std::string> imports_;
  std::vector<std::uint64_t> stated_;
  std::map<const Elf64_Phdr*, std::vector<std::uint8_t>> segments_;
  std::optional<symbols::UnwindTable> unwind_table_;
  bool is_stripped_ = true;
  bool has_relocations_in_code_ = false;
};

}  // namespace weft::functions
