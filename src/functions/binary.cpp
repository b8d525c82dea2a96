#include "functions/binary.h"

#include <fcntl.h>
#include <gelf.h>

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/path.h"
#include "symbols/naming/debug_files.h"
#include "symbols/naming/short_name.h"
#include "symbols/naming/symbol_table.h"

namespace weft::functions {
namespace {

using namespace symbols;

ElfHead head_of(const Fd& file, const std::string& path) {
  std::optional<ElfHead> head = read_head(file.get());
  if (!head) fail("{} is neither a program nor a library for this kind of machine", path);
  return std::move(*head);
}

// A cold part is jumped to, and a thunk goes on in the function that it is named after. mold
// has symbols for its PLT stubs.
bool is_called(std::string_view symbol) {
  return symbol.find("$plt") == std::string_view::npos && !symbol.ends_with(".cold") &&
         symbol.find(".cold.") == std::string_view::npos && !symbol.starts_with("_ZTh") &&
         !symbol.starts_with("_ZTv") && !symbol.starts_with("_ZTc");
}

template <class Visit>
void for_each_note(Elf_Scn* section, Visit visit) {
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Nhdr note{};
  std::size_t name = 0, content = 0;
  for (std::size_t at = 0; (at = gelf_getnote(data, at, &note, &name, &content)) != 0;)
    visit(Bytes(static_cast<const std::uint8_t*>(data->d_buf) + content, note.n_descsz));
}

}  // namespace

Binary::Binary(Fd file, const std::string& path)
    : file_(std::move(file)),
      name_(last_component(path)),
      head_(head_of(file_, path)),
      elf_(begin_elf(file_.get(), ELF_C_READ)) {
  read_symbols(elf_.get());
  if (const OpenElf stripped(Fd(::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)), path);
      is_stripped_ && stripped.elf) {
    std::optional<OpenElf> more = DebugSearch().debug_file_of(stripped);
    if (!more) more = embedded_symbols_of(stripped);
    if (more) read_symbols(begin_elf(more->file.get(), ELF_C_READ).get());
  }
  const auto identity = [](const Function& one) { return std::tie(one.address, one.name); };
  std::ranges::sort(functions_, {}, identity);
  const auto is_same = [&](const auto& a, const auto& b) { return identity(a) == identity(b); };
  functions_.erase(std::unique(functions_.begin(), functions_.end(), is_same), functions_.end());

  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;)
    read_relocations(section);
  read_probes();
}

void Binary::read_symbols(Elf* elf) {
  is_stripped_ = is_stripped_ && find_section(elf, ".symtab") == nullptr;
  for_each_function(elf, [this](const Elf64_Sym& symbol, std::string_view name) {
    if (!is_code(symbol.st_value)) return;
    stated_.push_back(symbol.st_value);
    if (!is_called(name)) return;
    functions_.push_back({short_name(name), symbol.st_value, symbol.st_size,
                          ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
                          name.find(".part.") != std::string_view::npos});
  });
}

void Binary::read_relocations(Elf_Scn* section) {
  const Elf64_Shdr* header = elf64_getshdr(section);
  if (header == nullptr || header->sh_type != SHT_RELA || (header->sh_flags & SHF_ALLOC) == 0)
    return;
  Elf_Scn* table = elf_getscn(elf_.get(), header->sh_link);
  const Elf64_Shdr* table_header = elf64_getshdr(table);
  Elf_Data* symbols = elf_getdata(table, nullptr);
  Elf_Data* relocations = elf_getdata(section, nullptr);
  GElf_Rela one{};
  for (int i = 0; gelf_getrela(relocations, i, &one) != nullptr; ++i) {
    has_relocations_in_code_ |= one.r_info != 0 && is_code(one.r_offset) &&
                                (head_.segment_at(one.r_offset)->p_flags & PF_W) == 0;
    GElf_Sym symbol{};
    if (ELF64_R_SYM(one.r_info) == 0) {
      if (is_code(one.r_addend)) stated_.push_back(one.r_addend);
    } else if (table_header != nullptr &&
               gelf_getsym(symbols, static_cast<int>(ELF64_R_SYM(one.r_info)), &symbol) !=
                   nullptr &&
               symbol.st_shndx == SHN_UNDEF) {
      if (const char* name = elf_strptr(elf_.get(), table_header->sh_link, symbol.st_name))
        imports_[one.r_offset] = name;
    }
  }
}

// A tracer overwrites a probe's byte, so no patch may have it, even as its first.
void Binary::read_probes() {
  for_each_note(find_section(elf_.get(), ".note.stapsdt"), [this](Bytes note) {
    if (note.size() < sizeof(std::uint64_t)) return;
    const auto address = load<std::uint64_t>(note.data());
    stated_.insert(stated_.end(), {address, address + 1});
  });
}

bool Binary::is_go() const {
  return std::ranges::any_of(std::array{".note.go.buildid", ".go.buildinfo", ".gopclntab"},
                             [this](auto name) { return find_section(elf_.get(), name); });
}

bool Binary::is_ocaml() const {
  return std::ranges::count(functions_, "caml_call_gc", &Function::name) != 0;
}

bool Binary::is_marked_for_shadow_stack() const {
  constexpr std::size_t kValueAt = 8, kPropertySize = 16;
  bool is_marked = false;
  for_each_note(find_section(elf_.get(), ".note.gnu.property"), [&](Bytes note) {
    for (std::size_t at = 0; at + kPropertySize <= note.size(); at += kValueAt) {
      is_marked |= load<std::uint32_t>(&note[at]) == GNU_PROPERTY_X86_FEATURE_1_AND &&
                   (note[at + kValueAt] & GNU_PROPERTY_X86_FEATURE_1_SHSTK) != 0;
    }
  });
  return is_marked;
}

bool Binary::is_code(std::uint64_t address) const {
  const Elf64_Phdr* segment = head_.segment_at(address);
  return segment != nullptr && (segment->p_flags & PF_X) != 0;
}

Bytes Binary::bytes_at(std::uint64_t address) {
  const Elf64_Phdr* segment = head_.segment_at(address);
  if (segment == nullptr) return {};
  const auto [place, is_new] = segments_.try_emplace(segment);
  std::vector<std::uint8_t>& bytes = place->second;
  // A damaged size must not become that of the buffer.
  if (std::uint8_t last = 0;
      is_new && read_exactly(file_.get(), segment->p_offset + segment->p_filesz - 1, &last, 1) &&
      segment->p_filesz <= UINT32_MAX) {
    bytes.resize(segment->p_filesz);
    if (!read_exactly(file_.get(), segment->p_offset, bytes.data(), bytes.size())) bytes.clear();
  }
  return bytes.empty() ? Bytes() : Bytes(bytes).subspan(address - segment->p_vaddr);
}

Range Binary::generated_code() {
  constexpr std::uint64_t kLeast = 256 << 10;
  Range longest;
  for (const Elf64_Phdr& segment : head_.segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    for (std::uint64_t at = kLeast; at < segment.p_filesz && at <= UINT32_MAX; at += kLeast) {
      const Range range = unwind_table().function_at(segment.p_vaddr + at).value_or(Range());
      if (range.end - range.start > std::max(kLeast, longest.end - longest.start) &&
          unwind_table().rule_at(segment.p_vaddr + at).kind == Rule::Kind::none) {
        longest = range;
      }
    }
  }
  return longest;
}

UnwindTable& Binary::unwind_table() {
  return unwind_table_ ? *unwind_table_ : unwind_table_.emplace(file_.get(), head_);
}

}  // namespace weft::functions
