#pragma once

#include <atomic>
#include <string>

namespace weft {

// A trace that is written under a hidden name beside its place, and moved there when it is whole.
class StagedOutput {
 public:
  // Throws if something is at `path` that is not a trace.dat or a directory of CTF files alone.
  // While it exists, SIGINT, SIGTERM and SIGHUP set `cancelled`, and take effect after cleaning up.
  StagedOutput(std::string path, std::atomic<bool>& cancelled);
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  // Removes what was not committed, or else what it replaced.
  ~StagedOutput();

  // Where to write the file or the directory. Nothing is there yet.
  const std::string& staged_path() const { return staged_; }

  // Does nothing if a signal came.
  void commit();

 private:
  std::string path_;
  std::string workspace_;
  std::string staged_;
};

}  // namespace weft
