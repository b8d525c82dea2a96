#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace weft::symbols {

// The names that a JIT compiler writes to /tmp/perf-PID.map, as lines of "START SIZE NAME". Code
// may take the place of other code, so later lines win.
class PerfMap {
 public:
  // Reads what was added since the last call. A file is ignored if it belongs to neither `user` nor
  // root, or is older than `started`: an earlier process with the same number left it.
  void update(int fd, uid_t user, std::int64_t started);
  void add_line(std::string_view line);
  // Empty if there is none.
  std::string name_at(std::uint64_t address) const;

 private:
  struct Entry {
    std::uint64_t end;
    std::string name;
  };

  std::map<std::uint64_t, Entry> entries_;  // by start; they do not overlap
  std::uint64_t read_ = 0;
  std::string last_line_;  // which ends at read_
};

}  // namespace weft::symbols
