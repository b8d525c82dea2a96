#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <protozero/basic_pbf_writer.hpp>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/text_buffer.h"
#include "output/perfetto/schema.h"

template <>
struct protozero::buffer_customization<weft::TextBuffer> {
  using Buffer = weft::TextBuffer;

  static std::size_t size(const Buffer* buffer) noexcept { return buffer->size(); }
  static void append(Buffer* buffer, const char* data, std::size_t count) {
    buffer->append(std::string_view(data, count));
  }
  static void append_zeros(Buffer* buffer, std::size_t count) { buffer->append(count, '\0'); }
  static void resize(Buffer* buffer, std::size_t size) { buffer->truncate(size); }
  static void reserve_additional(Buffer* buffer, std::size_t size) { buffer->reserve(size); }
  static void erase_range(Buffer* buffer, std::size_t from, std::size_t to) {
    std::memmove(at_pos(buffer, from), at_pos(buffer, to), buffer->size() - to);
    buffer->truncate(buffer->size() - (to - from));
  }
  static char* at_pos(Buffer* buffer, std::size_t position) {
    return buffer->reserve(0) - buffer->size() + position;
  }
  static void push_back(Buffer* buffer, char byte) { buffer->append(byte); }
};

namespace weft::perfetto {

// A nested one that stays empty is left out. add_bool() works only on strings in protozero 1.7.
using Message = protozero::basic_pbf_writer<TextBuffer>;

// Bad UTF-8 becomes U+FFFD.
void add_text(Message& message, std::uint32_t field, std::string_view text);

// The file, and what is unique within it.
class TraceFile {
 public:
  // `shift` is added to every time, since Perfetto has no negative ones.
  TraceFile(const std::string& path, std::int64_t shift);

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
      packet.add_uint32(TracePacket::trusted_packet_sequence_id, machine_ + 1);
      if (machine_ != 0) packet.add_uint32(TracePacket::machine_id, machine_);
      fill(packet);
    });
  }

  // A packet at `time` whose payload, the field `payload`, is written by `fill`.
  template <class Fill>
  void write(std::uint32_t payload, std::uint64_t time, Fill fill) {
    write_packet([&](Message& packet) {
      packet.add_uint64(TracePacket::timestamp, time);
      if (payload == TracePacket::track_event)
        packet.add_uint32(TracePacket::sequence_flags, TracePacket::kNeedsState);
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
