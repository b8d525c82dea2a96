#include "symbols/usdt_notes.h"

#include <gelf.h>

#include "base/text.h"
#include "symbols/elf_file.h"

namespace weft::symbols {
namespace {

std::optional<std::uint64_t> file_offset_of(const ElfHead& head, std::uint64_t address) {
  const Elf64_Phdr* segment = head.segment_at(address);
  if (segment == nullptr) return std::nullopt;
  return address - segment->p_vaddr + segment->p_offset;
}

// arm64 has a space inside an operand, as in "8@[sp, 16]".
std::vector<std::string> split_operands(std::string_view text) {
  std::vector<std::string> operands;
  for (const std::string_view word : split(text, ' ')) {
    if (!operands.empty() && operands.back().ends_with(',')) {
      operands.back() += word;
    } else if (!word.empty()) {
      operands.emplace_back(word);
    }
  }
  return operands;
}

// It holds the addresses of the site, of .stapsdt.base and of the semaphore, and then three
// strings. Prelinking moves the sections without changing the notes.
std::optional<UsdtSite> parse_usdt_note(std::string_view note, const ElfHead& head,
                                        const Elf64_Shdr* base) {
  constexpr std::size_t kAddress = sizeof(std::uint64_t);
  if (note.size() < 3 * kAddress) return std::nullopt;
  const auto address = [&](std::size_t i) { return load<std::uint64_t>(&note[i * kAddress]); };
  const std::uint64_t moved = base != nullptr ? base->sh_addr - address(1) : 0;
  const auto offset = file_offset_of(head, address(0) + moved);
  const auto semaphore = address(2) != 0 ? file_offset_of(head, address(2) + moved) : 0;
  const std::vector<std::string_view> texts = split(note.substr(3 * kAddress), '\0');
  if (!offset || !semaphore || texts.size() < 3) return std::nullopt;
  return UsdtSite{std::string(texts[0]), std::string(texts[1]), *offset, *semaphore,
                  split_operands(texts[2])};
}

}  // namespace

std::vector<UsdtSite> read_usdt_sites(int fd) {
  constexpr std::uint32_t kProbeNote = 3;
  const std::optional<ElfHead> head = read_head(fd);
  const ElfHandle elf = head ? begin_elf(fd, ELF_C_READ) : nullptr;
  Elf_Scn* notes = elf ? find_section(elf.get(), ".note.stapsdt") : nullptr;
  Elf_Data* data = notes != nullptr ? elf_getdata(notes, nullptr) : nullptr;
  if (data == nullptr) return {};
  const Elf64_Shdr* base = elf64_getshdr(find_section(elf.get(), ".stapsdt.base"));
  std::vector<UsdtSite> sites;
  GElf_Nhdr note{};
  std::size_t owner = 0;
  std::size_t content = 0;
  for (std::size_t at = 0; (at = gelf_getnote(data, at, &note, &owner, &content)) != 0;) {
    if (note.n_type != kProbeNote) continue;
    const std::string_view text(static_cast<const char*>(data->d_buf) + content, note.n_descsz);
    if (auto site = parse_usdt_note(text, *head, base)) sites.push_back(std::move(*site));
  }
  return sites;
}

}  // namespace weft::symbols
