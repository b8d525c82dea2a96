// A library, as far as the recorder's own process reads it: its headers and its unwind rules. The
// file's bytes also serve as the code that is checked and as the stack.

#include <algorithm>

#include "symbols/memory_image.h"
#include "symbols/stack_walk.h"
#include "symbols/unwind_table.h"

namespace weft::symbols {
namespace {

class FileAsCode final : public Code {
 public:
  FileAsCode(int fd, const ElfHead& head) : fd_(fd), head_(head), table_(fd, head) {}

  std::optional<Site> site_at(std::uint64_t address) override {
    if (head_.segment_at(address) == nullptr) return std::nullopt;
    return Site{{0, address}, table_.rule_at(address)};
  }
  std::optional<Range> function_at(std::uint64_t address) override {
    return table_.function_at(address);
  }
  bool read(std::uint64_t address, void* into, std::size_t size) override {
    return head_.read_at(fd_, address, into, size);
  }

 private:
  int fd_;
  const ElfHead& head_;
  UnwindTable table_;
};

void unwind_in(Bytes input) {
  const Fd file = file_with(input);
  const std::optional<ElfHead> head = read_head(file.get());
  if (!head) return;
  copy_loaded_file(std::bind_front(read_exactly, file.get()), 0, *head);
  FileAsCode code(file.get(), *head);
  CallChecker calls(code);
  Unwound unwound;
  const auto text = std::ranges::find(head->segments, PF_R | PF_X, &Elf64_Phdr::p_flags);
  if (text == head->segments.end()) return;
  constexpr std::uint64_t kSp = 0x1000;
  for (std::uint64_t at = 0; at < std::min<std::uint64_t>(text->p_filesz, 1024); at += 7) {
    const Registers registers{text->p_vaddr + at, kSp,
                              at % 2 == 0 ? std::optional(kSp + at) : std::nullopt};
    walk_stack(code, calls, registers, input.subspan(std::min(input.size(), at * 8)), unwound);
  }
}

}  // namespace
}  // namespace weft::symbols

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  weft::symbols::unwind_in({data, size});
  return 0;
}
