#include "ctf/metadata.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/numbers.h"
#include "ctf/limits.h"

namespace weft::ctf {
namespace {

constexpr std::uint32_t kMetadataMagic = 0x75D11D57;
constexpr std::size_t kHeaderBytes = 37;
constexpr std::size_t kLongHeaderBytes = 44;
constexpr char kRecordSeparator = 0x1e;

std::optional<std::endian> packet_order(Bytes bytes) {
  if (bytes.size() < 4) return std::nullopt;
  for (const std::endian order : {std::endian::little, std::endian::big}) {
    if (load<std::uint32_t>(bytes.data(), order) == kMetadataMagic) return order;
  }
  return std::nullopt;
}

std::size_t header_size(Bytes packet, std::endian order) {
  const bool is_long = packet.size() >= kLongHeaderBytes && packet[35] == 2 &&
                       load<std::uint32_t>(&packet[40], order) == 8 * kLongHeaderBytes;
  return is_long ? kLongHeaderBytes : kHeaderBytes;
}

// Appends one packet's text, and returns the packet's size.
std::size_t unwrap_packet(Bytes packet, std::string& text) {
  const std::optional<std::endian> order = packet_order(packet);
  if (!order) fail("has no magic number");
  if (packet.size() < kHeaderBytes) fail("is cut short");
  const auto content_bits = load<std::uint32_t>(&packet[24], *order);
  const auto total_bits = load<std::uint32_t>(&packet[28], *order);
  const std::size_t header = header_size(packet, *order);
  if (content_bits % 8 != 0 || total_bits % 8 != 0 || content_bits > total_bits ||
      content_bits / 8 < header) {
    fail("claims {} bits of content in {}", content_bits, total_bits);
  }
  if (packet[32] != 0 || packet[33] != 0) fail("is compressed or encrypted");
  const std::size_t content = std::min<std::size_t>(content_bits / 8, packet.size());
  text += as_text(packet.first(content).subspan(header));
  if (content < content_bits / 8) fail("is cut short");
  return total_bits / 8;
}

std::string unwrap(Bytes content, std::vector<std::string>& damage) {
  std::string text;
  for (std::size_t offset = 0; offset < content.size();) {
    try {
      offset += unwrap_packet(content.subspan(offset), text);
    } catch (const Error& error) {
      // Some writers leave a stray byte, such as a line feed, after the last packet.
      if (offset > 0 && content.size() - offset < 4) break;
      damage.push_back(fmt::format("the packet at byte {} {}", offset, error.what()));
      break;
    }
  }
  return text;
}

Metadata parse_text(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) fail("it is empty");
  return text[first] == kRecordSeparator ? parse_json_sequence(text) : parse_tsdl(text);
}

Metadata parse_packets(Bytes content) {
  std::vector<std::string> damage;
  const std::string text = unwrap(content, damage);
  try {
    Metadata metadata = parse_text(text);
    metadata.packetized = true;
    metadata.damage.insert(metadata.damage.begin(), damage.begin(), damage.end());
    return metadata;
  } catch (const Error& error) {
    if (damage.empty()) throw;
    fail("{}, and what precedes it is not enough ({})", damage.front(), error.what());
  }
}

}  // namespace

std::optional<Uuid> parse_uuid(std::string_view text) {
  if (text.size() != 36) return std::nullopt;
  Uuid uuid{};
  const char* at = text.data();
  for (std::size_t i = 0; i < uuid.size(); ++i, at += 2) {
    if ((i == 4 || i == 6 || i == 8 || i == 10) && *at++ != '-') return std::nullopt;
    if (std::from_chars(at, at + 2, uuid[i], 16).ptr != at + 2) return std::nullopt;
  }
  return uuid;
}

std::string format_uuid(const Uuid& uuid) {
  std::string text;
  for (const std::uint8_t byte : uuid) text += fmt::format("{:02x}", byte);
  for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, 1, '-');
  return text;
}

void Metadata::check_counts() const {
  const auto check = [](std::size_t count, std::size_t limit, std::string_view what) {
    if (count > limit) fail("it has more {} than the limit of {}", what, limit);
  };
  check(streams.size(), kMostStreamClasses, "stream classes");
  check(clocks.size(), kMostStreamClasses, "clocks");
  check(events.size(), kMostEventClasses, "event classes");
  check(env.size(), kMostEnvEntries, "environment entries");
  if (damage.size() > kMostBadStatements) fail("{}", damage.front());
}

const EnvEntry* Metadata::find_env(std::string_view key) const {
  for (const EnvEntry& entry : env) {
    if (entry.key == key) return &entry;
  }
  return nullptr;
}

std::string_view Metadata::env_text(std::string_view key) const {
  const EnvEntry* entry = find_env(key);
  return entry != nullptr ? std::string_view(entry->value) : std::string_view();
}

std::optional<std::int64_t> Metadata::env_integer(std::string_view key) const {
  return whole_number<std::int64_t>(env_text(key));
}

const ClockClass* Metadata::find_clock(std::string_view id) const {
  for (const ClockClass& clock : clocks) {
    if (clock.id == id) return &clock;
  }
  return nullptr;
}

Metadata read_metadata(Bytes content) {
  if (content.size() > kMostMetadataBytes) {
    fail("it is larger than the limit of {} MiB", kMostMetadataBytes >> 20);
  }
  Metadata metadata = packet_order(content) ? parse_packets(content) : parse_text(as_text(content));
  if (metadata.streams.empty()) metadata.streams.emplace_back();
  apply_conventions(metadata);
  link(metadata);
  return metadata;
}

}  // namespace weft::ctf
