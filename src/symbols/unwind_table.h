#pragma once

#include <optional>
#include <vector>

#include "base/flat_map.h"
#include "symbols/elf_file.h"
#include "symbols/frame_section.h"
#include "symbols/location.h"
#include "symbols/rule.h"

namespace weft::symbols {

// One file's call frame information. Having libdw interpret it for an address takes microseconds,
// so each result is reduced to a Rule and kept.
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
  void add_section(Elf* elf, FrameSection::Kind kind);
  Rule work_out(std::uint64_t address);
  Rule rule_of_stub(std::uint64_t address) const;
  bool returns_from_signal(std::uint64_t address) const;

  const int fd_;
  const ElfHead& head_;
  std::vector<FrameSection> sections_;
  Range lazy_stubs_;  // .plt
  std::vector<Range> stubs_;
  FlatMap<Rule> rules_;
  std::uint64_t size_ = 0;
};

}  // namespace weft::symbols
