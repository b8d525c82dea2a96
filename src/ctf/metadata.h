#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "ctf/field_class.h"

// One model for both versions of CTF. Parsers fill it, link() completes it, and from then on it
// does not change. Field classes point at each other, so it can be moved but not copied.
namespace weft::ctf {

using Uuid = std::array<std::uint8_t, 16>;
using Root = std::unique_ptr<FieldClass>;  // null if the scope is absent

inline constexpr std::uint32_t kPacketMagic = 0xC1FC1FC1;

std::optional<Uuid> parse_uuid(std::string_view text);
std::string format_uuid(const Uuid& uuid);

struct ClockClass {
  std::string id;  // what the metadata refers to it by
  std::string name;
  std::string uid;
  std::string description;
  std::uint64_t frequency = 1'000'000'000;
  std::int64_t offset_seconds = 0;
  __int128 offset_cycles = 0;
  bool from_unix_epoch = false;
};

struct EventClass {
  std::uint64_t id = 0;
  std::optional<std::uint64_t> stream_class;
  std::string name;
  std::string uri;
  std::string weft_kind;  // from a `uri` that weft wrote
  std::optional<std::int64_t> log_level;
  Root context;
  Root payload;
  std::string error;  // why its events cannot be read; empty if they can

  // Set by linking.
  std::size_t slots_end = 0;
  bool refers_to_header = false;
};

struct StreamClass {
  std::uint64_t id = 0;
  std::string clock;  // a ClockClass::id; empty if the stream has no times
  Root packet_context;
  Root event_header;
  Root common_context;

  // Set by linking.
  std::vector<const EventClass*> events;
  bool refers_to_header = false;  // the common context does
};

struct EnvEntry {
  std::string key;
  std::string value;
  bool is_integer = false;
};

struct Metadata {
  int version = 1;  // 1 for CTF 1.8
  bool packetized = false;
  std::optional<Uuid> uuid;
  std::vector<EnvEntry> env;
  Root packet_header;
  std::vector<ClockClass> clocks;
  std::vector<StreamClass> streams;
  std::vector<EventClass> events;

  std::vector<std::string> warnings;
  std::vector<std::string> damage;  // parts that are cut off or lost

  // Throws if there are more of something than its limit.
  void check_counts() const;

  const EnvEntry* find_env(std::string_view key) const;
  std::string_view env_text(std::string_view key) const;
  std::optional<std::int64_t> env_integer(std::string_view key) const;
  const ClockClass* find_clock(std::string_view id) const;

  bool from_lttng() const { return env_text("tracer_name").starts_with("lttng"); }
  bool from_recorder() const { return env_text("tracer_name") == "weft" && !from_exporter(); }
  bool from_exporter() const { return find_env("weft_export") != nullptr; }
};

// Parses and links the content of a `metadata` file. Throws an Error that gives the place, but not
// the file's name, if nothing can be read with it.
Metadata read_metadata(Bytes content);

// The steps of read_metadata.
Metadata parse_tsdl(std::string_view text);
Metadata parse_json_sequence(std::string_view text);
void apply_conventions(Metadata& metadata);
void apply_weft_uri(EventClass& event);
void link(Metadata& metadata);

}  // namespace weft::ctf
