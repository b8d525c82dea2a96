#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capture/watcher/python_process.h"
#include "capture/watcher/thread_files.h"
#include "symbols/address_space.h"

namespace weft {

// What the watched threads of one process share.
class WatchedProcess {
 public:
  WatchedProcess(symbols::Modules& modules, pid_t pid, pid_t tid)
      : pid_(pid), modules_(modules), space_(modules, tid) {}

  pid_t pid() const { return pid_; }

  // Of a stack as it was at `taken_at`. It ends where a library may have been replaced since.
  const symbols::Unwound& unwind(const symbols::Registers& registers, Bytes stack,
                                 std::int64_t taken_at, std::int64_t now);

  // Looks for weft's Python package, when code has been loaded, and now and then in an interpreter.
  void find_python(const ThreadFiles& thread, SampleBook& book, std::int64_t now);
  // Null until then.
  PythonProcess* python() const { return python_.get(); }
  // Puts Python's frames in place of the interpreter's. Those of what it had called stay.
  void put_python_in(std::vector<symbols::Location>& stack, const PythonProcess::Places& places);

  // For how long CPU quotas have held its cgroups back, since the first call.
  std::int64_t throttled_ns(const ThreadFiles& thread, std::int64_t now);

  // What a descriptor leads to. Only with `in_full` is a new socket looked up.
  std::string target_of(const ThreadFiles& thread, int descriptor, bool in_full);

  // The targets on which a thread would be waiting for this process. It gives those that it has not
  // given lately, and none if looking again would cost too much.
  std::vector<std::string> take_far_ends(const ThreadFiles& thread, std::int64_t now);

  // The id of its thread that its own pid namespace calls `vtid`; 0 if there is none.
  pid_t thread_with(std::int32_t vtid);

 private:
  struct Quota {
    Fd statistics;
    bool is_version2;
    std::int64_t throttled_ns;
  };

  void find_quotas(const ThreadFiles& thread);
  static std::int64_t read_throttled_ns(const Quota& quota);

  const pid_t pid_;
  symbols::Modules& modules_;
  symbols::AddressSpace space_;
  std::unique_ptr<PythonProcess> python_;
  symbols::AddressSpace::Version searched_version_ = 0;
  std::int64_t next_python_search_ = INT64_MIN;
  symbols::Unwound unwound_;
  std::int64_t refreshed_at_ = INT64_MIN;
  std::map<std::int64_t, symbols::AddressSpace::Version> versions_;  // by when each was first seen
  std::vector<Quota> quotas_;
  std::int64_t next_quota_search_ = INT64_MIN;
  std::int64_t throttled_ns_ = 0;
  std::map<std::string, std::string> sockets_;  // by link
  std::map<std::int32_t, pid_t> tids_;
  std::map<std::string, std::string> far_ends_;
  std::int64_t next_far_ends_ = INT64_MIN;
  std::int64_t next_full_far_ends_ = INT64_MIN;
};

}  // namespace weft
