#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

// The framing of weft's own protocol. No I/O.
//
// Each side begins with a greeting: kMagic, then the oldest and the newest version that it speaks,
// as two u16. Frames follow: a u32 size, a u8 kind, a u8 of flags and the payload. Everything is
// little-endian.
//
// A long message is cut into frames of one kind, each but the last flagged kMore. Whole messages of
// other kinds may come between them, so a probe never waits for more than one frame.
namespace weft::remote {

// A terminal that changes line ends, or a link that is not 8-bit clean, spoils it.
inline constexpr std::string_view kMagic{"weft\0\xff\r\n", 8};
inline constexpr std::uint16_t kOldestVersion = 1;
inline constexpr std::uint16_t kNewestVersion = 1;

inline constexpr std::size_t kFrameHeaderSize = 6;
inline constexpr std::size_t kLargestFrame = 32 << 10;
inline constexpr std::size_t kLargestMessage = 16 << 20;
inline constexpr std::uint8_t kMore = 1;

// The numbers are the protocol. A later release may add kinds from kFirstOptional on, and fields at
// the end of a message, without a new version.
enum class Kind : std::uint8_t {
  // In both directions.
  alive = 1,
  sync = 2,
  // To the agent.
  request = 16,
  start = 17,
  send_history = 18,
  stop = 19,
  hold_bulk = 20,
  release_bulk = 21,
  // To the recorder. From `started` on they are the calls of a PeerSink.
  identity = 32,
  failure = 33,
  finished = 34,
  started = 48,
  clock = 49,
  description = 50,
  other_namespace = 51,
  packet = 52,
  threads = 53,
  caught_up = 54,
  history_complete = 55,
  wants_save = 56,
  remark = 57,
  wants_stop = 58,
  samples = 59,
  kernel_setup = 64,
  kernel_subbuffers = 65,
  kernel_tasks = 66,
  kernel_symbols = 67,
  kernel_ending = 68,
};
inline constexpr std::uint8_t kFirstOptional = 128;

struct Message {
  Kind kind;
  Bytes payload;
};

std::string encode_greeting();
std::array<std::uint8_t, kFrameHeaderSize> encode_frame_header(Kind kind, std::size_t size,
                                                               bool more);

// Turns a stream, cut anywhere, into messages. It holds at most one message and one frame.
class FrameDecoder {
 public:
  // Consumes `input` up to the end of the next message, which is valid until the next call, and for
  // no longer than the input. Nothing if the input ends first. Throws an Error at a wrong stream.
  std::optional<Message> next(Bytes& input);

  bool has_greeting() const { return has_greeting_; }
  // While there is no greeting: the last line of what came instead, cut short.
  std::string last_line() const;

 private:
  bool read_greeting(Bytes& input);
  std::optional<Bytes> take(Bytes& input, std::size_t size);
  void begin_frame(Bytes header);

  bool has_greeting_ = false;
  std::string before_greeting_;         // a login script may print something first
  std::vector<std::uint8_t> gathered_;  // of a header or a payload that the input has cut
  bool gathered_was_taken_ = false;

  bool is_in_frame_ = false;
  std::size_t size_ = 0;
  Kind kind_{};
  bool more_ = false;

  std::optional<Kind> long_kind_;
  std::vector<std::uint8_t> long_message_;
};

}  // namespace weft::remote
