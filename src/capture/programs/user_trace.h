#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "capture/programs/catalog.h"
#include "capture/programs/stream_file.h"
#include "recording/manifest.h"

namespace weft {

// A recording's user/ directory: its metadata, its stream files, and their size on disk.
//
// If the disk fails, appending goes on and counts its packets as lost, and finish() records that.
class UserTrace final : public PacketSink {
 public:
  // Takes over whatever a killed recorder left there. `manifest` is read at each use.
  UserTrace(const std::string& recording, const Manifest& manifest, std::uint64_t max_size);

  void describe(const Catalog& catalog) override;
  void describe(const std::map<std::uint32_t, Description>& descriptions,
                const std::vector<std::uint32_t>& order, bool has_other_namespaces);
  void append(RingId id, const PacketContent& packet) override;
  std::optional<PacketNote> last_note(RingId id) const override;
  bool has_removed_packets() const override { return overwritten_.lost != 0; }

  void write_metadata();
  // Records that an unknown number of events is missing after those that are here.
  void mark_cut_short();
  Totals finish();
  void note_failure(const std::string& message);
  const std::optional<std::string>& failure() const { return failure_; }

 private:
  struct Stream {
    StreamFile* file = nullptr;  // the one being written
    std::uint32_t files = 0;     // ever
    std::uint64_t capacity = 0;  // of the last file
    std::optional<PacketNote> last;
  };

  void adopt(const std::string& name);
  void extend_metadata(const std::vector<std::string_view>& events);
  void start_file(RingId id, Stream& stream, const PacketContent& packet);
  void finish_file(StreamFile& file);
  void make_room(std::uint64_t bytes);
  void remove_oldest();
  void write_loss_file(const char* name, std::uint64_t instance, const PacketContent& loss) const;

  std::string directory_;
  const Manifest& manifest_;
  std::uint64_t max_size_;
  Uuid uuid_{};
  std::map<std::uint32_t, std::string> events_;  // TSDL, by id
  std::size_t described_ = 0;                    // of the catalog
  bool with_namespaces_ = false;
  std::uint64_t metadata_size_ = 0;
  std::map<std::uint32_t, Stream> streams_;  // by ring
  std::list<StreamFile> files_;
  PacketContent overwritten_{.reason = LossReason::overwritten};
  PacketContent unwritten_{.begin = UINT64_MAX, .reason = LossReason::full};
  std::optional<std::string> failure_;
};

// How a budget for program events is divided: threads.jsonl, samples.bin, and their streams.
inline std::uint64_t threads_share(std::uint64_t max_size) {
  return max_size / 16;
}
inline std::uint64_t samples_share(std::uint64_t max_size) {
  return max_size / 32;
}
inline std::uint64_t streams_share(std::uint64_t max_size) {
  return max_size - threads_share(max_size) - samples_share(max_size);
}

// For events that stay in the rings: those that the disk refused must not be counted as lost.
Totals finish_or_throw(UserTrace& trace);

}  // namespace weft
