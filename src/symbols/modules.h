#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "base/units.h"
#include "symbols/elf_file.h"
#include "symbols/process_view.h"
#include "symbols/unwind_table.h"

namespace weft::symbols {

using SharedFd = std::shared_ptr<const Fd>;

// One content of one file, or the JIT code of one process.
struct Module {
  enum class Kind : std::uint8_t {
    file,
    copy,        // made from memory
    jit,         // `path` is its perf map
    unreadable,  // its addresses are offsets in the file
  };

  std::uint32_t id = 0;
  Kind kind = Kind::unreadable;
  std::string path;  // as its process sees it
  ElfHead head{};
  Stamp stamp;
  ProcessView::Owner owner{};  // of JIT code
  bool has_other_root = false;
  bool is_overwritten = false;  // for good: the new content is another module

  // These are let go when others need the room.
  SharedFd file, root;
  std::unique_ptr<UnwindTable> table;
  std::uint64_t last_use = 0;

  std::string name() const;
  // Whether `fd`, which is or was its file, still has its content.
  bool is_intact(int fd);
};

// An address in the process, less the module's own. Nothing if the mapping has none of its code.
std::optional<std::uint64_t> bias_of(const Mapping& mapping, const Module& module);
// Some JIT compilers map their code twice, from memory that has an inode.
bool is_shared_memory(const std::string& path);

// Every file of code that was seen in any process, each once. They are held open, so that one which
// is deleted or replaced can still be read. It must outlive the objects that are given it.
class Modules {
 public:
  // Holds at most `most_open` files, and for each at most one root directory. The default is an
  // eighth of the limit on descriptors, up to 512. Unwind tables get about `most_bytes`, and so do
  // copies from memory.
  explicit Modules(std::size_t most_open = 0, std::uint64_t most_bytes = 64 * kMiB);
  Modules(const Modules&) = delete;
  Modules& operator=(const Modules&) = delete;

  Module& at(std::uint32_t id) { return modules_.at(id); }
  std::size_t size() const { return modules_.size(); }

  // Null if the mapping holds JIT code. `root` is null if it is weft's own.
  Module* open(const ProcessView& process, const Mapping& mapping, const SharedFd& root);
  Module& add_jit(const ProcessView& process);
  // For code of a process that has gone. The second gives null unless the file is for this machine.
  Module& add(Module::Kind kind, std::string path);
  Module* add_elf(Module::Kind kind, std::string path, Fd file, const SharedFd& root);
  // Null if it was let go and is no longer at its path.
  SharedFd file_of(Module& module);
  void hold(Module& module, SharedFd file, const SharedFd& root);

  // The module must have its file. Any other module may lose its table or file by this call.
  UnwindTable& table_of(Module& module) {
    module.last_use = ++uses_;
    if (!module.table || uses_ % kUsesPerTrim == 0) [[unlikely]] {
      make_table(module);
    }
    return *module.table;
  }

 private:
  static constexpr std::uint64_t kUsesPerTrim = 1 << 14;

  Module* adopt(Fd file, const Mapping& mapping, const SharedFd& root);
  Module* open_from_memory(const ProcessView& process, const Mapping& mapping,
                           const SharedFd& root);
  std::uint64_t size_of_copies() const;
  void make_table(Module& module);

  const std::size_t most_open_;
  const std::uint64_t most_bytes_;
  std::deque<Module> modules_;
  std::map<std::pair<dev_t, ino_t>, Module*> by_inode_;
  std::map<std::string, Module*> by_build_id_, unreadable_;
  Module* vdso_ = nullptr;
  std::vector<Module*> held_;
  std::uint64_t uses_ = 0;
};

}  // namespace weft::symbols
