#include "ctf/stream_reader.h"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/file.h"
#include "ctf/event_cpus.h"
#include "ctf/event_reader.h"
#include "ctf/loss_tracker.h"
#include "ctf/seek.h"
#include "event/final_loss.h"
#include "event/suspect.h"

namespace weft::ctf {
namespace {

// Pages this far behind the reader are given back, so that the resident size stays flat.
constexpr std::uint64_t kReleaseStep = std::uint64_t{8} << 20;

// What tells copies of one packet, in overlapping snapshots, from different packets.
using PacketKey = std::tuple<std::uint64_t, std::optional<std::uint64_t>, std::uint64_t,
                             std::optional<std::uint64_t>>;

PacketKey key_of(const PacketHead& head) {
  return {head.clock, head.end_time(), head.content_end, head.roles.get(Role::sequence)};
}

class StreamReader final : public Source {
 public:
  StreamReader(const TracePlan& plan, const StreamFiles& stream, const TimeOptions& time,
               Problems& problems)
      : plan_(plan),
        stream_(stream),
        problems_(problems),
        scale_(stream.plan->frequency, stream.plan->zero, time, stream.cpu),
        losses_(plan.metadata().from_recorder()) {
    for (const StreamFile& file : stream.files) bytes_total_ += file.size;
  }

  bool read(Batch& batch, std::size_t limit) override {
    limit = std::max<std::size_t>(limit, 1);
    auto storage = std::make_shared<std::vector<std::shared_ptr<const void>>>();
    batch.events.resize(limit);
    std::size_t count = 0;
    while (count < limit && (!pending_.empty() || events_ || next_packet())) {
      if (!pending_.empty()) {
        batch.events[count++] = pending_.front().first;
        storage->push_back(std::move(pending_.front().second));
        pending_.pop_front();
      } else if (events_) {
        storage->push_back(packet_);
        const std::span<Event> room = std::span(batch.events).subspan(count);
        const std::size_t more = read_events(room);
        if (stream_.by_cpu) storage->push_back(cpus_.sort(room.first(more)));
        count += more;
      }
    }
    batch.events.resize(count);
    batch.storage = std::move(storage);
    return count != 0;
  }

  void seek(std::int64_t ts) override {
    const std::optional<Landing> wanted = land_before(plan_, stream_, scale_, ts);
    if (!wanted) return;
    for (; next_file_ < wanted->file; ++next_file_) bytes_before_ += stream_.files[next_file_].size;
    if (!next_file() || next_file_ != wanted->file + 1) return;
    offset_ = wanted->head.offset;
    losses_.start_after(wanted->head);
  }

  std::uint64_t bytes_total() const override { return bytes_total_; }
  std::uint64_t bytes_done() const override { return bytes_done_.load(std::memory_order_relaxed); }

 private:
  PacketFile packets() const { return {plan_, file_->bytes()}; }
  const std::string& path() const { return stream_.files[next_file_ - 1].path; }

  bool next_file() {
    if (file_) bytes_before_ += stream_.files[next_file_ - 1].size;
    file_.reset();
    offset_ = released_ = resume_from_ = 0;
    ends_in_damage_ = false;
    while (!file_ && next_file_ < stream_.files.size()) {
      if (const StreamFile& next = stream_.files[next_file_]; next.size == 0) {
        ++next_file_;
        add_missing(next);
        continue;
      }
      try {
        file_ = std::make_shared<const MappedFile>(stream_.files[next_file_++].path);
        find_copies();
      } catch (const SystemError& error) {
        report_damage(error.what());
      }
    }
    return file_ != nullptr;
  }

  // Lists the packets of earlier files that the new file may repeat.
  void find_copies() {
    copies_.clear();
    const std::optional<std::uint64_t> begin = stream_.files[next_file_ - 1].begin_time;
    for (std::size_t index = 0; begin && index < last_begins_.size(); ++index) {
      if (!last_begins_[index] || *last_begins_[index] < *begin) continue;
      const MappedFile mapped(stream_.files[index].path);
      const PacketFile earlier(plan_, mapped.bytes());
      for (auto head = find_packet_before(earlier, *begin, stream_.files[index].path);
           head && head->offset + head->size <= mapped.bytes().size();
           head = earlier.try_read(head->offset + head->size)) {
        copies_.insert(key_of(*head));
      }
    }
    last_begins_.resize(next_file_);
  }

