#include "remote/sync/messages.h"

#include "base/bytes.h"
#include "base/error.h"
#include "dat/encoder.h"

namespace weft::sync {
namespace {

constexpr std::endian kOrder = std::endian::little;

ByteReader fields_of(std::string_view message) {
  ByteReader in(bytes_of(message), kOrder, "a sync message");
  in.take(sizeof(Kind));
  return in;
}

}  // namespace

std::string encode(Kind kind, const Description& description) {
  dat::Encoder out{kOrder};
  out.put(static_cast<std::uint8_t>(kind)).put(static_cast<std::uint64_t>(description.hertz));
  out.put(description.cpus).put<std::uint8_t>(description.is_per_cpu).c_string(description.clock);
  out.put<std::uint8_t>(description.protocols.size());
  for (const std::string& name : description.protocols) out.c_string(name);
  return out.bytes;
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
