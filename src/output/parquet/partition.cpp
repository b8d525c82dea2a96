#include "output/parquet/partition.h"

#include <fmt/core.h>
#include <strings.h>

#include <cctype>

#include "base/escape.h"
#include "base/text.h"
#include "output/times.h"
#include "timeline/derived_spans.h"
#include "timeline/placement.h"

namespace weft::parquet {
namespace {

// pyarrow refuses a data set in which a key has only this value, so weft no longer writes it.
constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";
// DuckDB reads this as null too. To other engines it is text.
constexpr std::string_view kUnknownPartition = "NULL";

// FNV-1a. What is hashed must never change: data sets hold the results.
class Fingerprint {
 public:
  void add(std::uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) add_byte(number >> shift);
  }
  void add(std::string_view text) {
    add(text.size());
    for (const char byte : text) add_byte(byte);
  }
  std::string text() const { return fmt::format("{:016x}", hash_); }

 private:
  void add_byte(std::uint8_t byte) { hash_ = (hash_ ^ byte) * 0x100000001b3; }

  std::uint64_t hash_ = 0xcbf29ce484222325;
};

std::string date_of(std::int64_t wall) {
  return CalendarClock(CalendarClock::Style::rfc3339).text(wall).substr(0, 10);
}

// Only what is known when it starts, so that `recover` does not make it another.
Identity identify_recording(const Manifest& manifest) {
  Fingerprint fingerprint;
  fingerprint.add(manifest.host);
  fingerprint.add(manifest.boot_id);
  fingerprint.add(static_cast<std::uint64_t>(manifest.clock.anchor));
  fingerprint.add(manifest.clock.anchor_wall_ns);
  fingerprint.add(manifest.save_number);
  return {fingerprint.text(), date_of(manifest.clock.anchor_wall_ns)};
}

// Returns the time of the first.
std::optional<std::int64_t> add_first_events(Source& source, Fingerprint& fingerprint) {
  // More than one, since firmware may start every run alike. Not all, so that a cut stays quick.
  std::size_t wanted = 4096;
  std::optional<std::int64_t> first;
  for (Batch batch; wanted != 0 && source.read(batch, wanted);) {
    for (std::size_t i = 0; i < batch.events.size() && wanted != 0; ++i, --wanted) {
      const Event& event = batch.events[i];
      if (!first) first = event.ts;
      fingerprint.add(event.ts);
      fingerprint.add(event.type->name);
      fingerprint.add(as_text({event.data, event.size}));
    }
  }
  return first;
}

// Other tools' traces have no name that lasts, so each stream's size and start stand for one.
void add_trace(const Trace& trace, Fingerprint& fingerprint, std::optional<std::int64_t>& start) {
  fingerprint.add(trace.host);
  fingerprint.add(trace.clock.boot_id);
  fingerprint.add(trace.clock.trace_id);
  for (std::unique_ptr<Source>& source : trace.open_sources({})) {
    fingerprint.add(source->bytes_total());
    const std::optional<std::int64_t> first = add_first_events(*source, fingerprint);
    source.reset();
    if (!first || !trace.clock.to_wall) continue;
    start = std::min(start.value_or(INT64_MAX), wrapping_sum(*first, *trace.clock.to_wall));
  }
}

}  // namespace

Identity identify(const Timeline& timeline, std::size_t input) {
  const std::optional<Manifest>& manifest = timeline.inputs[input].manifest;
  if (manifest && manifest->clock.anchor_wall_ns != 0) return identify_recording(*manifest);
  Fingerprint fingerprint;
  std::optional<std::int64_t> start;
  for (const Part& part : timeline.parts) {
    if (part.input == input && !is_derived(*part.trace)) add_trace(*part.trace, fingerprint, start);
  }
  return {fingerprint.text(), start ? date_of(*start) : ""};
}

std::string partition_name(std::string_view key, std::string_view value) {
  constexpr std::size_t kLongest = 200;
  if (value.empty()) return fmt::format("{}={}", key, kUnknownPartition);
  Fingerprint whole;
  whole.add(value);
  std::string scratch;
  const std::string valid(valid_utf8(value, scratch));
  // Engines would read these back as null, unless a letter is escaped.
  bool escapes_next = valid == kNullPartition || ::strcasecmp(valid.c_str(), "null") == 0;
  std::string name = fmt::format("{}=", key);
  std::string_view rest = valid;
  while (!rest.empty() && name.size() < kLongest) {
    const std::string_view character = rest.substr(0, utf8_length(rest));
    rest.remove_prefix(character.size());
    for (const unsigned char byte : character) {
      const bool is_plain =
          byte < 0x80 && (std::isalnum(byte) != 0 || byte == '_' || byte == '-' || byte == '.');
      const bool escapes = std::exchange(escapes_next, false) || !is_plain;
      name += escapes ? fmt::format("%{:02X}", byte) : std::string(1, static_cast<char>(byte));
    }
  }
  return rest.empty() && valid == value ? name : name + "-" + whole.text();
}

std::string file_of(const Identity& identity, std::string_view host) {
  return fmt::format("{}/{}/{}.parquet", partition_name("host", host),
                     partition_name("date", identity.date), identity.recording);
}

std::string former_file_of(const Identity& identity, std::string_view host) {
  const auto name = [](std::string_view key, std::string_view value) {
    return value.empty() ? fmt::format("{}={}", key, kNullPartition) : partition_name(key, value);
  };
  return fmt::format("{}/{}/{}.parquet", name("host", host), name("date", identity.date),
                     identity.recording);
}

}  // namespace weft::parquet
