#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "capture/kernel/kernel_capture.h"
#include "capture/kernel/sink.h"
#include "capture/kernel/spool.h"

namespace weft {

// A peer's kernel events on the recorder's disk. It trusts nothing that it is given: what makes no
// sense is an Error.
class PeerSpool final : public KernelSink {
 public:
  PeerSpool(std::string directory, KernelOptions options, bool flight_recorder,
            std::uint64_t budget);

  void kernel_setup(const KernelSetup& setup) override;
  void kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) override;
  void kernel_tasks(std::span<const dat::TaskName> tasks) override;
  void kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) override;
  void kernel_ending(const KernelEnding& ending) override;

 private:
  struct Buffer {
    kevent::SubbufferLayout layout;
    std::uint64_t limit;
  };
  struct Cpu {
    KernelSpool::Stream* stream = nullptr;
    std::uint64_t events = 0;  // kept or lost
  };

  KernelSpool& spool();

  const std::string directory_;
  const KernelOptions options_;
  const bool flight_recorder_;
  const std::uint64_t budget_;
  std::optional<KernelSpool> spool_;
  std::vector<Buffer> buffers_;
  std::uint32_t cpu_count_ = 0;
  std::vector<Cpu> cpus_;  // each of the first buffer, then of the next
  KernelSpool::Stream* tasks_ = nullptr;
  std::uint64_t symbol_bytes_ = 0;
};

// What a PeerSpool has written, as a stopped capture. Null if that is nothing. Without `is_whole`,
// every CPU ends in a loss of unknown size.
std::unique_ptr<KernelCapture> open_peer_spool(const std::string& directory, bool is_whole);

}  // namespace weft
