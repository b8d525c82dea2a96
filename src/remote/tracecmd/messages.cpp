#include "remote/tracecmd/messages.h"

#include "base/error.h"
#include "base/numbers.h"
#include "dat/encoder.h"

namespace weft::remote::tracecmd {
namespace {

constexpr std::size_t kProtocolNameSize = 16;

enum Parameter : std::uint32_t { kArguments = 0, kProtocols = 1, kFromWeft = 0x77656674 };

dat::Encoder encoder() {
  return {std::endian::big};
}

ByteReader reader_of(std::string_view bytes) {
  return {bytes_of(bytes), std::endian::big, "its message"};
}

void expect(const Message& message, Command command, const char* what) {
  if (message.command != command)
    fail("it sent command {} in place of {}", static_cast<std::uint32_t>(message.command), what);
}

std::string padded(std::string protocol) {
  protocol.resize(kProtocolNameSize);
  return protocol;
}

std::string read_protocol(ByteReader& in) {
  const std::string_view name = as_text(in.take(kProtocolNameSize));
  return std::string(name.substr(0, name.find('\0')));
}

std::uint32_t read_port(ByteReader& in) {
  const std::string_view text = in.c_string();
  if (const auto port = whole_number<std::uint32_t>(text)) return *port;
  fail("it named \"{}\" as a port", text.substr(0, 20));
}

}  // namespace

std::string encode(const Message& message) {
  const std::size_t size = kHeaderSize + message.fixed.size() + message.tail.size();
  if (size > kLargestMessage)
    fail("a message of {} bytes is past trace-cmd's limit of {}", size, kLargestMessage);
  return encoder()
      .put<std::uint32_t>(size)
      .put(static_cast<std::uint32_t>(message.command))
      .sized<std::uint32_t>(message.fixed)
      .raw(message.tail)
      .bytes;
}

std::optional<Message> take_message(Bytes& input) {
  if (input.size() < kHeaderSize) return std::nullopt;
  ByteReader in = reader_of(as_text(input));
  const auto size = in.read<std::uint32_t>();
  const Command command{in.read<std::uint32_t>()};
  const auto fixed_size = in.read<std::uint32_t>();
  if (size < kHeaderSize || size > kLargestMessage || fixed_size > size - kHeaderSize)
    fail("what it sent is not a message of weft's or of trace-cmd's");
  if (input.size() < size) return std::nullopt;
  Message message{command, std::string(as_text(in.take(fixed_size)))};
  message.tail = as_text(in.take(size - kHeaderSize - fixed_size));
  input = input.subspan(size);
  return message;
}

Message to_message(const Request& request) {
  dat::Encoder arguments = encoder().put<std::uint32_t>(request.arguments.size());
  for (const std::string& argument : request.arguments) arguments.c_string(argument);
  dat::Encoder tail = encoder().put<std::uint32_t>(kArguments);
  tail.sized<std::uint32_t>(arguments.bytes);
  if (!request.protocols.empty()) {
    dat::Encoder names;
    for (const std::string& name : request.protocols) names.c_string(name);
    // trace-cmd drops the last string, so that is an empty one.
    tail.put<std::uint32_t>(kProtocols).sized<std::uint32_t>(names.c_string("").bytes);
  }
  if (request.is_from_weft) tail.put<std::uint32_t>(kFromWeft).sized<std::uint32_t>("weft");
  const std::uint64_t flags_and_unused_count = 0;
  return {Command::trace_request, encoder().put(flags_and_unused_count).put(request.trace_id).bytes,
          tail.bytes};
}

Request decode_request(const Message& message) {
  if (message.command == Command::trace_proxy) fail("it asked for a proxy, and weft is none");
  expect(message, Command::trace_request, "a request to trace");
  ByteReader fixed = reader_of(message.fixed);
  fixed.take(8);  // an offer of FIFOs, which the response declines, and an unused count
  Request request{.trace_id = fixed.read<std::uint64_t>()};
  for (ByteReader tail = reader_of(message.tail); tail.remaining() != 0;) {
    const auto id = tail.read<std::uint32_t>();
    ByteReader value = reader_of(as_text(tail.take(tail.read<std::uint32_t>())));
    request.is_from_weft |= id == kFromWeft;
    if (id == kArguments) {
      for (auto left = value.read<std::uint32_t>(); left != 0; --left)
        request.arguments.emplace_back(value.c_string());
    }
    while (id == kProtocols && value.remaining() != 0) {
      if (const std::string_view name = value.c_string(); !name.empty())
        request.protocols.emplace_back(name);
    }
  }
  return request;
}

Message to_message(const Response& response) {
  dat::Encoder fixed = encoder().put<std::uint32_t>(0);
  fixed.put<std::uint32_t>(response.data_ports.size()).put(response.page_size);
  fixed.put(response.trace_id).raw(padded(response.protocol)).put(response.sync_port);
  dat::Encoder ports;
  for (const std::uint32_t port : response.data_ports) ports.c_string(std::to_string(port));
  return {Command::trace_response, fixed.bytes, ports.bytes};
}

Response decode_response(const Message& message) {
  expect(message, Command::trace_response, "an answer to the request");
  ByteReader fixed = reader_of(message.fixed);
  if ((fixed.read<std::uint32_t>() & 1) != 0) fail("it chose FIFOs, which were not offered");
  const auto cpus = fixed.read<std::uint32_t>();
  if (cpus == 0) fail("it claims to have no CPU");
  Response response{fixed.read<std::uint32_t>(), fixed.read<std::uint64_t>(), read_protocol(fixed),
                    fixed.read<std::uint32_t>()};
  ByteReader ports = reader_of(message.tail);
  while (response.data_ports.size() < cpus) response.data_ports.push_back(read_port(ports));
  return response;
}

Message to_message(const SyncMessage& sync) {
  return {Command::time_sync, encoder().raw(padded(sync.protocol)).put(sync.step).bytes,
          sync.payload};
}

SyncMessage decode_sync(const Message& message) {
  expect(message, Command::time_sync, "a message of time sync");
  ByteReader fixed = reader_of(message.fixed);
  return {read_protocol(fixed), fixed.read<std::uint32_t>(), message.tail};
}

}  // namespace weft::remote::tracecmd
