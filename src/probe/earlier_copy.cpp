#include "probe/earlier_copy.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include <cstdlib>
#include <cstring>

#include "probe/line_reader.h"
#include "probe/path.h"
#include "ring/control_segment.h"

// The linker puts these at the start of the object that holds this copy, and at its dynamic
// section.
extern "C" const Elf64_Ehdr __ehdr_start __attribute__((weak, visibility("hidden")));
extern "C" const Elf64_Dyn _DYNAMIC[] __attribute__((weak, visibility("hidden")));

namespace weft::probe {
namespace {

// The program and libweft.so are never unloaded, and should not pay for the search.
bool can_be_unloaded() {
  if (&__ehdr_start == nullptr || is_in_program()) return false;
  for (const Elf64_Dyn* entry = _DYNAMIC; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_FLAGS_1 && (entry->d_un.d_val & DF_1_NODELETE) != 0) return false;
  }
  return true;
}

}  // namespace

bool is_in_program() {
  const auto start = reinterpret_cast<std::uintptr_t>(&__ehdr_start);
  return start != 0 && start + __ehdr_start.e_phoff == getauxval(AT_PHDR);
}

Process* find_earlier_copy(std::uint64_t magic) {
  if (!can_be_unloaded()) return nullptr;
  Path directory;
  directory << "/" << ring::kControlPrefix;
  Path file;
  file << "/" << ring::kControlFile;

  // A Process lies in the writable page right after a control page.
  LineReader maps("/proc/self/maps");
  std::uintptr_t control_end = 0;
  while (const char* line = maps.next()) {
    char* rest = nullptr;
    const std::uintptr_t start = std::strtoul(line, &rest, 16);
    const std::uintptr_t end = std::strtoul(rest + 1, &rest, 16);
    if (start == control_end && std::strncmp(rest, " rw-p", 5) == 0) {
      auto* candidate = reinterpret_cast<Process*>(start);
      if (candidate->magic == magic) return candidate;
    }
    const bool is_control = std::strstr(rest, ring::kControlSegmentName) != nullptr ||
                            (std::strstr(rest, directory.c_str()) != nullptr &&
                             std::strstr(rest, file.c_str()) != nullptr);
    control_end = is_control ? end : 0;
  }
  return nullptr;
}

}  // namespace weft::probe
