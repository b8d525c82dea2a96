#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/file.h"
#include "capture/segment/truncation_guard.h"
#include "ring/description_table.h"
#include "ring/segment.h"

namespace weft {

// The recorder's side of a segment: the file, its mapping, and a copy of its layout that the
// programs cannot touch. Destroying it leaves the file, as a killed recorder would.
//
// A main segment stands for its annexes too, and their rings are numbered after its own.
class SegmentFile {
 public:
  static constexpr std::uint32_t kFirstAnnexRing = 0x4000;
  static constexpr std::uint32_t kMostAnnexRings = 0xc00;
  // Last come the rings of --keep, so that a ring's number tells a peer's recorder what it is.
  static constexpr std::uint32_t kFirstKeptRing =
      kFirstAnnexRing + ring::kMostAnnexes * kMostAnnexRings;
  static bool is_kept(std::uint64_t ring) {
    return ring - kFirstKeptRing < std::uint64_t{1 + ring::kMostAnnexes} * ring::kKeptRings;
  }

  // Allocates all of it, so that no program can get a SIGBUS from a full file system.
  static std::unique_ptr<SegmentFile> create(const std::string& path, const ring::Layout& layout,
                                             const std::vector<int>& cpus, uid_t owner);
  // Throws if the file is not a whole segment. An annex that is not makes it spoiled.
  static std::unique_ptr<SegmentFile> open(const std::string& path);

  SegmentFile(const SegmentFile&) = delete;
  ~SegmentFile();

  const std::string& path() const { return file_.path(); }
  const File& file() const { return file_; }
  const ring::Layout& layout() const { return layout_; }
  ring::Header& header() const { return *reinterpret_cast<ring::Header*>(base_); }
  // Not of one that a recorder of the first release made.
  ring::Extras& extras() const { return *ring::Extras::in(base_, layout_); }
  std::uint8_t* at(std::uint64_t offset) const { return base_ + offset; }
  ring::DescriptionTable descriptions() const { return {base_, layout_}; }
  // The file may go on past its layout by this much, where no program looks. A flight recorder
  // keeps its latest samples there.
  std::uint64_t tail_room() const { return std::min<std::uint64_t>(layout_.size / 8, 8 << 20); }
  std::string read_tail() const;
  uid_t owner() const { return owner_; }
  // Where processes in other pid namespaces send their pids; closed if that could not be made.
  const Fd& pid_socket() const { return pid_socket_; }

  // One thread may add annexes while others use the segment.
  const SegmentFile& add_annex(const ring::Layout& layout, const std::vector<int>& cpus,
                               uid_t owner);
  // This segment, and then its annexes.
  std::vector<const SegmentFile*> parts() const;
  // The one that has the ring.
  const SegmentFile& part_of(std::uint32_t ring) const;
  std::uint32_t annex_number() const { return annex_number_; }
  // Moves what programs have counted or asked for in the annexes' headers to this one's.
  void gather_from_annexes() const;
  // For a thread_word that is in this segment, the one that the recording has.
  std::uint32_t key_of(std::uint32_t word) const;

  // The id that the recorder's pid namespace gives the thread with this key; 0 if that is not
  // known. Any thread may use these.
  pid_t outer_tid(std::uint32_t key) const;
  void note_outer_tid(std::uint32_t key, pid_t tid) const;

  ring::View view(std::uint32_t ring) const;
  // The CPU whose ring this is, or -1.
  int cpu_of(std::uint32_t ring) const;
  // Every ring that may hold events.
  std::vector<std::uint32_t> rings_in_use() const;

  // The directory of its recording, as the segment itself claims.
  std::string recording() const;
  void set_recording(const std::string& directory) const;

  // Takes the recorder's lock; false if a live process has it.
  bool try_lock() const;
  bool has_recorder() const { return is_locked(ring::kRecorderLockByte); }
  bool is_open() const { return header().generation == layout_.token; }
  bool has_programs() const;
  // Whether a header was overwritten. A program then stops recording, or never starts.
  bool is_spoiled() const;

  // Any thread may use these. The list is the recorder's own, and the header only has a copy.
  void add_absence(const ring::Absences::Process& process) const;
  ring::Absences absences() const;

  // Programs stop writing, and blocked ones go on.
  void close() const;
  // Frees the memory, also where a program still maps it.
  void remove() const;

 private:
  SegmentFile(File file, const ring::Layout& layout);
  static std::unique_ptr<SegmentFile> open_alone(const std::string& path);
  void adopt(std::unique_ptr<SegmentFile> annex, std::uint32_t number);
  bool is_locked(int byte) const;

  File file_;
  ring::Layout layout_;
  std::uint8_t* base_;
  TruncationGuard guard_;
  std::vector<int> cpus_;
  uid_t owner_ = 0;
  Fd pid_socket_;
  mutable bool should_be_open_ = false;
  mutable bool was_spoiled_ = false;

  const SegmentFile* main_ = nullptr;  // of an annex
  std::uint32_t annex_number_ = 0;
  std::array<std::unique_ptr<SegmentFile>, ring::kMostAnnexes> annexes_;  // null if lost
  std::atomic<std::uint32_t> annex_count_ = 0;

  mutable std::mutex absences_mutex_;
  mutable ring::Absences absences_{};
  mutable std::mutex outer_tids_mutex_;
  mutable std::map<std::uint32_t, pid_t> outer_tids_;
};

// The files whose names are the segment's with a suffix.
std::vector<std::string> paths_beside(const std::string& segment);

// False if a live process has it. It needs no valid header, and lasts while the file is open.
bool try_recorder_lock(const File& segment);

std::string segment_name(std::uint64_t token);

}  // namespace weft
