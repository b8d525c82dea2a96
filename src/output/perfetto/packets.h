#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/file.h"
#include "output/perfetto/message.h"
#include "output/perfetto/schema.h"

namespace weft::perfetto {

// The file, and what is unique within it.
class TraceFile {
 public:
  // `shift` is added to every time, since Perfetto has no negative ones.
  TraceFile(const std::string& path, std::int64_t first_ts, std::int64_t shift);

  std::int64_t first_ts() const { return first_ts_; }
  std::uint64_t time_of(std::int64_t ts) const {
    std::int64_t shifted = 0;
    if (__builtin_add_overflow(ts, shift_, &shifted)) return INT64_MAX;
    return std::max<std::int64_t>(shifted, 0);
  }
  std::uint64_t new_uuid() { return ++uuids_; }

  template <class Fill>
  void write_packet(Fill fill) {
    {
      Message trace(buffer_);
      Message packet(trace, TraceMessage::packet);
      fill(packet);
    }
    if (buffer_.size() >= kBufferSize) flush();
  }
  void flush();

 private:
  static constexpr std::size_t kBufferSize = 256 << 10;

  File file_;
  TextBuffer buffer_;
  std::int64_t first_ts_;
  std::int64_t shift_;
  std::uint64_t uuids_ = 0;
};

// The packets of one machine. Nothing may be written or interned from inside a `fill`.
class Sequence {
 public:
  // Machine 0 is the host, and must come first.
  Sequence(TraceFile& file, std::uint32_t machine);

  TraceFile& file() const { return file_; }

  template <class Fill>
  void write_packet(Fill fill) {
    file_.write_packet([&](Message& packet) {
      packet.add_integer(TracePacket::trusted_packet_sequence_id, machine_ + 1);
      if (machine_ != 0) packet.add_integer(TracePacket::machine_id, machine_);
      fill(packet);
    });
  }

  // A packet at `time` whose payload, the field `payload`, is written by `fill`.
  template <class Fill>
  void write(std::uint32_t payload, std::uint64_t time, Fill fill) {
    write_packet([&](Message& packet) {
      packet.add_integer(TracePacket::timestamp, time);
      if (payload == TracePacket::track_event)
        packet.add_integer(TracePacket::sequence_flags, TracePacket::kNeedsState);
      Message message(packet, payload);
      fill(message);
    });
  }

  std::uint32_t intern(InternedData table, std::string_view text);

 private:
  TraceFile& file_;
  std::uint32_t machine_;
  std::array<std::map<std::string, std::uint32_t, std::less<>>, 3> interned_;
};

}  // namespace weft::perfetto
