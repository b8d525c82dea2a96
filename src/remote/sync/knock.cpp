#include "remote/sync/knock.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "ftrace/configure.h"
#include "ftrace/cpu_buffer.h"
#include "kevent/format.h"
#include "kevent/subbuffer.h"

namespace weft::sync {
namespace {

// In the range that processors leave to hypervisors, where none of them gives it a meaning.
constexpr std::uint32_t kLeaf = 0x4f77'6674;
constexpr std::string_view kEventFormat = "events/kvm/kvm_cpuid/format";

class TracedKnocks final : public KnockLog {
 public:
  TracedKnocks(const std::string& clock, kevent::FormatField token)
      : token_(std::move(token)),
        layout_(kevent::SubbufferLayout::parse(ftrace::Instance().read("events/header_page"))) {
    const ftrace::Instance instance = changes_.create_private("knocks");
    ftrace::set_clock(changes_, instance, clock);
    instance.write("buffer_size_kb", "32");
    instance.write("events/kvm/kvm_cpuid/filter", fmt::format("function == {}", kLeaf));
    instance.write("events/kvm/kvm_cpuid/enable", "1");
    instance.write("tracing_on", "1");
    const unsigned cpus = instance.cpu_count();
    ftrace::make_room_for_buffers(cpus);
    for (unsigned cpu = 0; cpu < cpus; ++cpu) buffers_.emplace_back(instance, cpu, layout_.size);
  }

  Times take() override {
    // A guest that knocks without end must not keep the recorder here.
    constexpr int kMostSubbuffers = 16;
    Times times;
    std::vector<std::uint8_t> subbuffer;
    for (const ftrace::CpuBuffer& buffer : buffers_) {
      for (int count = 0; count < kMostSubbuffers && buffer.read(subbuffer); ++count) {
        kevent::RecordCursor cursor(subbuffer, layout_);
        for (kevent::Record record; cursor.next(record);) {
          times.emplace(token_.bits(record.data), Ticks{record.time});
        }
        subbuffer.clear();
      }
    }
    return times;
  }

 private:
  kevent::FormatField token_;
  kevent::SubbufferLayout layout_;
  ftrace::Changes changes_;
  std::deque<ftrace::CpuBuffer> buffers_;
};

}  // namespace

void knock([[maybe_unused]] std::uint32_t token) {
#if defined(__x86_64__)
  int ignored[4];
  __cpuid_count(kLeaf, token, ignored[0], ignored[1], ignored[2], ignored[3]);
#endif
}

Probe narrowed(Probe probe, Ticks heard, std::uint64_t lead) {
  if (heard > probe.received) return probe;
  const auto time = static_cast<std::uint64_t>(heard);
  const Ticks latest{time + std::min(lead, static_cast<std::uint64_t>(probe.received) - time)};
  if (latest < probe.sent) return probe;
  return {std::max(probe.sent, heard), probe.peer, latest, probe.cpu};
}

std::unique_ptr<KnockLog> open_knock_log(const std::string& clock) {
  try {
    const kevent::Format format = kevent::parse_format(ftrace::Instance().read(kEventFormat));
    const kevent::FormatField* token = format.find("index");
    return token ? std::make_unique<TracedKnocks>(clock, *token) : nullptr;
  } catch (const Error&) {
    // The probes serve alone, with their wider bound.
    return nullptr;
  }
}

}  // namespace weft::sync
