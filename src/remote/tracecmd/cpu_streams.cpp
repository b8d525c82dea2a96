#include "remote/tracecmd/cpu_streams.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace weft::remote::tracecmd {

CpuStreams::CpuStreams(std::vector<Connection> cpus, std::size_t subbuffer_size, KernelSink& sink)
    : subbuffer_size_(subbuffer_size), sink_(sink), batch_(subbuffer_size + (256 << 10)) {
  for (Connection& cpu : cpus) streams_.push_back({std::move(cpu)});
}

bool CpuStreams::read_some(std::initializer_list<int> others, Timeout timeout) {
  std::vector<pollfd> watched;
  watched.reserve(streams_.size() + others.size());
  for (const Stream& stream : streams_)
    watched.push_back({stream.connection ? stream.connection->fd() : -1, POLLIN, 0});
  for (const int fd : others) watched.push_back({fd, POLLIN, 0});
  const auto ms = static_cast<int>(timeout.count());
  if (TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), ms)) < 0)
    fail_errno("cannot wait for its events");
  bool had_any = false;
  for (std::uint32_t cpu = 0; cpu < streams_.size(); ++cpu) {
    if (watched[cpu].revents == 0) continue;
    read(cpu);
    had_any = true;
  }
  return had_any;
}

void CpuStreams::read(std::uint32_t cpu) {
  auto& [connection, part] = streams_[cpu];
  if (!connection) return;
  const std::optional<std::size_t> size = connection->read(std::span(batch_).subspan(part.size()));
  if (!size) return connection.reset();
  std::ranges::copy(part, batch_.begin());
  const Bytes all = Bytes(batch_).first(part.size() + *size);
  const Bytes rest = all.last(all.size() % subbuffer_size_);
  part.assign(rest.begin(), rest.end());
  if (all.size() != rest.size())
    sink_.kernel_subbuffers(0, cpu, all.first(all.size() - rest.size()));
}

// Bounded, since the agent may send as fast as this reads.
void CpuStreams::take_what_has_come() {
  constexpr int kMostBatches = 32;
  for (int batches = 0; batches < kMostBatches && read_some({}, {});) ++batches;
}

void CpuStreams::read_to_ends(const Flag& cancel) {
  const auto is_open = [](const Stream& stream) { return stream.connection.has_value(); };
  const auto deadline = std::chrono::steady_clock::now() + kLongestStep;
  while (std::ranges::any_of(streams_, is_open)) {
    if (std::chrono::steady_clock::now() > deadline) fail("its last events took too long to come");
    const bool had_any = read_some({cancel.fd()}, kLongPatience);
    if (cancel.is_raised()) fail("weft gave up waiting for it");
    if (!had_any) fail("its last events did not come in {} s", kLongPatience.count() / 1000);
  }
  for (std::size_t cpu = 0; cpu < streams_.size(); ++cpu) {
    if (!streams_[cpu].part.empty()) fail("the events of its CPU {} end inside a sub-buffer", cpu);
  }
}

}  // namespace weft::remote::tracecmd
