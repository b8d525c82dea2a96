#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What two wefts say to each other to synchronise. The recorder asks, and the agent answers with a
// message of the same kind. A message is its kind's byte and little-endian fields; a reader ignores
// what follows the fields that it knows, and the agent ignores a kind that it does not know.
namespace weft::sync {

enum class Kind : char { kGreeting = 'G', kProbe = 'P', kFarewell = 'F' };

// Of kGreeting and kFarewell: a side's clock, and the protocols that it offers or accepts.
struct Description {
  static constexpr std::uint32_t kMaxCpus = 8192;

  std::string clock;
  double hertz = 1e9;
  std::uint32_t cpus = 1;
  bool is_per_cpu = false;
  std::vector<std::string> protocols;
};

// Question and answer have the same size, so that they take the same time.
struct ProbeMessage {
  static constexpr std::uint32_t kAnyCpu = UINT32_MAX;

  std::uint64_t number = 0;
  std::uint32_t cpu = kAnyCpu;  // where to read the clock, or where it was read
  std::uint64_t time = 0;
  std::uint64_t queued_ns = 0;  // the question had been there this long by `time`
  std::uint32_t knock = 0;      // unless 0, the token to knock with just before reading `time`
  std::uint64_t knock_ticks = UINT64_MAX;  // the most that passed from the knock until `time`
};

inline bool is_kind(std::string_view message, Kind kind) {
  return message.starts_with(static_cast<char>(kind));
}

std::string encode(Kind kind, const Description& description);
std::string encode(const ProbeMessage& probe);
// Reuses the room of `message`, which is quicker.
void encode(const ProbeMessage& probe, std::string& message);

// These throw an Error at nonsense.
Description decode_description(std::string_view message);
ProbeMessage decode_probe(std::string_view message);

}  // namespace weft::sync
