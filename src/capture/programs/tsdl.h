#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "capture/programs/catalog.h"
#include "capture/programs/packet.h"
#include "recording/manifest.h"

// The text of a recording's CTF metadata: see docs/internals/format.md.
namespace weft {

// Everything but the events.
std::string tsdl_preamble(const Uuid& trace, const Manifest& manifest, bool with_namespaces);
bool tsdl_has_namespaces(const std::string& metadata);

std::string tsdl_event(std::uint32_t id, const Description& description);

// The events of metadata that weft wrote, by id.
std::map<std::uint32_t, std::string> tsdl_events_in(const std::string& metadata);

}  // namespace weft
