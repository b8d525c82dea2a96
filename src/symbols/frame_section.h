#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbols/elf_file.h"
#include "symbols/location.h"

namespace weft::symbols {

// .eh_frame or .debug_frame, as an index of the functions that it describes.
//
// libdw gets one description at a time, and only a sound one. Given the whole file, it would read
// megabytes before the first rule, and allocate gigabytes for a register number that is damaged.
class FrameSection {
 public:
  enum class Kind : std::uint8_t { eh_frame, debug_frame };

  // By the linker's index in .eh_frame_hdr. `fd` and `head` must outlive it.
  FrameSection(int fd, const ElfHead& head);
  // By a walk over the section's content. `address` is .eh_frame's own, or any near the code.
  FrameSection(const ElfHead& head, Kind kind, std::uint64_t address, Bytes content);

  bool is_empty() const { return index_.empty(); }
  std::uint64_t size() const { return index_.size() * sizeof(Entry) + content_.size(); }
  // From the start of the function to that of the next.
  std::optional<Range> function_at(std::uint64_t address) const;
  // An ELF file with nothing but that function's description. Empty if there is none.
  std::string isolate(std::uint64_t address) const;

 private:
  // As in .eh_frame_hdr. Both are relative to base_.
  struct Entry {
    std::int32_t function, description;
  };

  std::vector<Entry>::const_iterator entry_after(std::uint64_t address) const;
  bool read(std::uint64_t address, void* into, std::size_t size) const;
  std::string record_at(std::uint64_t address) const;

  int fd_ = -1;
  const ElfHead& head_;
  Kind kind_ = Kind::eh_frame;
  std::uint64_t base_ = 0;
  std::string content_;  // if there is no fd_
  std::vector<Entry> index_;
};

}  // namespace weft::symbols