  // Returns false at the end of the stream. Otherwise there are events or losses to deliver.
  bool next_packet() {
    while (pending_.empty() && !events_) {
      if (file_ && offset_ < file_->bytes().size()) {
        open_packet();
        continue;
      }
      if (file_ && !ends_in_damage_) end_file(stream_.files[next_file_ - 1]);
      if (!next_file()) break;
    }
    bytes_done_.store(file_ ? bytes_before_ + offset_ : bytes_total_, std::memory_order_relaxed);
    return !pending_.empty() || events_;
  }

  // A file is mapped only when its turn comes, which may be long after its size was taken.
  void end_file(const StreamFile& file) {
    if (file_->bytes().size() >= file.size) return add_missing(file);
    skip_damage(fmt::format("it was cut short, from {} to {} bytes, while weft was reading it",
                            file.size, file_->bytes().size()),
                offset_);
  }

  void open_packet() {
    try {
      head_ = packets().read(offset_, clock_);
      if (head_.stream != stream_.plan) fail("it belongs to another stream class");
    } catch (const Error& error) {
      return skip_damage(
          fmt::format("the packet at byte {} is unreadable: {}", offset_, error.what()),
          resume_from_ != 0 ? resume_from_ : offset_ + 1);
    }
    if (head_.size <= file_->bytes().size() - offset_ && copies_.contains(key_of(head_))) {
      resume_from_ = 0;
      offset_ += head_.size;
      return;
    }
    if (head_.foreign) problems_.warn(path() + ": its packets have another UUID than the metadata");
    last_begins_.back() = head_.whole_begin_time();
    for (const LossTracker::Found& found : losses_.enter(head_)) add_loss(found);
    clock_ = head_.clock;
    packet_ = packets().view(head_, stream_, file_);
    const Bytes bytes = file_->bytes();
    events_.emplace(*stream_.plan, scale_, *packet_, bytes.data() + bytes.size(),
                    head_.events_position, clock_);
    if (events_->done()) close_packet();
  }

  std::size_t read_events(std::span<Event> room) {
    const std::span<const Event> events = room.first(events_->read(room));

    if (!events.empty()) {
      if (events.front().ts < last_ts_ || events_->went_back()) warn_of_backward_time();
      last_ts_ = events.back().ts;
    }
    release_pages(offset_ + events_->position() / 8);
    if (events_->done()) close_packet();
    return events.size();
  }

  void warn_of_backward_time() {
    if (std::exchange(warned_, true)) return;
    problems_.warn(
        fmt::format("{}: time runs backwards in the packet at byte {}\nThe stream's events are "
                    "kept in their stored order.",
                    path(), offset_));
  }

  void release_pages(std::uint64_t reached) {
    bytes_done_.store(bytes_before_ + reached, std::memory_order_relaxed);
    if (reached < released_ + 2 * kReleaseStep) return;
    const std::uint64_t end = reached / kReleaseStep * kReleaseStep - kReleaseStep;
    ::madvise(const_cast<std::uint8_t*>(file_->bytes().data()) + released_, end - released_,
              MADV_DONTNEED);
    released_ = end;
  }

  void close_packet() {
    const std::uint64_t left = file_->bytes().size() - offset_;
    const std::uint64_t stopped = offset_ + events_->position() / 8;
    const std::string error = events_->error();
    clock_ = events_->clock();
    // With no begin times, a packet's end is all that the next one's events count from.
    if (!head_.begin_time()) clock_ = std::max(clock_, head_.end_time().value_or(0));
    events_.reset();
    if (head_.size > left) {
      return skip_damage(fmt::format("the packet at byte {} claims {} bytes, but only {} remain",
                                     offset_, head_.size, left),
                         std::max(stopped, offset_ + 1));
    }
    if (!error.empty()) {
      report_damage(fmt::format("{}: the event at byte {} is unreadable: {}\nEvents have no "
                                "length, so the rest of its packet is lost.",
                                path(), stopped, error),
                    head_.end_time());
    }
    resume_from_ = offset_ + (packet_->content_end + 7) / 8;
    offset_ += head_.size;
  }

