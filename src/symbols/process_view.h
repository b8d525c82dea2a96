#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "symbols/location.h"

namespace weft::symbols {

struct Mapping {
  Range range;
  std::uint64_t offset = 0;
  dev_t device = 0;
  std::uint64_t inode = 0;  // 0 if it maps no file
  std::string path;
  std::uint64_t file_start = 0;  // where the file's first byte is mapped, or 0

  bool operator==(const Mapping&) const = default;
  // Without the kernel's " (deleted)".
  std::string original_path() const;
};

// Whether `fd` is the file that is mapped.
bool is_file_of(const Mapping& mapping, int fd);

// What /proc says of a process's code. It follows the process through exec and the end of any
// thread, but never to another process with the same number.
class ProcessView {
 public:
  struct Owner {
    pid_t pid;  // in its own namespace
    uid_t user;
    std::int64_t started;  // by CLOCK_REALTIME
  };

  explicit ProcessView(pid_t thread);

  // The executable mappings, in order. The cost grows with the number of all mappings, and so with
  // that of threads. Nothing if /proc refuses or the process has gone.
  std::optional<std::vector<Mapping>> list();
  // These two cost the same in any process. The first changes when a library comes or goes.
  std::optional<std::uint64_t> code_size() const;
  bool still_has(const Mapping& mapping) const;

  bool read(std::uint64_t address, void* into, std::size_t size) const;
  std::string path_of(std::string_view entry) const;
  Fd open_if_executable(const Mapping& mapping) const;
  // Its root directory, unless that is weft's too.
  Fd open_other_root() const;
  std::optional<Owner> owner() const;

 private:
  std::optional<std::vector<Mapping>> list_through(pid_t thread);

  pid_t thread_;
  pid_t process_ = 0;
  Fd directory_;  // the process's, which no later process can be reached through
  Fd status_, maps_;
};

}  // namespace weft::symbols
