#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "ring/segment.h"

namespace weft {

// The recorder's side of a segment: the file, its mapping, and a copy of its layout that the
// programs cannot touch. Destroying it leaves the file, as a killed recorder would.
class SegmentFile {
 public:
  // Allocates all of it, so that no program can get a SIGBUS from a full file system.
  static std::unique_ptr<SegmentFile> create(const std::string& directory,
                                             const ring::Layout& layout,
                                             const std::vector<int>& cpus, uid_t owner);
  // Throws if the file is not a whole segment.
  static std::unique_ptr<SegmentFile> open(const std::string& path);

  SegmentFile(const SegmentFile&) = delete;
  ~SegmentFile();

  const std::string& path() const { return file_.path(); }
  const File& file() const { return file_; }
  const ring::Layout& layout() const { return layout_; }
  ring::Header& header() const { return *reinterpret_cast<ring::Header*>(base_); }
  std::uint8_t* at(std::uint64_t offset) const { return base_ + offset; }
  ring::View view(std::uint32_t ring) const { return layout_.view(base_, ring); }

  // The CPU whose ring this is, or -1.
  int cpu_of(std::uint32_t ring) const { return ring < cpus_.size() ? cpus_[ring] : -1; }
  // Every ring that may hold events.
  std::vector<std::uint32_t> rings_in_use() const;

  // The directory of its recording, as the segment itself claims.
  std::string recording() const;
  void set_recording(const std::string& directory) const;

  // Takes the recorder's lock; false if a live process has it.
  bool try_lock() const;
  bool has_recorder() const { return is_locked(ring::kRecorderLockByte); }
  bool is_open() const { return header().generation == layout_.token; }
  bool has_programs() const { return is_locked(ring::kProgramLockByte); }

  // Programs stop writing, and blocked ones go on.
  void close() const;
  // Frees the memory, also where a program still maps it.
  void remove() const;

 private:
  SegmentFile(File file, const ring::Layout& layout);
  bool is_locked(int byte) const;

  File file_;
  ring::Layout layout_;
  std::uint8_t* base_;
  std::vector<int> cpus_;
};

// False if a live process has it. It needs no valid header, and lasts while the file is open.
bool try_recorder_lock(const File& segment);

std::string segment_name(std::uint64_t token);

}  // namespace weft
