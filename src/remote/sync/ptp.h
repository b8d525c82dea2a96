#pragma once

#include <memory>

#include "remote/sync/protocol.h"

// The `ptp` protocol: an estimate from the probes alone. It is not IEEE 1588.
namespace weft::sync {

std::unique_ptr<Protocol> start_ptp(const Pairing& pairing);

}  // namespace weft::sync
