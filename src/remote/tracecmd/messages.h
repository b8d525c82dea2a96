#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

// The messages of trace-cmd's agent protocol, as pure functions of bytes. Every decoder throws an
// Error at what it cannot accept.
//
// A message is a big-endian header (whole size, command, size of the fixed part), the fixed part,
// and a tail. A fixed part may be longer than its reader knows.
namespace weft::remote::tracecmd {

inline constexpr std::size_t kHeaderSize = 12;
inline constexpr std::size_t kLargestMessage = 8192;

enum class Command : std::uint32_t {
  close = 0,
  send_data = 3,
  fin_data = 4,
  not_supported = 5,
  trace_request = 6,
  trace_response = 7,
  close_response = 8,
  time_sync = 9,
  trace_proxy = 10,
  resume = 11,
};

struct Message {
  Command command{};
  std::string fixed;
  std::string tail;

  bool operator==(const Message&) const = default;
};

// Throws if it is too long.
std::string encode(const Message& message);
// Removes the first message from `input`. Nothing if that is not yet whole.
std::optional<Message> take_message(Bytes& input);

struct Request {
  std::uint64_t trace_id = 0;
  std::vector<std::string> arguments;  // options of `trace-cmd record`
  std::vector<std::string> protocols;  // of time sync
  // A parameter that trace-cmd skips. A weft agent answers it in weft's own protocol.
  bool is_from_weft = false;

  bool operator==(const Request&) const = default;
};

struct Response {
  std::uint32_t page_size = 0;
  std::uint64_t trace_id = 0;
  std::string protocol;  // empty for no time sync
  std::uint32_t sync_port = 0;
  std::vector<std::uint32_t> data_ports;  // one for each CPU

  bool operator==(const Response&) const = default;
};

struct SyncMessage {
  std::string protocol;
  std::uint32_t step = 0;
  std::string payload;

  bool operator==(const SyncMessage&) const = default;
};

Message to_message(const Request& request);
Message to_message(const Response& response);
Message to_message(const SyncMessage& sync);
Request decode_request(const Message& message);
Response decode_response(const Message& message);
SyncMessage decode_sync(const Message& message);

}  // namespace weft::remote::tracecmd
