#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "base/file.h"
#include "timeline/timeline.h"

namespace weft::view {

// Keeps inputs readable as they were, though they are renamed, deleted or recorded anew.
//
// A trace that is one file is mapped for good. The files of a directory are opened by their paths
// whenever they are read, so each is held open here, and the readers get a tree of links to those
// descriptors.
class Snapshot {
 public:
  enum class Standing : std::uint8_t {
    same,
    replaced,     // there is something newer to open
    overwritten,  // in place, so the old trace must not be read any more
  };

  // The links go below `scratch`. If that is empty, directories are read in place.
  Snapshot(const std::vector<Input>& inputs, const std::string& scratch);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  // `opened` is inputs(), with their manifests. These tell which files may still change.
  void note_manifests(const std::vector<Input>& opened);

  // With the paths to read.
  std::vector<Input> inputs() const;
  // `text`, with the inputs' own paths in place of those.
  std::string as_given(std::string text) const;
  Standing standing() const;

 private:
  enum class Writer : std::uint8_t {
    unknown,  // another tool, which may still be appending
    at_work,
    finished,
  };
  struct File {
    Fd fd;
    std::size_t input;
    struct stat status {};
  };
  struct Held {
    Input input;
    std::string link_path;  // empty unless it is a directory
    Fd fd;                  // so that its inode's number is not used again
    struct stat status {};
    struct stat manifest {};  // of a recording, which changes when that is finished
    Writer writer = Writer::unknown;
  };

  void link_tree(const std::string& directory, const std::string& held_as, const std::string& to);
  bool is_overwritten(const File& file) const;

  std::vector<Held> held_;
  std::vector<File> files_;
  struct stat scratch_ {};
  std::size_t most_files_;
  std::string root_;
};

}  // namespace weft::view
