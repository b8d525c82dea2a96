#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft::remote {

// Asks virsh. Nothing if it is not installed or does not answer, or if no running guest of that
// name has a vsock.
std::optional<std::uint32_t> cid_from_libvirt(const std::string& name);

}  // namespace weft::remote
