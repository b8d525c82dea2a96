#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft::remote {

// Asks virsh, of libvirt 8.5 or later. Nothing if there is none or it does not answer, or if no
// running guest of that name has a vsock.
std::optional<std::uint32_t> cid_from_libvirt(const std::string& name);

}  // namespace weft::remote
