#pragma once

#include <functional>
#include <map>
#include <set>

#include "capture/peers/peer.h"
#include "remote/frame.h"

// The calls of a PeerSink as messages, and back. No I/O.
namespace weft::remote {

std::string encode_identity(const Manifest& machine);
// Throws an Error if it makes no sense.
Manifest decode_identity(Bytes payload);
// Whether that agent knows of conditions in -u and -x, --keep and --level. If not, it ignores them.
bool takes_filters(Bytes identity);

// A peer's words, cut to a length that a summary can bear.
std::string decode_text(Bytes payload);

// Any thread may call it, if `send` allows that.
class DeliveryWriter final : public PeerSink {
 public:
  using Send = std::function<void(Kind, Bytes head, Bytes body)>;
  explicit DeliveryWriter(Send send) : send_(std::move(send)) {}

  void started() override;
  void clock_changed(const RecordingClock& clock) override;
  void describe(std::uint32_t id, const Description& description) override;
  void joined_from_other_namespace() override;
  void packet(RingId ring, const PacketContent& packet) override;
  void threads(std::span<const ThreadRecord> records) override;
  void samples(Bytes chunk) override;
  void caught_up(PeerTicks time) override;
  void history_complete() override;
  void wants_save(const std::string& trigger) override;
  void wants_stop() override;
  void remark(const std::string& text) override;

  void kernel_setup(const KernelSetup& setup) override;
  void kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) override;
  void kernel_tasks(std::span<const dat::TaskName> tasks) override;
  void kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) override;
  void kernel_ending(const KernelEnding& ending) override;

 private:
  Send send_;
};

// Trusts nothing: the sink gets only descriptions and packets that a local recording could hold.
class DeliveryReader {
 public:
  DeliveryReader(const Manifest& machine, PeerSink& sink);

  // Throws an Error at a message that is malformed, out of place or of another kind.
  void deliver(const Message& message);
  // A flight recorder's next history tells the same times again.
  void forget_times() { ring_times_.clear(); }

 private:
  void deliver_description(Bytes payload);
  bool keeps_its_cpu(RingId ring);
  void deliver_packet(Bytes payload);
  void deliver_kernel(const Message& message);

  PeerSink& sink_;
  const std::uint64_t anchor_;
  const bool has_programs_;
  std::vector<Catalog::Shape> shapes_;  // by id
  std::uint64_t description_bytes_ = 0;
  std::map<std::uint32_t, int> ring_cpus_;
  std::set<int> cpus_with_ring_;
  std::map<std::uint32_t, std::uint64_t> ring_times_;  // where each ring's last packet ended
  std::vector<std::uint8_t> events_;
};

}  // namespace weft::remote
