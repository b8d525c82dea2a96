#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clock/guest_tsc.h"
#include "remote/sync/protocol.h"

// The `kvm` protocol: the host reads from KVM's debugfs how each vCPU's TSC follows its own.
namespace weft::sync {

// In the order of the vCPUs' ids, which is that of the guest's CPUs. Throws an Error.
std::vector<GuestTsc> read_guest_tscs(const std::string& kvm_directory);

// Its rounds need no probes.
std::unique_ptr<Protocol> start_kvm(const Pairing& pairing);

}  // namespace weft::sync
