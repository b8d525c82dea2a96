#include "symbols/frame_section.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/units.h"

namespace weft::symbols {
namespace {

// A record is a description (FDE) or what several have in common (CIE). It starts with its length,
// and then a description has a link to its CIE.
constexpr std::size_t kLinkAt = 4, kBodyAt = 8;
constexpr std::uint32_t kLongestRecord = 256 * kKiB;
constexpr std::uint32_t kMostFunctions = 4 << 20;
constexpr std::uint64_t kMostRegisters = 128;
constexpr int kMostRememberedStates = 32;

std::uint64_t read_leb128(ByteReader& reader) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 63; shift += 7) {
    const auto byte = reader.read<std::uint8_t>();
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  fail("a number is too long");
}

// A letter for each: a register, a number, a block, or so many bytes.
std::string_view operands_of(std::uint8_t instruction) {
  if (instruction >= DW_CFA_advance_loc) return (instruction & 0xc0) == DW_CFA_offset ? "n" : "";
  switch (instruction) {
    case DW_CFA_nop:
    case DW_CFA_remember_state:
    case DW_CFA_restore_state:
      return "";
    case DW_CFA_advance_loc1:
      return "1";
    case DW_CFA_advance_loc2:
      return "2";
    case DW_CFA_advance_loc4:
      return "4";
    case DW_CFA_restore_extended:
    case DW_CFA_undefined:
    case DW_CFA_same_value:
    case DW_CFA_def_cfa_register:
      return "r";
    case DW_CFA_register:
      return "rr";
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
      return "rn";
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
    case DW_CFA_GNU_args_size:
      return "n";
    case DW_CFA_def_cfa_expression:
      return "b";
    case DW_CFA_expression:
    case DW_CFA_val_expression:
      return "rb";
    default:
      if (kIsArm64 && instruction == DW_CFA_AARCH64_negate_ra_state) return "";
      fail("an instruction is unknown");
  }
}

void check_instructions(ByteReader reader) {
  for (int states = 0; reader.remaining() != 0;) {
    const auto instruction = reader.read<std::uint8_t>();
    if (instruction == DW_CFA_restore_state) --states;
    if (instruction == DW_CFA_remember_state && ++states > kMostRememberedStates)
      fail("too many states are remembered");
    for (const char operand : operands_of(instruction)) {
      if (operand == 'r' && read_leb128(reader) >= kMostRegisters) fail("a register is unknown");
      if (operand == 'n') read_leb128(reader);
      if (operand == 'b') reader.take(read_leb128(reader));
      if (operand <= '9') reader.take(operand - '0');
    }
  }
}

std::size_t pointer_size(std::uint8_t encoding) {
  const int format = encoding & 7;
  if ((encoding & 0x70) > DW_EH_PE_pcrel ||
      (format != DW_EH_PE_absptr && format != DW_EH_PE_udata4 && format != DW_EH_PE_udata8)) {
    fail("an encoding is unknown");
  }
  return format == DW_EH_PE_udata4 ? 4 : 8;
}

// Throws an Error unless they are as compilers write them.
void check_records(const ElfHead& head, std::string& common, std::string_view description) {
  const auto reader_of = [](Bytes bytes) { return ByteReader(bytes, std::endian::native, "CFI"); };
  Elf_Data data{.d_buf = common.data(), .d_size = common.size()};
  Dwarf_CFI_Entry entry;
  Dwarf_Off next = 0;
  if (dwarf_next_cfi(head.header.e_ident, &data, true, 0, &next, &entry) != 0 ||
      !dwarf_cfi_cie_p(&entry) || entry.cie.return_address_register >= kMostRegisters ||
      entry.cie.initial_instructions > entry.cie.initial_instructions_end) {
    fail("a CIE is bad");
  }
  const Dwarf_CIE& cie = entry.cie;
  check_instructions(reader_of({cie.initial_instructions, cie.initial_instructions_end}));

  std::string_view letters = cie.augmentation;
  const bool is_augmented = letters.starts_with('z');
  std::size_t address_size = 8;
  if (is_augmented) {
    ByteReader values = reader_of({cie.augmentation_data, cie.augmentation_data_size});
    for (letters.remove_prefix(1); letters.find_first_of("PLR") == 0; letters.remove_prefix(1)) {
      const std::size_t size = pointer_size(values.read<std::uint8_t>());
      if (letters[0] == 'P') values.take(size);
      if (letters[0] == 'R') address_size = size;
    }
  }
  if (letters.find_first_not_of(is_augmented ? "SBG" : "") != std::string_view::npos)
    fail("an augmentation is unknown");
  ByteReader reader = reader_of(bytes_of(description));
  reader.take(kBodyAt + 2 * address_size);
  if (is_augmented) reader.take(read_leb128(reader));
  check_instructions(reader);
}

std::string elf_with_eh_frame(Elf64_Ehdr header, std::uint64_t address, std::string_view content) {
  constexpr char kNames[16] = "\0.eh_frame";
  Elf64_Shdr sections[3] = {};
  const std::uint64_t names = sizeof header + sizeof sections;
  sections[1] = {.sh_type = SHT_STRTAB, .sh_offset = names, .sh_size = sizeof kNames};
  sections[2] = {.sh_name = 1,
                 .sh_type = SHT_PROGBITS,
                 .sh_addr = address,
                 .sh_offset = names + sizeof kNames,
                 .sh_size = content.size()};
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof header;
  header.e_shnum = std::size(sections);
  header.e_shstrndx = 1;
  return std::string(reinterpret_cast<const char*>(&header), sizeof header)
      .append(reinterpret_cast<const char*>(sections), sizeof sections)
      .append(kNames, sizeof kNames)
      .append(content);
}

}  // namespace

