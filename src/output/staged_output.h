#pragma once

#include <atomic>
#include <string>

namespace weft {

// A hidden directory for files that are not yet whole. While it exists, SIGINT, SIGTERM and SIGHUP
// set `cancelled`, and take effect after cleaning up.
class Workspace {
 public:
  static constexpr const char* kPrefix = ".weft-export-";

  // `parent` is empty or ends with a slash. An error names `output`.
  Workspace(const std::string& parent, const std::string& output, std::atomic<bool>& cancelled);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  const std::string& path() const { return path_; }
  static bool was_interrupted();
  // With all that is in it.
  void remove() const noexcept;

 private:
  std::string path_;
};

// A trace that is written under a hidden name beside its place, and moved there when it is whole.
// What was not committed, or else what it replaced, is removed in the end.
class StagedOutput {
 public:
  // Throws if something is at `path` that is neither empty nor just an earlier export.
  StagedOutput(const std::string& path, std::atomic<bool>& cancelled);

  // Where to write the file or the directory. Nothing is there yet.
  const std::string& staged_path() const { return staged_; }

  // For a file whose format has no room to say who wrote it.
  void mark_as_own() const;

  // Does nothing if a signal came.
  void commit();

 private:
  std::string path_;
  Workspace workspace_;
  std::string staged_;
};

}  // namespace weft
