#include "ctf/memory_trace.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "ctf/event_reader.h"
#include "ctf/packet.h"

namespace weft::ctf {
namespace {

constexpr std::uint64_t kShortcutIds = 65536;

class PacketSource final : public Source {
 public:
  PacketSource(const StreamPlan& plan, const PacketHead& head,
               std::shared_ptr<const PacketView> view, Bytes bytes, const TimeOptions& time)
      : view_(std::move(view)),
        size_(bytes.size()),
        events_(plan, TimeScale(plan.frequency, plan.zero, time), *view_,
                bytes.data() + bytes.size(), head.events_position, head.clock) {}

  bool read(Batch& batch, std::size_t limit) override {
    if (!events_.error().empty())
      fail("the event at byte {} of a packet is unreadable: {}", bytes_done(), events_.error());
    if (events_.done()) {
      batch.events.clear();
      return false;
    }
    // Live packets are often tiny, and growing the batch costs for each event that it could hold.
    batch.events.resize(std::clamp<std::size_t>(limit, 1, (size_ - bytes_done()) / 8 + 1));
    batch.events.resize(events_.read(batch.events));
    batch.storage = view_;
    return !batch.events.empty() || read(batch, limit);
  }

  void seek(std::int64_t) override {}
  std::uint64_t bytes_total() const override { return size_; }
  std::uint64_t bytes_done() const override { return events_.position() / 8; }

 private:
  std::shared_ptr<const PacketView> view_;
  std::size_t size_;
  EventReader events_;
};

}  // namespace

// Each addition is compiled with the preamble as a trace of its own. Their stream classes are then
// equal, so one StreamPlan can hold the events of all.
struct MemoryTrace::Plans {
  std::deque<TracePlan> parts;
  StreamPlan merged;
};

MemoryTrace::MemoryTrace(std::string preamble) : preamble_(std::move(preamble)), plans_(new Plans) {
  const TracePlan& first = plans_->parts.emplace_back(read_metadata(bytes_of(preamble_)));
  plans_->merged = first.streams().front();
  traits = kCtfTraits;
  clock = first.clock_info(&plans_->merged);
  host = first.host();
}

MemoryTrace::~MemoryTrace() = default;

void MemoryTrace::add_events(std::string_view tsdl) {
  Metadata metadata = read_metadata(bytes_of(preamble_ + std::string(tsdl)));
  if (!metadata.damage.empty()) fail("{}", metadata.damage.front());
  for (const EventClass& event : metadata.events) {
    if (!event.error.empty()) fail("the event `{}` cannot be read: {}", event.name, event.error);
  }
  for (const EventType* type :
       plans_->parts.emplace_back(std::move(metadata), types_.size()).types()) {
    plans_->merged.add(static_cast<const EventPlan&>(*type), kShortcutIds);
    types_.push_back(type);
  }
}

std::optional<std::int64_t> MemoryTrace::time_of(std::uint64_t raw, const TimeOptions& time) const {
  return TimeScale(plans_->merged.frequency, plans_->merged.zero, time)(raw);
}

std::unique_ptr<Source> MemoryTrace::read_packet(const Stream& stream,
                                                 std::shared_ptr<const std::uint8_t[]> bytes,
                                                 std::size_t size, const TimeOptions& time) const {
  const Bytes content(bytes.get(), size);
  const PacketFile packets(plans_->parts.front(), content);
  const PacketHead head = packets.read(0);
  return std::make_unique<PacketSource>(
      plans_->merged, head, packets.view(head, stream, std::move(bytes)), content, time);
}

}  // namespace weft::ctf