FrameSection::FrameSection(int fd, const ElfHead& head) : fd_(fd), head_(head) {
  struct {
    std::uint8_t version, table_encoding, count_encoding, entry_encoding;
    std::int32_t table;
    std::uint32_t count;
  } start{};
  const Elf64_Phdr* segment = head.find(PT_GNU_EH_FRAME);
  if (segment == nullptr || !read(segment->p_vaddr, &start, sizeof start) ||
      start.table_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
      start.count_encoding != DW_EH_PE_udata4 ||
      start.entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
      start.count > std::min<std::uint64_t>(segment->p_filesz / sizeof(Entry), kMostFunctions)) {
    return;
  }
  base_ = segment->p_vaddr;
  index_.resize(start.count);
  if (!read(base_ + sizeof start, index_.data(), index_.size() * sizeof(Entry))) index_ = {};
}

FrameSection::FrameSection(const ElfHead& head, Kind kind, std::uint64_t address, Bytes content)
    : head_(head), kind_(kind), base_(address), content_(as_text(content)) {
  // The function's address is taken to have its usual encoding. If not, libdw finds no rule.
  for (std::uint64_t at = 0; at + kBodyAt + 8 <= content.size();
       at += kLinkAt + load<std::uint32_t>(&content[at])) {
    const bool is_debug = kind == Kind::debug_frame;
    if (load<std::uint32_t>(&content[at + kLinkAt]) == (is_debug ? UINT32_MAX : 0)) continue;
    const std::uint8_t* body = &content[at + kBodyAt];
    const auto function = static_cast<std::int64_t>(
        is_debug ? load<std::uint64_t>(body) - base_ : at + kBodyAt + load<std::int32_t>(body));
    // The linker leaves address 0 for a function that it drops.
    if (std::in_range<std::int32_t>(function) && base_ + function != 0)
      index_.push_back({static_cast<std::int32_t>(function), static_cast<std::int32_t>(at)});
  }
  std::ranges::sort(index_, {}, &Entry::function);
}

std::vector<FrameSection::Entry>::const_iterator FrameSection::entry_after(
    std::uint64_t address) const {
  return std::ranges::upper_bound(index_, static_cast<std::int64_t>(address - base_), {},
                                  [](Entry entry) -> std::int64_t { return entry.function; });
}

std::optional<Range> FrameSection::function_at(std::uint64_t address) const {
  const auto next = entry_after(address);
  const Elf64_Phdr* segment = head_.segment_at(address);
  if (next == index_.begin() || segment == nullptr) return std::nullopt;
  return Range{base_ + next[-1].function, next != index_.end()
                                              ? base_ + next->function
                                              : segment->p_vaddr + segment->p_filesz};
}

std::string FrameSection::isolate(std::uint64_t address) const {
  const auto next = entry_after(address);
  if (next == index_.begin()) return "";
  const std::uint64_t at = base_ + next[-1].description;
  std::string description = record_at(at);
  if (description.empty()) return "";
  const auto link = load<std::uint32_t>(&description[kLinkAt]);
  std::string common = record_at(kind_ == Kind::debug_frame ? base_ + link : at + kLinkAt - link);
  if (common.empty()) return "";
  // The two sections differ only in these.
  store<std::uint32_t>(&common[kLinkAt], 0);
  store(&description[kLinkAt], static_cast<std::uint32_t>(common.size() + kLinkAt));
  try {
    check_records(head_, common, description);
  } catch (const Error&) {
    return "";
  }
  // The description keeps its address, since it gives the function's relative to that.
  return elf_with_eh_frame(head_.header, at - common.size(), common + description);
}

bool FrameSection::read(std::uint64_t address, void* into, std::size_t size) const {
  if (fd_ >= 0) return head_.read_at(fd_, address, into, size);
  return address - base_ <= content_.size() &&
         content_.copy(static_cast<char*>(into), size, address - base_) == size;
}

std::string FrameSection::record_at(std::uint64_t address) const {
  std::uint32_t length = 0;
  if (!read(address, &length, sizeof length) || length < kBodyAt || length > kLongestRecord)
    return "";
  std::string record(sizeof length + length, '\0');
  const bool is_read = read(address, record.data(), record.size());
  return is_read && load<std::uint32_t>(record.data()) == length ? record : "";
}

}  // namespace weft::symbols
