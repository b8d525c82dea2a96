#include "timeline/machine.h"

#include <algorithm>
#include <cmath>

namespace weft {

std::optional<std::int64_t> ErrorSteps::at(std::int64_t ts) const {
  if (steps.empty()) return std::nullopt;
  const auto grown = [this](const Step& step, std::uint64_t earlier, std::uint64_t later) {
    const double gain = std::ceil(growth * static_cast<double>(later - earlier));
    const bool fits = gain + static_cast<double>(step.error_ns) < 9e18;
    return fits ? step.error_ns + static_cast<std::int64_t>(gain) : INT64_MAX;
  };
  const auto next = std::partition_point(steps.begin(), steps.end(),
                                         [ts](const Step& step) { return step.from <= ts; });
  if (next == steps.begin()) return grown(*next, ts, next->from);
  return next == steps.end() ? grown(next[-1], next[-1].from, ts) : next[-1].error_ns;
}

const std::vector<ClockPoint>& PeerClock::points_of(std::int32_t cpu) const {
  static const std::vector<ClockPoint> none;
  if (cpus.empty()) return none;
  return cpus[static_cast<std::size_t>(cpu) < cpus.size() ? cpu : 0];
}

const ErrorSteps* PeerClock::errors_of(std::int32_t cpu) const {
  if (errors.empty()) return nullptr;
  const std::size_t last = errors.size() - 1;
  const bool takes_last = cpu == kNoCpu || last == 0;
  if (!takes_last && static_cast<std::size_t>(cpu) >= last) return nullptr;
  const ErrorSteps& found = errors[takes_last ? last : cpu];
  return found.steps.empty() ? nullptr : &found;
}

std::int32_t Machine::thread_of_vcpu(std::int32_t cpu) const {
  return static_cast<std::size_t>(cpu) < vcpu_threads.size() ? vcpu_threads[cpu] : kNoThread;
}

std::int32_t Machine::vcpu_of_thread(std::int32_t tid) const {
  const auto found = std::find(vcpu_threads.begin(), vcpu_threads.end(), tid);
  if (tid == kNoThread || found == vcpu_threads.end()) return kNoCpu;
  return static_cast<std::int32_t>(found - vcpu_threads.begin());
}

std::optional<std::int64_t> Machine::error_ns(std::int64_t ts, std::int32_t cpu) const {
  const ErrorSteps* errors = clock ? clock->errors_of(cpu) : nullptr;
  return errors != nullptr ? errors->at(ts) : std::nullopt;
}

std::string Machine::label() const {
  return is_synchronised() ? name : name + " (not synchronised)";
}

std::vector<std::string> names_of_unsynchronised(const std::vector<Machine>& machines) {
  std::vector<std::string> names;
  for (const Machine& machine : machines) {
    if (!machine.is_synchronised()) names.push_back(machine.name);
  }
  return names;
}

}  // namespace weft
