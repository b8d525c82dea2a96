#include "capture/programs/site_notes.h"

#include <fcntl.h>
#include <gelf.h>

#include <cstdlib>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace weft {
namespace {

using namespace std::string_view_literals;
constexpr std::string_view kOwner = "weft\0"sv;

using ElfHandle = std::unique_ptr<Elf, decltype(&elf_end)>;

std::string_view kind_name(char letter) {
  switch (letter) {
    case 'b':
      return "span";
    case 'B':
      return "begin";
    case 'E':
      return "end";
    case 'c':
      return "counter";
    case 'p':
      return "printf";
    default:
      return "event";
  }
}

// The content is three strings: the site's text, its file and its line.
void add_note(std::string_view content, std::set<SiteNote>& sites) {
  const std::vector<std::string_view> strings = split(content, '\0');
  if (strings.size() < 3 || strings[0].size() < 2) return;
  const std::vector<std::string_view> words = split(strings[0].substr(1), ' ');
  sites.insert({std::string(words[0]),
                std::string(strings[1]),
                static_cast<unsigned>(std::strtoul(std::string(strings[2]).c_str(), nullptr, 10)),
                std::string(kind_name(strings[0][0])),
                {words.begin() + 1, words.end()}});
}

void add_notes(Elf* elf, const std::string& path, std::set<SiteNote>& sites) {
  GElf_Ehdr file_header{};
  std::size_t sections = 0;
  if (gelf_getehdr(elf, &file_header) == nullptr || elf_getshdrnum(elf, &sections) != 0 ||
      sections == 0) {
    fail("{} has no section table: it was cut short, or stripped of its sections", path);
  }
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_NOTE) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    if (data == nullptr)
      fail("{}: cannot read the notes at byte {}: {}", path, header.sh_offset, elf_errmsg(-1));
    const char* bytes = static_cast<const char*>(data->d_buf);
    GElf_Nhdr note{};
    std::size_t name = 0;
    std::size_t content = 0;
    for (std::size_t at = 0; (at = gelf_getnote(data, at, &note, &name, &content)) != 0;) {
      if (note.n_type == 1 && std::string_view(bytes + name, note.n_namesz) == kOwner) {
        add_note({bytes + content, note.n_descsz}, sites);
      }
    }
  }
}

}  // namespace

std::vector<SiteNote> read_site_notes(const std::string& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  elf_version(EV_CURRENT);
  const ElfHandle elf(elf_begin(file.fd(), ELF_C_READ, nullptr), elf_end);
  std::set<SiteNote> sites;
  if (elf_kind(elf.get()) == ELF_K_ELF) {
    add_notes(elf.get(), path, sites);
  } else if (elf_kind(elf.get()) == ELF_K_AR) {
    for (Elf_Cmd next = ELF_C_READ;
         const ElfHandle member{elf_begin(file.fd(), next, elf.get()), elf_end};) {
      if (elf_kind(member.get()) == ELF_K_ELF) add_notes(member.get(), path, sites);
      next = elf_next(member.get());
    }
  } else {
    fail("{} is not an ELF executable or library", path);
  }
  return {sites.begin(), sites.end()};
}

}  // namespace weft
