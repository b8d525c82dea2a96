#include "remote/sync/ptp.h"

#include <algorithm>
#include <map>

#include "clock/estimator.h"

namespace weft::sync {
namespace {

// CPUs with clocks of their own share this many samples.
constexpr std::size_t kSampleBudget = 16 * ClockEstimator::kMaxSamples;
constexpr std::size_t kFewestSamples = 16;

class Ptp final : public Protocol {
 public:
  explicit Ptp(const Pairing& pairing) : is_per_cpu_(pairing.is_per_cpu) {
    const std::size_t clocks = is_per_cpu_ ? std::max(pairing.peer_cpus, 1U) : 1;
    const std::size_t samples =
        std::clamp(kSampleBudget / clocks, kFewestSamples, ClockEstimator::kMaxSamples);
    estimators_.assign(clocks, ClockEstimator(pairing.rates, samples));
  }

  void add_round(std::span<const Probe> probes) override {
    std::map<std::uint32_t, std::vector<Probe>> by_clock;
    for (const Probe& probe : probes) by_clock[is_per_cpu_ ? probe.cpu : 0].push_back(probe);
    for (const auto& [clock, own] : by_clock) {
      if (clock < estimators_.size()) estimators_[clock].add_round(own);
    }
  }

  // The drift and the steps are those of the first CPU that answered.
  ClockSync result() const override {
    std::vector<ClockSync> parts;
    parts.reserve(estimators_.size());
    for (const ClockEstimator& estimator : estimators_) parts.push_back(estimator.result());
    const auto first = std::ranges::find_if(parts, [](const ClockSync& p) { return p.probes > 0; });
    if (first == parts.end()) return {};
    ClockSync sync = *first;
    sync.protocol = "ptp";
    if (!is_per_cpu_) return sync;

    sync.table = {.flags = first->table.flags};
    sync.errors.clear();
    sync.probes = 0;
    for (const ClockSync& part : parts) {
      // A CPU that never answered borrows a shift, which is a guess and so has no bound.
      const bool has_answered = part.probes > 0;
      sync.table.cpus.push_back((has_answered ? part : *first).table.cpus[0]);
      sync.errors.push_back(has_answered ? part.errors[0] : ErrorBound{});
      sync.probes += part.probes;
      if (has_answered) sync.round_trip_ns = std::min(sync.round_trip_ns, part.round_trip_ns);
    }
    return sync;
  }

 private:
  bool is_per_cpu_;
  std::vector<ClockEstimator> estimators_;
};

}  // namespace

std::unique_ptr<Protocol> start_ptp(const Pairing& pairing) {
  return std::make_unique<Ptp>(pairing);
}

}  // namespace weft::sync
