#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/perf/perf_file.h"
#include "symbols/modules.h"

namespace weft::perf {

// perf's copies of the files that it has met.
std::string cache_directory();

// A file of code as a mapping names it, or one process's JIT code.
struct Binary {
  std::string path;
  std::string build_id;  // if the mapping has that in place of the next three
  dev_t device = 0;
  std::uint64_t inode = 0, generation = 0;
  std::uint64_t jit_of = 0;  // a process

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Binary&) const = default;
};

// Finds the recorded files on this machine. A file is taken only if it is shown to be the same.
class Binaries {
 public:
  explicit Binaries(const PerfFile& file) : file_(file) {}

  // At its first mapping.
  void note(const Binary& binary, std::uint64_t time);
  // An unreadable module if it is not here.
  symbols::Module& module_of(const Binary& binary);
  symbols::Module& add_unreadable(const std::string& name);

  const std::string& name_of(std::uint32_t module) const { return names_.at(module); }
  const std::set<std::string>& missing() const { return missing_; }

  symbols::Modules modules;

 private:
  symbols::Module* find(const Binary& binary);
  bool was_replaced_meanwhile(const Binary& binary) const;
  symbols::Module* open_by_build_id(const Binary& binary, const std::string& id);
  symbols::Module* open_by_inode(const Binary& binary);
  symbols::Module* own_vdso();
  symbols::Module& add_jit(std::uint64_t pid);

  const PerfFile& file_;
  std::map<std::string, std::size_t> files_at_;  // a path
  std::map<Binary, std::uint64_t> mapped_at_;
  std::map<Binary, symbols::Module*> found_;
  std::map<std::uint32_t, std::string> names_;
  std::set<std::string> missing_;
};

}  // namespace weft::perf
