#include "symbols/naming/file_names.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>

#include <filesystem>

namespace weft::symbols {
namespace {

bool has_dwarf(const OpenElf& file) {
  return find_section(file.elf.get(), ".debug_info") != nullptr ||
         find_section(file.elf.get(), ".zdebug_info") != nullptr;
}

// From the first instruction to the last.
Range code_of(const OpenElf& file) {
  Range code{UINT64_MAX, 0};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file.elf.get(), section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr || (header->sh_flags & SHF_EXECINSTR) == 0) continue;
    code = {std::min(code.start, header->sh_addr),
            std::max(code.end, header->sh_addr + header->sh_size)};
  }
  return code;
}

}  // namespace

FileNames::FileNames(Fd file, std::string path) {
  const OpenElf& own = files_.emplace_back(std::move(file), std::move(path));
  symbols_.add(own.elf.get());
  if (std::optional<OpenElf> embedded = embedded_symbols_of(own))
    symbols_.add(files_.emplace_back(std::move(*embedded)).elf.get());
}

bool FileNames::read_debug_information(const DebugSearch& search) {
  const OpenElf& own = files_.front();
  if (std::exchange(has_searched_, true) || !own.elf) return source_.has_value();
  if (has_dwarf(own)) {
    read_dwarf(own, search);
  } else if (std::optional<OpenElf> found = search.debug_file_of(own)) {
    const OpenElf& debug = files_.emplace_back(std::move(*found));
    symbols_.add(debug.elf.get());
    read_dwarf(debug, search);
  }
  return source_.has_value();
}

void FileNames::read_dwarf(const OpenElf& file, const DebugSearch& search) {
  dwarf_.reset(dwarf_begin_elf(file.elf.get(), DWARF_C_READ, nullptr));
  if (!dwarf_) return;
  const char* name = nullptr;
  const void* id = nullptr;
  if (const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf_.get(), &name, &id); size > 0) {
    // Left to itself, libdw would take any file of that name.
    std::optional<OpenElf> shared =
        search.shared_file(file, name, std::string(static_cast<const char*>(id), size));
    if (!shared) return;
    Elf* elf = files_.emplace_back(std::move(*shared)).elf.get();
    shared_dwarf_.reset(dwarf_begin_elf(elf, DWARF_C_READ, nullptr));
    if (!shared_dwarf_) return;
    dwarf_setalt(dwarf_.get(), shared_dwarf_.get());
  }
  std::error_code ignored;
  const std::filesystem::path real =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.file.get()), ignored);
  source_.emplace(dwarf_.get(), code_of(file), real.parent_path());
}

std::vector<Frame> FileNames::frames_at(std::uint64_t address) {
  std::vector<Frame> frames = source_ ? source_->frames_at(address) : std::vector<Frame>();
  if (frames.empty()) frames.emplace_back();
  // DWARF has the name that a function was defined by, and the symbols the one that it is called
  // by.
  if (std::string name = symbols_.name_at(address); !name.empty())
    frames.back().function = std::move(name);
  return frames;
}

bool FileNames::is_intact() {
  return std::all_of(files_.begin() + 1, files_.end(),
                     [](OpenElf& file) { return file.stamp.matches(file.file.get()); });
}

}  // namespace weft::symbols
