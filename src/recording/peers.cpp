#include "recording/peers.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "recording/json.h"
#include "recording/manifest.h"

namespace weft {
namespace {

Json parse_peers(std::string_view text) {
  return parse_json(text, {"growth", "drift_ppm"});
}

constexpr std::size_t kLongestName = 64;

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

template <class Convert>
auto vector_of(const Json& array, Convert convert) {
  std::vector<decltype(convert(array))> items;
  for (const Json& item : array) items.push_back(convert(item));
  return items;
}

// A measured table has no scalings.
Json samples_as_json(const std::vector<ShiftSample>& samples) {
  return array_of(samples, [](const ShiftSample& sample) {
    return Json::array({sample.time, sample.offset});
  });
}

std::vector<ShiftSample> samples_from(const Json& json) {
  return vector_of(json, [](const Json& pair) {
    return ShiftSample{pair.at(0).get<PeerTicks>(), pair.at(1)};
  });
}

Json bound_as_json(const ErrorBound& bound) {
  return {{"growth", bound.growth}, {"points", array_of(bound.points, [](const ErrorPoint& point) {
                                       return Json::array({point.time, point.error_ns});
                                     })}};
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

std::string as_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json peer_as_json(const PeerRecord& peer) {
  const ClockSync& sync = peer.sync;
  return {{"name", peer.name},
          {"vcpu_threads", peer.vcpu_threads},
          {"ended_early", peer.ended_early},
          {"protocol", sync.protocol},
          {"note", sync.note},
          {"flags", sync.table.flags},
          {"shared", sync.table.is_shared},
          {"samples", array_of(sync.table.cpus, samples_as_json)},
          {"errors", array_of(sync.errors, bound_as_json)},
          {"drift_ppm", sync.drift_ppm},
          {"steps", array_of(sync.steps,
                             [](const ClockStep& step) {
                               return Json::array({step.from, step.to, step.size_ns});
                             })},
          {"probes", sync.probes},
          {"round_trip_ns", sync.round_trip_ns}};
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
  replace_file(directory + kPeersFile, as_line(array_of(peers, peer_as_json)) + "\n");
}

std::string encode_peer(const PeerRecord& peer) {
  return as_line(peer_as_json(peer));
}

PeerRecord decode_peer(std::string_view text) {
  try {
    return peer_from(parse_peers(text));
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

}  // namespace weft
