#pragma once

#include <optional>
#include <string>
#include <thread>

#include "base/file.h"
#include "capture/options.h"

namespace weft {

// Claims the path that a recording goes to. An earlier recording there moves to PATH.old, but until
// keep() is called everything can be put back: a mistyped command costs no recording.
class OutputPlace {
 public:
  // For a plain trace.dat, directory() is only a place to work, which the caller removes.
  explicit OutputPlace(const std::string& path);
  ~OutputPlace();

  void keep();

  const std::string& path() const { return path_; }  // absolute
  const std::string& directory() const { return directory_; }

 private:
  void move_earlier_aside();
  void put_back() noexcept;

  std::string path_;
  std::string directory_;
  std::string doomed_;  // what was PATH.old
  bool moved_ = false;
  bool reused_ = false;  // an empty directory was there
  bool created_ = false;
  bool kept_ = false;
  std::optional<File> lock_;
  std::thread remover_;
};

// Where weft works while it records: the recording itself, or a directory beside a plain trace.dat.
std::string work_directory_of(const std::string& output);

// Locks a recording's directory; nothing if a recorder has it.
std::optional<File> try_lock_recording(const std::string& directory);

std::uint64_t tree_size(const std::string& path);
void remove_quietly(const std::string& path) noexcept;

}  // namespace weft
