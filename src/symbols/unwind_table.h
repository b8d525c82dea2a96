#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <vector>

#include "base/flat_map.h"
#include "symbols/elf_file.h"
#include "symbols/location.h"
#include "symbols/rule.h"

namespace weft::symbols {

// One file's call frame information. libdw takes a microsecond or so to interpret it for an
// address, so each result is reduced to a Rule and kept.
class UnwindTable {
 public:
  // Both must outlive the table.
  UnwindTable(int fd, const ElfHead& head);

  // The result lasts until the next call.
  const Rule& rule_at(std::uint64_t address) {
    return rules_.get(address, [&] { return work_out(address); });
  }
  // From the start of the function to that of the next.
  std::optional<Range> function_at(std::uint64_t address) const;
  // An estimate of the memory that it holds.
  std::uint64_t size() const { return size_; }

 private:
  // An entry of .eh_frame_hdr. Both are relative to that section.
  struct Entry {
    std::int32_t function, description;
  };

  void read_index();
  void read_debug_frame();
  Rule work_out(std::uint64_t address);
  Rule rule_of_stub(std::uint64_t address) const;
  bool returns_from_signal(std::uint64_t address) const;

  const int fd_;
  const ElfHead& head_;
  ElfHandle elf_;
  std::unique_ptr<Dwarf_CFI, Releaser<dwarf_cfi_end>> eh_frame_;
  std::string debug_frame_image_;
  ElfHandle debug_frame_elf_;
  std::unique_ptr<Dwarf, Releaser<dwarf_end>> debug_frame_;
  std::uint64_t index_address_ = 0;
  std::vector<Entry> index_;
  Range lazy_stubs_;  // .plt
  std::vector<Range> stubs_;
  FlatMap<Rule> rules_;
  std::uint64_t size_ = 0;
};

}  // namespace weft::symbols
