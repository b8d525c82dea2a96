#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "archive/libarchive.h"
#include "base/file.h"
#include "event/problems.h"

namespace weft::archive {

// By a file's first bytes: whether it is a tar, a zip, or compressed.
bool is_packed(std::string_view start);

// Gives `to` the time of the last change of a regular file. What a pipe gives may be of any age,
// and gets 0.
void copy_modified(int from, const std::string& to);

// Tells when a file that is being written has turned out to be no trace, so that an endless stream
// of something else is given up.
class Watch {
 public:
  bool is_hopeless(const File& file);

 private:
  bool is_known_ = false;
};

// Unpacks one input, and the packed files in it, within the limits that they share. It makes only
// plain files and directories, so nothing in an archive can lead out of its place.
class Extractor {
 public:
  // `name` and `size` are the input's.
  Extractor(std::string name, std::uint64_t size, Problems& problems);

  // Makes `to` a directory with the archive's files, or the file that was compressed. Of a file
  // that is no trace, only the start is written.
  void unpack(const std::string& file, const std::string& to);

 private:
  void extract(const Handle& reader, const std::string& to);
  // The path for an entry, with the directories above it made. Empty if it is left out.
  std::string place_for(std::string_view name, const std::string& to);
  void write_entry(const Handle& reader, const std::string& path, std::uint64_t stated_size);
  void count_file();
  void count_bytes(std::uint64_t bytes);
  void report(const std::string& where, const std::string& damage);

  std::string name_;
  Problems& problems_;
  std::uint64_t most_bytes_;
  std::uint64_t bytes_ = 0;
  std::uint64_t files_ = 0;
};

}  // namespace weft::archive
