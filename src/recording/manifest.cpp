#include "recording/manifest.h"

#include "base/error.h"
#include "base/file.h"
#include "base/json_writer.h"
#include "recording/contents.h"
#include "recording/ending.h"
#include "recording/json.h"

namespace weft {
namespace {

RecordingClock read_clock(const Json& json) {
  RecordingClock clock{.name = json.at("name"),
                       .note = json.value("note", ""),
                       .scale = {json.at("mult"), json.at("shift")},
                       .anchor = Ticks{json.at("anchor").get<std::uint64_t>()},
                       .anchor_wall_ns = json.at("anchor_wall_ns"),
                       .anchor_mono_ns = json.value("anchor_mono_ns", std::int64_t{0}),
                       .slept_ns = json.value("slept_ns", std::int64_t{0})};
  for (const Json& pair : json.value("wall_steps", Json::array())) {
    const WallReading reading{pair.at(0).get<Ticks>(), pair.at(1)};
    if (!clock.wall_readings.empty() && reading.at < clock.wall_readings.back().at)
      fail("the steps of the wall clock are out of order");
    clock.wall_readings.push_back(reading);
  }
  if (clock.scale.mult == 0 || clock.scale.mult >> 32 != 0 || clock.scale.shift > 32) {
    fail("the clock's scale is out of range");
  }
  return clock;
}

Manifest read_fields(const Json& json) {
  Manifest manifest{.finished = json.at("finished"),
                    .command = json.at("command"),
                    .host = json.at("host"),
                    .boot_id = json.at("boot_id"),
                    .cpu_count = json.at("cpu_count"),
                    .clock = read_clock(json.at("clock")),
                    .has_programs = json.value("has_programs", true),
                    .has_kernel = json.value("has_kernel", false),
                    .when_full = json.at("when_full"),
                    .max_size = json.value("max_size", std::uint64_t{0}),
                    .segment = json.value("segment", ""),
                    .events = json.at("events"),
                    .lost = json.at("lost"),
                    .save_number = json.value("save_number", 0U),
                    .trigger = json.value("trigger", ""),
                    .merged_triggers = json.value("merged_triggers", std::uint64_t{0})};
  manifest.has_inner_ids = json.value("has_inner_ids", false);
  if (json.contains("whole_from")) manifest.whole_from = json["whole_from"].get<Ticks>();
  return manifest;
}

}  // namespace

bool is_recording(const std::string& directory) {
  return path_exists(directory + kManifestFile);
}

Manifest read_manifest(const std::string& directory) {
  const std::string path = directory + kManifestFile;
  const MappedFile file(path);
  std::uint64_t version = 0;
  try {
    const Json json = parse_json(as_text(file.bytes()));
    if (json.at("version").is_number_unsigned()) version = json["version"];
    if (version == 0) fail("its version is not a positive integer");
    if (version <= kRecordingVersion) return read_fields(json);
  } catch (const std::exception& error) {
    throw DamagedManifest(fmt::format("{} is damaged: {}", path, error.what()));
  }
  fail("{} has format version {}, and this weft reads up to {}\nOpen it with a newer weft.", path,
       version, kRecordingVersion);
}

std::optional<std::vector<std::string>> read_listed_parts(const std::string& directory) {
  try {
    return parse_json(read_file(directory + kManifestFile))
        .at("parts")
        .get<std::vector<std::string>>();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Ending read_ending(const std::string& directory) {
  try {
    const Json json = parse_json(try_read_file(directory + kManifestFile).value_or("{}"));
    Ending ending{.trigger_ns = json.value("trigger_ns", std::int64_t{0})};
    if (json.contains("ended")) ending.at = json["ended"].get<Ticks>();
    return ending;
  } catch (const std::exception&) {
    return {};
  }
}

void write_manifest(const std::string& directory, const Manifest& manifest) {
  write_manifest(directory, manifest, {});
}

void write_manifest(const std::string& directory, const Manifest& manifest, const Ending& ending) {
  const RecordingClock& clock = manifest.clock;
  JsonWriter out(JsonWriter::Layout::indented);
  out.open('{').member("version", kRecordingVersion).member("finished", manifest.finished);
  out.key("command").array(manifest.command).member("host", manifest.host);
  out.member("boot_id", manifest.boot_id).member("cpu_count", manifest.cpu_count);
  out.key("clock")
      .open('{')
      .member("name", clock.name)
      .member("frequency", clock.scale.frequency());
  out.member("mult", clock.scale.mult).member("shift", clock.scale.shift);
  out.member("anchor", clock.anchor).member("anchor_wall_ns", clock.anchor_wall_ns);
  out.member("anchor_mono_ns", clock.anchor_mono_ns);
  if (!clock.note.empty()) out.member("note", clock.note);
  if (clock.slept_ns != 0) out.member("slept_ns", clock.slept_ns);
  if (!clock.wall_readings.empty()) {
    out.key("wall_steps").array(clock.wall_readings, [&](const WallReading& reading) {
      out.open('[').value(reading.at).value(reading.wall_ns).close(']');
    });
  }
  out.close('}').member("has_programs", manifest.has_programs);
  out.member("has_kernel", manifest.has_kernel).member("when_full", manifest.when_full);
  out.member("events", manifest.events).key("lost").open('{');
  for (const auto& [reason, count] : manifest.lost) out.member(reason, count);
  out.close('}').member("whole_from", manifest.whole_from);
  out.member("ended", ending.at);
  if (ending.trigger_ns != 0) out.member("trigger_ns", ending.trigger_ns);
  if (manifest.has_inner_ids) out.member("has_inner_ids", true);
  if (manifest.max_size != 0) out.member("max_size", manifest.max_size);
  if (!manifest.segment.empty()) out.member("segment", manifest.segment);
  if (manifest.finished) out.key("parts").array(list_parts(directory));
  if (manifest.save_number != 0) {
    out.member("save_number", manifest.save_number).member("trigger", manifest.trigger);
    out.member("merged_triggers", manifest.merged_triggers);
  }
  replace_file(directory + kManifestFile, out.close('}').line());
}

}  // namespace weft
