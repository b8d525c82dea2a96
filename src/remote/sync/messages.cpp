#include "remote/sync/messages.h"

#include "base/bytes.h"
#include "base/error.h"

namespace weft::sync {
namespace {

constexpr std::endian kOrder = std::endian::little;

template <class Integer>
void put(std::string& message, Integer value) {
  message.resize(message.size() + sizeof value);
  store(message.data() + message.size() - sizeof value, value, kOrder);
}

ByteReader fields_of(std::string_view message) {
  ByteReader in(bytes_of(message), kOrder, "a sync message");
  in.take(sizeof(Kind));
  return in;
}

}  // namespace

std::string encode(Kind kind, const Description& description) {
  std::string message(1, static_cast<char>(kind));
  put(message, static_cast<std::uint64_t>(description.hertz));
  put(message, description.cpus);
  put<std::uint8_t>(message, description.is_per_cpu ? 1 : 0);
  message += description.clock + '\0';
  put<std::uint8_t>(message, description.protocols.size());
  for (const std::string& name : description.protocols) message += name + '\0';
  return message;
}

void encode(const ProbeMessage& probe, std::string& message) {
  char bytes[41] = {static_cast<char>(Kind::kProbe)};
  store(bytes + 1, probe.number, kOrder);
  store(bytes + 9, probe.cpu, kOrder);
  store(bytes + 13, probe.time, kOrder);
  store(bytes + 21, probe.queued_ns, kOrder);
  store(bytes + 29, probe.knock, kOrder);
  store(bytes + 33, probe.knock_ticks, kOrder);
  message.assign(bytes, sizeof bytes);
}

std::string encode(const ProbeMessage& probe) {
  std::string message;
  encode(probe, message);
  return message;
}

Description decode_description(std::string_view message) {
  ByteReader in = fields_of(message);
  Description description;
  description.hertz = static_cast<double>(in.read<std::uint64_t>());
  description.cpus = in.read<std::uint32_t>();
  description.is_per_cpu = in.read<std::uint8_t>() != 0;
  description.clock = in.c_string();
  description.protocols.resize(in.read<std::uint8_t>());
  for (std::string& name : description.protocols) name = in.c_string();
  if (description.hertz < 1e6 || description.hertz > 1e11) {
    fail("it claims a clock of {} Hz", description.hertz);
  }
  if (description.cpus == 0 || description.cpus > Description::kMaxCpus) {
    fail("it claims {} CPUs", description.cpus);
  }
  return description;
}

ProbeMessage decode_probe(std::string_view message) {
  ByteReader in = fields_of(message);
  return {in.read<std::uint64_t>(), in.read<std::uint32_t>(), in.read<std::uint64_t>(),
          in.read<std::uint64_t>(), in.read<std::uint32_t>(), in.read<std::uint64_t>()};
}

}  // namespace weft::sync
