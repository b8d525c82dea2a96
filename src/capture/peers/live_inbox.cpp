#include "capture/peers/live_inbox.h"

#include "base/error.h"
#include "capture/programs/tsdl.h"

namespace weft {
namespace {

constexpr std::uint64_t kItemBytes = 128;
constexpr std::uint64_t kMostLiveSymbolBytes = 64 << 20;

}  // namespace

LiveInbox::Mail LiveInbox::take(std::uint64_t unread) {
  const std::lock_guard lock(mutex_);
  unread_ = unread + mail_.bytes;
  has_room_.notify_all();
  return std::exchange(mail_, {});
}

void LiveInbox::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  has_room_.notify_all();
}

std::unique_lock<std::mutex> LiveInbox::admit(std::uint64_t bytes) {
  std::unique_lock lock(mutex_);
  while (!is_closed_ && unread_ + mail_.bytes >= kMostBytes) {
    if (!has_started()) fail("it sent too much before it began to trace");
    mail_.had_to_wait = true;
    has_room_.wait(lock);
  }
  if (is_closed_) fail("weft stopped waiting for it");
  mail_.bytes += bytes + kItemBytes;
  return lock;
}

void LiveInbox::describe(std::uint32_t id, const Description& description) {
  const std::string text = tsdl_event(id, description);
  const auto lock = admit(text.size());
  mail_.tsdl += text;
}

void LiveInbox::packet(RingId ring, const PacketContent& packet) {
  LivePackets::Queued copy(packet, ring.cpu);
  const auto lock = admit(copy.cost());
  mail_.packets.emplace_back(ring, std::move(copy));
}

void LiveInbox::threads(std::span<const ThreadRecord> records) {
  const auto lock = admit(records.size() * kItemBytes);
  mail_.threads.insert(mail_.threads.end(), records.begin(), records.end());
}

void LiveInbox::caught_up(PeerTicks time) {
  const std::lock_guard lock(mutex_);
  mail_.caught_up = time;
}

void LiveInbox::remark(const std::string& text) {
  const auto lock = admit(text.size());
  mail_.remarks.push_back(text);
}

void LiveInbox::kernel_setup(const KernelSetup& setup) {
  const auto lock = admit(0);
  if (std::exchange(has_setup_, true)) fail("it described its kernel's buffers twice");
  mail_.setup = setup;
  mail_.kallsyms += setup.kallsyms;
  mail_.printk_formats += setup.printk_formats;
}

void LiveInbox::kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) {
  if (subbuffers.empty()) return;
  Subbuffers copy{buffer, cpu, {subbuffers.begin(), subbuffers.end()}};
  const auto lock = admit(subbuffers.size());
  mail_.subbuffers.push_back(std::move(copy));
}

void LiveInbox::kernel_tasks(std::span<const dat::TaskName> tasks) {
  const auto lock = admit(tasks.size() * kItemBytes);
  mail_.tasks.insert(mail_.tasks.end(), tasks.begin(), tasks.end());
}

void LiveInbox::kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) {
  const std::lock_guard lock(mutex_);
  symbol_bytes_ += kallsyms.size() + printk_formats.size();
  if (symbol_bytes_ > kMostLiveSymbolBytes) fail("it sent more symbols than any kernel has");
  mail_.kallsyms += kallsyms;
  mail_.printk_formats += printk_formats;
}

void LiveInbox::kernel_ending(const KernelEnding& ending) {
  const auto lock = admit(0);
  mail_.cpu_stats = ending.cpu_stats;
}

}  // namespace weft
