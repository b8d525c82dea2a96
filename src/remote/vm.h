#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The KVM guests that run on this machine, as /proc and debugfs show them. Only root sees all.
namespace weft::remote {

struct Vm {
  pid_t pid = 0;                     // of QEMU, or its like
  std::string name;                  // empty if its command line gives none
  std::optional<std::uint32_t> cid;  // likewise
  bool has_vsock = false;
  std::string kvm_directory;  // in debugfs, with a vcpuN for each vCPU; empty if not found
};

// Tests give other places.
struct VmPlaces {
  std::string proc = "/proc";
  std::string kvm;  // empty: in debugfs, which is mounted if need be
};

// The process that serves a CID, given that some guest has it.
std::optional<Vm> vm_with_cid(std::uint32_t cid, const VmPlaces& places = {});
// By QEMU's -name, which is also libvirt's. Throws if several have it.
std::optional<Vm> vm_named(const std::string& name, const VmPlaces& places = {});

// The host thread of each of the guest's CPUs. Empty unless all are found.
std::vector<std::int32_t> vcpu_threads(const Vm& vm, const VmPlaces& places = {});

}  // namespace weft::remote
