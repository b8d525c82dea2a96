#include "capture/peers/live_peer.h"

#include <algorithm>

#include "capture/programs/tsdl.h"
#include "ftrace/cpu_buffer.h"
#include "recording/origin.h"

namespace weft {
namespace {

constexpr std::size_t kMostSources = 8192;
constexpr std::size_t kMostRemarks = 32;

}  // namespace

LivePeer::LivePeer(const Manifest& machine, const LiveClock& clock, std::unique_ptr<Trace>& kernel,
                   std::unique_ptr<Trace>& programs)
    : own_scale_(machine.clock.scale), time_{clock, LiveShift(clock.clock.scale)} {
  auto kernel_trace = std::make_unique<LiveKernelTrace>();
  auto program_trace = std::make_unique<ctf::MemoryTrace>(tsdl_preamble({}, machine, true));
  kernel_ = kernel_trace.get();
  programs_ = program_trace.get();
  kernel = std::move(kernel_trace);
  programs = std::move(program_trace);
  source_of(kNoRing);
}

void LivePeer::open_kernel(const KernelSetup& setup) {
  setup.check_buffers();
  kernel_->learn(
      setup, [this] { return kallsyms_; }, [this] { return printk_formats_; });
  architecture_ = setup.uname.substr(setup.uname.rfind(' ') + 1);
  for (const KernelSetup::Buffer& buffer : setup.buffers) {
    const kevent::SubbufferLayout layout = buffer.layout();
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu) {
      cpus_.push_back(&kernel_feed_.add_source<LiveSubbuffers>(
          *kernel_, buffer.name, cpu, layout, kernel_->type_table(), LivePeerFeed::kRaw));
      cpus_.back()->rank = static_cast<std::uint32_t>(cpus_.size());
      gaps_.push_back(&kernel_feed_.add_source<LiveKernelGaps>(*cpus_.back(), LivePeerFeed::kRaw));
    }
  }
}

void LivePeer::add_subbuffers(LiveInbox::Subbuffers subbuffers) {
  const std::uint64_t index =
      std::uint64_t{subbuffers.buffer} * kernel_->cpu_count + subbuffers.cpu;
  if (subbuffers.cpu >= kernel_->cpu_count || index >= cpus_.size() ||
      subbuffers.bytes.size() % cpus_[index]->layout().size != 0) {
    fail("it sent kernel events that fit none of its buffers");
  }
  const kevent::SubbufferLayout& layout = cpus_[index]->layout();
  const kevent::RecordCursor last(Bytes(subbuffers.bytes).last(layout.size), layout);
  newest_ = std::max(newest_, PeerTicks{last.time()});
  cpus_[index]->add(std::move(subbuffers.bytes));
}

// A peer tells only at its end how many events its full buffers turned away.
void LivePeer::add_stated_losses(const std::vector<std::string>& cpu_stats) {
  for (std::size_t index = 0; index < std::min(cpu_stats.size(), cpus_.size()); ++index) {
    gaps_[index]->update(dat::off_gaps_in(cpu_stats[index]));
    const std::uint64_t refused = ftrace::CpuStats::parse(cpu_stats[index]).dropped;
    if (refused == 0) continue;
    cpus_[index]->add(std::vector<std::uint8_t>(cpus_[index]->layout().size), refused,
                      static_cast<std::int64_t>(newest_));
  }
}

LivePackets& LivePeer::source_of(RingId id) {
  if (const auto found = rings_.find(id.ring); found != rings_.end()) return *found->second;
  if (rings_.size() == kMostSources) fail("it has more than {} rings", kMostSources);
  auto& source =
      program_feed_.add_source<LivePackets>(*programs_, id, LivePeerFeed::kRaw, packet_bytes_);
  rings_.emplace(id.ring, &source);
  return source;
}

std::uint64_t LivePeer::unread_bytes() const {
  std::uint64_t bytes = packet_bytes_;
  for (const LiveSubbuffers* cpu : cpus_) bytes += cpu->queued_bytes();
  return bytes;
}

void LivePeer::collect() {
  if (has_ended_) return move_watermark(false);
  if (!time_.damage.empty()) fail("{}", time_.damage);
  const std::uint64_t unread = unread_bytes();
  LiveInbox::Mail mail = inbox_.take(unread);
  const std::int64_t now = time_.clock.now();
  if (mail.bytes != 0 || mail.caught_up || mail.had_to_wait) heard_at_ = now;
  if (mail.had_to_wait) hold_.had_to_wait(now);

  kallsyms_ += mail.kallsyms;
  printk_formats_ += mail.printk_formats;
  if (mail.setup) open_kernel(*mail.setup);
  if (!mail.tsdl.empty()) programs_->add_events(mail.tsdl);
  for (ThreadRecord& record : mail.threads) program_feed_.add_thread(std::move(record));
  for (dat::TaskName& task : mail.tasks) {
    if (task.tid > 0) kernel_feed_.add_thread(record_of(std::move(task)));
  }
  for (auto& [ring, packet] : mail.packets) {
    newest_ = std::max(newest_, PeerTicks{packet.content.end});
    source_of(ring).add(std::move(packet));
  }
  for (LiveInbox::Subbuffers& subbuffers : mail.subbuffers) add_subbuffers(std::move(subbuffers));
  caught_up_ = std::max(caught_up_, mail.caught_up.value_or(caught_up_));
  newest_ = std::max(newest_, caught_up_);
  add_stated_losses(mail.cpu_stats);
  for (std::string& remark : mail.remarks) {
    if (remarks_.size() < kMostRemarks) remarks_.push_back(std::move(remark));
  }
  if (!time_.shift.is_known() && newest_ != PeerTicks{}) guess_shift();
  move_watermark(unread >= LiveInbox::kMostBytes);
}

void LivePeer::guess_shift() {
  const RecordingClock own{.scale = own_scale_, .anchor = static_cast<Ticks>(newest_)};
  const RecordingClock recorder{.scale = time_.clock.clock.scale,
                                .anchor = Ticks{time_.clock.ticks()}};
  time_.shift.update(
      std::make_shared<const ClockSync>(ClockSync{.table = guessed_shift(own, recorder)}));
}

// If what is held fills the inbox, the peer's word cannot come, so all that goes out.
void LivePeer::move_watermark(bool is_full) {
  const std::int64_t now = time_.clock.now();
  const PeerTicks complete = is_full ? newest_ : caught_up_;
  std::int64_t reached = has_ended_ ? now : 0;
  if (!has_ended_ && complete != PeerTicks{} && time_.shift.is_known()) {
    const auto ticks = static_cast<std::uint64_t>(time_.shift.earliest(complete));
    reached = std::min(now, time_.clock.at(ticks));
  }
  time_.watermark = hold_.watermark(now, std::max(time_.watermark, reached));
}

void LivePeer::end(bool is_whole) {
  if (std::exchange(has_ended_, true) || is_whole) return;
  inbox_.close();
  if (!time_.shift.is_known()) guess_shift();
  const auto last = static_cast<std::uint64_t>(newest_);
  source_of(kNoRing).add({PacketContent{.begin = last, .end = last}, kNoCpu});
}

}  // namespace weft
