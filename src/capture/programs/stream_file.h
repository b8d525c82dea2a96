#pragma once

#include <cstdint>
#include <string>

#include "capture/programs/packet.h"

namespace weft {

// One file of CTF packets that is valid at every moment.
//
// A write can be cut short by SIGKILL, but only between pages. So the file has its whole size from
// the start, as a hole, and ends in an empty packet whose padding covers the rest. An append writes
// the events and a new last packet into that padding, where nobody looks, and then replaces the old
// last packet's header, which never crosses a page.
//
// It holds no descriptor, because a recording can have thousands of streams.
class StreamFile {
 public:
  // What a file needs besides the content of one packet.
  static constexpr std::uint64_t kOverhead = 4 * sizeof(PacketHeader) + 3 * sizeof(PacketNote);

  // Creates the file with an empty first packet at `time`. `identity` gives the ids and the CPU,
  // and `note` where the ring had been read to.
  StreamFile(std::string path, const PacketHeader& identity, const PacketNote& note,
             std::uint64_t time, std::uint64_t capacity);

  // Takes over a file that a killed recorder left.
  explicit StreamFile(std::string path);

  // The limit on packets bounds the memory that writing the index takes.
  bool has_room(const PacketContent& packet) const {
    return tail_ + packet.size + kOverhead - sizeof last_ - sizeof note_ <= capacity_ &&
           last_.packet_seq_num < 50000;
  }
  void append(const PacketContent& packet);

  // Cuts off the unused room and writes the index.
  void finish();
  // Cuts off the unused room and moves the file, with no index.
  void cut_and_rename(const std::string& path);
  void remove() const;

  bool is_finished() const { return tail_ == capacity_; }
  // With its index, and counting the hole.
  std::uint64_t footprint() const;
  const Totals& totals() const { return totals_; }
  const PacketHeader& last() const { return last_; }
  const PacketNote& last_note() const { return note_; }

 private:
  std::string index_path() const;

  std::string path_;
  std::uint64_t capacity_;
  std::uint64_t tail_ = 0;  // where the padding packet starts
  PacketHeader last_;       // the packet before that
  PacketNote note_;
  Totals totals_;
};

}  // namespace weft
