#include "capture/command/lttng.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "capture/command/preload.h"
#include "ring/lttng.h"
#include "ring/servable.h"

namespace weft {
namespace {

bool has_rpath(const std::string& program) {
  const ring::ProgramFile file(AT_FDCWD, program.c_str());
  char magic[SELFMAG];
  if (file.read(0, magic, sizeof magic) != ELFMAG) return false;
  const Elf64_Phdr dynamic = file.segment(PT_DYNAMIC);
  for (std::uint64_t at = 0; at < dynamic.p_filesz; at += sizeof(Elf64_Dyn)) {
    const auto tag = file.read<Elf64_Dyn>(dynamic.p_offset + at).d_tag;
    if (tag == DT_RPATH || tag == DT_NULL) return tag == DT_RPATH;
  }
  return false;
}

// As a conda environment has, all of whose programs find it by their DT_RPATH.
bool has_own_lttng(const std::filesystem::path& bin) {
  std::error_code error;
  const std::filesystem::path library =
      std::filesystem::canonical(bin / ".." / "lib" / ring::kLttngLibrary, error);
  return !error && library.parent_path() != "/usr/lib";
}

// The loader looks in a DT_RPATH before LD_LIBRARY_PATH.
bool may_pass_library_path(const std::string& name) {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::canonical(find_program(name), error);
  const char* path = ::getenv("PATH");
  return has_rpath(program) || has_own_lttng(program.parent_path()) ||
         std::ranges::any_of(split(path != nullptr ? path : "", ':'), has_own_lttng);
}

}  // namespace

std::string find_lttng_stand_in() {
  return std::filesystem::path(
             find_library("--lttng", fmt::format("lttng/{}", ring::kLttngTracepointLibrary)))
      .parent_path();
}

// LD_LIBRARY_PATH touches only the programs that use LTTng. LD_PRELOAD gets into all of them, so it
// is used only where the other would not do.
void offer_lttng_stand_in(const std::string& directory, const std::string& program) {
  // An empty item there would stand for the working directory.
  if (const char* others = ::getenv("LD_LIBRARY_PATH"); others != nullptr && *others == '\0')
    ::unsetenv("LD_LIBRARY_PATH");
  prepend_to_variable("LD_LIBRARY_PATH", directory);
  const std::string library = fmt::format("{}/{}", directory, ring::kLttngTracepointLibrary);
  if (!may_pass_library_path(program) || judge_command(library, program) != ring::Unserved::none) {
    return;
  }
  prepend_to_variable("LD_PRELOAD", library);
  prepend_to_variable("LD_PRELOAD", fmt::format("{}/{}", directory, ring::kLttngLibrary));
  // A child with AddressSanitizer would otherwise refuse to start.
  prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}

std::vector<std::string> remarks_on_refusals(const SegmentFile& segment) {
  constexpr std::size_t kMostShown = 20;
  std::set<std::string> texts;
  for (const SegmentFile* part : segment.parts()) {
    part->descriptions().for_each_entry([&](const ring::EntryCopy& copy) {
      if (const ring::Shape shape = copy.shape(); shape.kind == ring::kRefusalKind)
        texts.insert(printable({shape.text, shape.text_size}));
    });
  }
  std::vector<std::string> remarks;
  for (const std::string& text : texts) {
    if (remarks.size() == kMostShown) {
      remarks.push_back(fmt::format("--lttng: and {} more like these", texts.size() - kMostShown));
      break;
    }
    remarks.push_back("--lttng: " + text);
  }
  return remarks;
}

}  // namespace weft