  // Goes on with the next good packet from `offset` on.
  void skip_damage(const std::string& what, std::uint64_t offset) {
    const std::optional<PacketHead> next = packets().search(offset);
    report_damage(
        next ? fmt::format("{}: {}\nReading goes on at byte {}.", path(), what, next->offset)
             : fmt::format("{}: {}\nThe file is cut short or damaged; every event before this "
                           "point was read.",
                           path(), what),
        next ? next->whole_begin_time() : std::nullopt);
    ends_in_damage_ = !next;
    const bool is_last = !next && next_file_ == stream_.files.size();
    if (is_last && stream_.domain == Domain::kernel) mark_as_final(pending_.back().first);
    losses_.note_damage();
    resume_from_ = 0;
    offset_ = next ? next->offset : file_->bytes().size();
  }

  // Opening the trace has told of it.
  void add_missing(const StreamFile& file) {
    if (!file.missing) return;
    add_loss({.from = packet_ ? std::min(clock_, file.missing->from) : file.missing->from,
              .until = file.missing->until,
              .reason = LossReason::damaged});
    losses_.note_damage();
  }

  void report_damage(const std::string& message,
                     std::optional<std::uint64_t> until = std::nullopt) {
    problems_.damaged(message);
    const std::uint64_t from =
        packet_ ? clock_ : stream_.files[next_file_ - 1].begin_time.value_or(0);
    add_loss({.from = from, .until = until.value_or(from), .reason = LossReason::damaged});
  }

  void add_loss(const LossTracker::Found& found) {
    last_ts_ = std::max(last_ts_, scale_(found.from));
    auto loss = std::make_shared<const Loss>(Loss{{&stream_},
                                                  found.count,
                                                  found.reason,
                                                  std::max(last_ts_, scale_(found.until)),
                                                  found.packets,
                                                  found.has_times});
    Event event = make_loss_event(last_ts_, *loss);
    set_suspect(event, found.suspect);
    if (found.reason == LossReason::damaged && found.suspect == kNoteOfFinalDamage)
      mark_as_final(event);
    pending_.emplace_back(event, std::move(loss));
  }

  const TracePlan& plan_;
  const StreamFiles& stream_;
  Problems& problems_;
  TimeScale scale_;
  LossTracker losses_;
  CpuSorter cpus_{stream_};

  std::size_t next_file_ = 0;
  std::shared_ptr<const MappedFile> file_;
  std::vector<std::optional<std::uint64_t>> last_begins_;  // by file: of the last packet read
  std::set<PacketKey> copies_;
  std::uint64_t offset_ = 0;  // of the open packet, or else the next
  // Where the last packet's content ended, or 0. Its size may be wrong, and hide the next.
  std::uint64_t resume_from_ = 0;
  std::uint64_t released_ = 0;

  PacketHead head_;
  std::shared_ptr<const PacketView> packet_;
  std::optional<EventReader> events_;
  std::deque<std::pair<Event, std::shared_ptr<const Loss>>> pending_;
  std::uint64_t clock_ = 0;
  std::int64_t last_ts_ = INT64_MIN;
  bool warned_ = false;
  bool ends_in_damage_ = false;  // the open file does, and that is a loss already

  std::uint64_t bytes_total_ = 0;
  std::uint64_t bytes_before_ = 0;
  std::atomic<std::uint64_t> bytes_done_ = 0;
};

}  // namespace

std::unique_ptr<Source> read_stream(const TracePlan& plan, const StreamFiles& stream,
                                    const TimeOptions& time, Problems& problems) {
  return std::make_unique<StreamReader>(plan, stream, time, problems);
}

}  // namespace weft::ctf
