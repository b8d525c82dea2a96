#include "remote/sync/kvm.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

namespace weft::sync {
namespace {

// For the TSCs of the host's own CPUs, which need not agree to the tick.
constexpr double kToleranceSeconds = 1e-6;

template <class Integer>
Integer read_number(const std::string& path) {
  const std::optional<Integer> value = whole_number<Integer>(trim(read_file(path)));
  if (!value) fail("{} does not hold a number", path);
  return *value;
}

GuestTsc read_guest_tsc(const std::string& vcpu) {
  GuestTsc tsc{.offset = read_number<std::int64_t>(vcpu + "/tsc-offset")};
  // A processor that cannot scale has neither file.
  if (!path_exists(vcpu + "/tsc-scaling-ratio")) return tsc;
  tsc.ratio = read_number<std::uint64_t>(vcpu + "/tsc-scaling-ratio");
  tsc.fraction_bits = read_number<std::uint32_t>(vcpu + "/tsc-scaling-ratio-frac-bits");
  if (tsc.ratio == 0 || tsc.fraction_bits >= 64) fail("{} has an impossible TSC scaling", vcpu);
  return tsc.is_scaled() ? tsc : GuestTsc{.offset = tsc.offset};
}

class Kvm final : public Protocol {
 public:
  explicit Kvm(Pairing pairing)
      : pairing_(std::move(pairing)), log_(pairing_.rates.recorder_hertz) {}

  void add_round(std::span<const Probe> probes) override {
    const Ticks before = pairing_.now();
    const std::vector<GuestTsc> vcpus = read_guest_tscs(pairing_.kvm_directory);
    // After a change, there is no telling which setting a probe met.
    if (log_.add(before, vcpus, pairing_.now())) return;
    for (const Probe& probe : probes) check(probe, vcpus);
  }

  ClockSync result() const override {
    ClockSync sync = log_.result();
    if (!sync.table.cpus.empty()) sync.protocol = "kvm";
    return sync;
  }

  bool lives_on_probes() const override { return false; }

 private:
  // Fails for the wrong VM, and for an agent in a guest of the guest.
  void check(const Probe& probe, const std::vector<GuestTsc>& vcpus) const {
    if (probe.cpu >= vcpus.size()) {
      fail("{} has no vCPU for the guest's CPU {}", pairing_.kvm_directory, probe.cpu);
    }
    const auto tolerance =
        static_cast<std::uint64_t>(kToleranceSeconds * pairing_.rates.recorder_hertz);
    const auto host = static_cast<std::uint64_t>(vcpus[probe.cpu].to_host(probe.peer));
    if (host + tolerance < static_cast<std::uint64_t>(probe.sent) ||
        host > static_cast<std::uint64_t>(probe.received) + tolerance) {
      fail("the TSC of the guest's CPU {} is not what {} says", probe.cpu, pairing_.kvm_directory);
    }
  }

  Pairing pairing_;
  GuestTscLog log_;
};

}  // namespace

std::vector<GuestTsc> read_guest_tscs(const std::string& kvm_directory) {
  std::vector<unsigned> ids;
  for (const std::string_view name : list_directory(kvm_directory)) {
    if (!name.starts_with("vcpu")) continue;
    if (const auto id = whole_number<unsigned>(name.substr(4))) ids.push_back(*id);
  }
  if (ids.empty()) fail("{} shows no vCPU", kvm_directory);
  std::ranges::sort(ids);
  std::vector<GuestTsc> vcpus;
  vcpus.reserve(ids.size());
  for (const unsigned id : ids) {
    vcpus.push_back(read_guest_tsc(fmt::format("{}/vcpu{}", kvm_directory, id)));
  }
  return vcpus;
}

std::unique_ptr<Protocol> start_kvm(const Pairing& pairing) {
  return std::make_unique<Kvm>(pairing);
}

}  // namespace weft::sync
