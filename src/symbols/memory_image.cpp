#include "symbols/memory_image.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <map>

#include "base/units.h"

namespace weft::symbols {
namespace {

constexpr std::uint64_t kLargestCopy = 32 * kMiB;
constexpr std::uint64_t kLargestImage = 1024 * kMiB;  // with its holes

// The section headers of .dynsym and .dynstr, which are not loaded.
std::vector<Elf64_Shdr> symbol_sections(const ReadBytes& read, std::uint64_t bias,
                                        const ElfHead& head) {
  const Elf64_Phdr* dynamic = head.find(PT_DYNAMIC);
  if (dynamic == nullptr) return {};
  std::vector<Elf64_Dyn> entries(std::min(dynamic->p_filesz, 16 * kKiB) / sizeof(Elf64_Dyn));
  if (!read(bias + dynamic->p_vaddr, entries.data(), entries.size() * sizeof(Elf64_Dyn))) return {};
  std::map<std::int64_t, std::uint64_t> values;
  for (const Elf64_Dyn& entry : entries) values.emplace(entry.d_tag, entry.d_un.d_val);
  const auto offset_of = [&](std::int64_t tag) -> std::uint64_t {
    // glibc relocates some of them in place, and musl none.
    const std::uint64_t address = values[tag] - (values[tag] >= bias ? bias : 0);
    const Elf64_Phdr* segment = head.segment_at(address);
    return segment != nullptr ? address - segment->p_vaddr + segment->p_offset : 0;
  };
  // Nothing states the table's size, but one of these follows it.
  const std::uint64_t start = offset_of(DT_SYMTAB);
  std::uint64_t end = UINT64_MAX;
  for (const std::int64_t tag : {DT_STRTAB, DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_HASH, DT_GNU_HASH})
    if (offset_of(tag) > start) end = std::min(end, offset_of(tag));
  if (start == 0 || end == UINT64_MAX) return {};
  return {{},
          {.sh_type = SHT_STRTAB, .sh_offset = offset_of(DT_STRTAB), .sh_size = values[DT_STRSZ]},
          {.sh_type = SHT_DYNSYM,
           .sh_offset = start,
           .sh_size = (end - start) / sizeof(Elf64_Sym) * sizeof(Elf64_Sym),
           .sh_link = 1,
           .sh_entsize = sizeof(Elf64_Sym)}};
}

}  // namespace

Fd copy_vdso() {
  const auto* start = reinterpret_cast<const std::uint8_t*>(::getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return {};
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(start);
  return file_with({start, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)});
}

Fd copy_loaded_file(const ReadBytes& read, std::uint64_t start, const ElfHead& head) {
  const Elf64_Phdr* first = head.find(PT_LOAD);
  const Elf64_Phdr* index = head.find(PT_GNU_EH_FRAME);
  Fd file = file_with({});
  if (first == nullptr || !file) return {};
  const auto write = [&](std::uint64_t offset, const void* bytes, std::size_t size) {
    return offset < kLargestImage &&
           ::pwrite(file.get(), bytes, size, static_cast<off_t>(offset)) ==
               static_cast<ssize_t>(size);
  };
  const std::uint64_t bias = start - (first->p_vaddr - first->p_offset);
  std::uint64_t copied = 0, end = 0;
  for (const Elf64_Phdr& segment : head.segments) {
    if (&segment != first && (index == nullptr || &segment != head.segment_at(index->p_vaddr)))
      continue;
    if (segment.p_filesz > kLargestCopy - copied) return {};
    copied += segment.p_filesz;
    std::vector<std::uint8_t> bytes(segment.p_filesz);
    if (!read(bias + segment.p_vaddr, bytes.data(), bytes.size()) ||
        !write(segment.p_offset, bytes.data(), bytes.size())) {
      return {};
    }
    end = std::max(end, segment.p_offset + segment.p_filesz);
  }
  const std::vector<Elf64_Shdr> sections = symbol_sections(read, bias, head);
  Elf64_Ehdr header = head.header;
  header.e_shoff = sections.empty() ? 0 : (end + 7) & ~7UL;
  header.e_shnum = static_cast<std::uint16_t>(sections.size());
  header.e_shstrndx = sections.empty() ? 0 : 1;
  return write(0, &header, sizeof header) &&
                 write(header.e_shoff, sections.data(), sections.size() * sizeof(Elf64_Shdr))
             ? std::move(file)
             : Fd();
}

}  // namespace weft::symbols
