#pragma once

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"
#include "capture/options.h"

namespace weft {

// Claims the path that a recording goes to. An earlier recording there moves to PATH.old, and the
// one that was there to PATH.old.N. Until keep() is called everything can be put back: a mistyped
// command costs no recording.
class OutputPlace {
 public:
  // For a plain trace.dat, directory() is only a place to work, which the caller removes.
  // With `replace`, keep() deletes the earlier recording, unless the user has put files in it.
  OutputPlace(const std::string& path, bool replace);
  ~OutputPlace();

  void keep();

  const std::string& path() const { return path_; }  // absolute
  const std::string& directory() const { return directory_; }

 private:
  void move_earlier_aside(bool replace);
  void put_back() noexcept;

  std::string path_;
  std::string directory_;
  std::vector<std::pair<std::string, std::string>> moves_;  // from and to, in order
  std::string doomed_;
  std::string spared_because_;  // of `replace`
  bool reused_ = false;         // an empty directory was there
  bool created_ = false;
  bool kept_ = false;
  std::optional<File> lock_;
  std::thread remover_;
};

// Where weft works while it records: the recording itself, or a directory beside a plain trace.dat.
std::string work_directory_of(const std::string& output);

// PATH.old and every PATH.old.N, as far as they exist.
std::vector<std::string> earlier_recordings(const std::string& path);

// A plain trace.dat is written at the end of its recording. This moves whatever has come to its
// path by then to PATH.old, and returns the path.
const std::string& vacated(const std::string& path);

// Throws if something is at `to`.
void rename_to_new(const std::string& from, const std::string& to);

// Locks a recording's directory; nothing if a recorder has it.
std::optional<File> try_lock_recording(const std::string& directory);

std::uint64_t tree_size(const std::string& path);

// Removes a trace.dat, or what weft wrote in a recording, as far as it can.
void remove_quietly(const std::string& output) noexcept;

}  // namespace weft
