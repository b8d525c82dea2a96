#include "recording/peers.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/json_writer.h"
#include "recording/json.h"
#include "recording/manifest.h"

namespace weft {
namespace {

Json parse_peers(std::string_view text) {
  return parse_json(text, {"growth", "drift_ppm"});
}

constexpr std::size_t kLongestName = 64;

template <class Convert>
auto vector_of(const Json& array, Convert convert) {
  std::vector<decltype(convert(array))> items;
  for (const Json& item : array) items.push_back(convert(item));
  return items;
}

std::vector<ShiftSample> samples_from(const Json& json) {
  return vector_of(json, [](const Json& pair) {
    return ShiftSample{pair.at(0).get<PeerTicks>(), pair.at(1)};
  });
}

ErrorBound bound_from(const Json& json) {
  ErrorBound bound{.growth = json.at("growth")};
  bound.points = vector_of(json.at("points"), [](const Json& pair) {
    return ErrorPoint{pair.at(0).get<PeerTicks>(), pair.at(1)};
  });
  if (bound.growth < 0 || !std::ranges::is_sorted(bound.points, {}, &ErrorPoint::time))
    fail("an error bound is out of order");
  return bound;
}

void write_peer(JsonWriter& out, const PeerRecord& peer) {
  const auto row = [&](auto... numbers) {
    out.open('[');
    (out.value(numbers), ...);
    out.close(']');
  };
  const ClockSync& sync = peer.sync;
  out.open('{').member("name", peer.name).key("vcpu_threads").array(peer.vcpu_threads);
  out.member("ended_early", peer.ended_early)
      .member("protocol", sync.protocol)
      .member("note", sync.note);
  out.member("flags", sync.table.flags).member("shared", sync.table.is_shared);
  // A measured table has no scalings.
  out.key("samples").array(sync.table.cpus, [&](const std::vector<ShiftSample>& samples) {
    out.array(samples, [&](const ShiftSample& sample) { row(sample.time, sample.offset); });
  });
  out.key("errors").array(sync.errors, [&](const ErrorBound& bound) {
    out.open('{').member("growth", bound.growth).key("points");
    out.array(bound.points, [&](const ErrorPoint& point) { row(point.time, point.error_ns); });
    out.close('}');
  });
  out.member("drift_ppm", sync.drift_ppm).key("steps");
  out.array(sync.steps, [&](const ClockStep& step) { row(step.from, step.to, step.size_ns); });
  out.member("probes", sync.probes).member("round_trip_ns", sync.round_trip_ns).close('}');
}

PeerRecord peer_from(const Json& json) {
  PeerRecord peer{.name = json.at("name"),
                  .vcpu_threads = json.at("vcpu_threads"),
                  .ended_early = json.at("ended_early")};
  if (peer.name != peer_name_from(peer.name)) fail("\"{}\" cannot be a peer's name", peer.name);
  ClockSync& sync = peer.sync;
  sync.protocol = json.at("protocol");
  sync.note = json.at("note");
  sync.table.flags = json.at("flags");
  sync.table.is_shared = json.at("shared");
  sync.table.cpus = vector_of(json.at("samples"), samples_from);
  sync.table.normalize();
  sync.errors = vector_of(json.at("errors"), bound_from);
  sync.drift_ppm = json.at("drift_ppm");
  sync.steps = vector_of(json.at("steps"), [](const Json& step) {
    return ClockStep{step.at(0).get<PeerTicks>(), step.at(1).get<PeerTicks>(), step.at(2)};
  });
  sync.probes = json.at("probes");
  sync.round_trip_ns = json.at("round_trip_ns");
  const auto& lists = sync.table.cpus;
  if (sync.is_synchronised() &&
      (lists.empty() || std::ranges::any_of(lists, &std::vector<ShiftSample>::empty))) {
    fail("{} lacks clock samples", peer.name);
  }
  return peer;
}

}  // namespace

std::string peer_name_from(std::string_view text) {
  std::string name(text.substr(0, kLongestName));
  for (char& c : name) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (!is_letter && (c < '0' || c > '9') && c != '.' && c != '-') c = '_';
  }
  if (name.empty()) return "peer";
  if (name[0] == '.') name[0] = '_';
  return name;
}

std::string peer_directory(const std::string& recording, const std::string& name) {
  return fmt::format("{}{}/{}", recording, kPeersDirectory, name);
}

std::vector<PeerRecord> read_peers(const std::string& directory) {
  const std::string path = directory + kPeersFile;
  if (!path_exists(path)) return {};
  try {
    return vector_of(parse_peers(as_text(MappedFile(path).bytes())), peer_from);
  } catch (const std::exception& error) {
    fail("{} is damaged: {}", path, error.what());
  }
}

void write_peers(const std::string& directory, std::span<const PeerRecord> peers) {
  JsonWriter out;
  out.array(peers, [&](const PeerRecord& peer) { write_peer(out, peer); });
  replace_file(directory + kPeersFile, out.line());
}

std::string encode_peer(const PeerRecord& peer) {
  JsonWriter out;
  write_peer(out, peer);
  return out.text();
}

PeerRecord decode_peer(std::string_view text) {
  try {
    return peer_from(parse_peers(text));
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

}  // namespace weft
