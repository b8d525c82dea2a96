#include "dat/cpu_source.h"

#include <forward_list>

#include "dat/chunk_reader.h"
#include "event/final_loss.h"
#include "kevent/call_tracker.h"

namespace weft::dat {
namespace {

// A batch ends early rather than keep more than this much decompressed data alive.
constexpr std::size_t kMostBytesInBatch = 1 << 20;
constexpr std::size_t kLargestBatch = 1 << 16;

struct Storage {
  std::vector<std::shared_ptr<const Chunk>> chunks;
  std::forward_list<Loss> losses;
};

class CpuSource final : public Source {
 public:
  CpuSource(const Container& file, const kevent::TypeTable& type_table, const CpuStream& stream,
            const TimePipeline& time)
      : file_(file),
        type_table_(type_table),
        stream_(stream),
        time_(time),
        chunks_(file, *stream.buffer, stream.extent),
        calls_(type_table) {}

  bool read(Batch& batch, std::size_t limit) override {
    // Room for an event that was held back, a new one, and the losses that may come between.
    constexpr std::size_t kSpare = 4;
    limit = std::clamp<std::size_t>(limit, 2, kLargestBatch);
    batch.events.resize(limit + kSpare);
    Event* const first = batch.events.data();
    start_batch(first);
    while (out_ < first + limit && !is_finished_ &&
           (bytes_held_ < kMostBytesInBatch || out_ < first + 2)) {
      if (!decode(first + limit)) next_subbuffer();
    }
    if (met_calls_) {
      calls_.annotate({first, out_});
      if (!is_finished_ && calls_.waits_for_next(out_[-1])) hold_last();
    }
    batch.events.resize(out_ - first);
    batch.storage = std::move(storage_);
    return !batch.events.empty();
  }

  void seek(std::int64_t ts) override {
    chunks_.seek([&](Bytes subbuffer) {
      kevent::Record first;
      return kevent::RecordCursor(subbuffer, stream_.layout).next(first) &&
             convert(first.time) < ts;
    });
  }

  std::uint64_t bytes_total() const override { return chunks_.bytes_total(); }
  std::uint64_t bytes_done() const override { return chunks_.bytes_done(); }

 private:
  std::int64_t convert(std::uint64_t stored) {
    return static_cast<std::int64_t>(time_.from_stored(PeerTicks{stored}));
  }

  void start_batch(Event* first) {
    out_ = first;
    bytes_held_ = 0;
    met_calls_ = held_chunk_ != nullptr;
    storage_ = std::make_shared<Storage>();
    if (chunk_) storage_->chunks.push_back(chunk_);
    if (!held_chunk_) return;
    *out_++ = held_;
    storage_->chunks.push_back(std::move(held_chunk_));
  }

  void hold_last() {
    held_ = *--out_;
    for (const std::shared_ptr<const Chunk>& chunk : storage_->chunks) {
      if (chunk.get() == held_.packet) held_chunk_ = chunk;
    }
  }

  // Returns false once the sub-buffer has no more records.
  bool decode(Event* end) {
    if (stream_.layout.abi.order != std::endian::little) {
      return decode<std::endian::big>(end, [&](std::uint64_t stored) { return convert(stored); });
    }
    if (time_.only_adds()) {
      const auto zero = static_cast<std::uint64_t>(time_.from_recorder(Ticks{0}));
      return decode<std::endian::little>(end,
                                         [zero](std::uint64_t stored) { return stored + zero; });
    }
    if (time_.shift.is_identity()) {
      return decode<std::endian::little>(
          end, [time = time_](std::uint64_t stored) { return time.from_recorder(Ticks{stored}); });
    }
    return decode<std::endian::little>(end, [&](std::uint64_t stored) { return convert(stored); });
  }

  // The hot loop. It works on copies, since any store to an Event might alias a member.
  template <std::endian kOrder, class Convert>
  bool decode(Event* end, Convert to_ts) {
    kevent::RecordCursor cursor = cursor_;
    const kevent::TypeTable::Index plain = type_table_.plain_types();
    const Packet* const packet = chunk_.get();
    std::int64_t last_ts = last_ts_;
    Event* out = out_;
    kevent::Record record;
    while (out != end && cursor.next<kOrder>(record)) {
      const auto ts = static_cast<std::int64_t>(to_ts(record.time));
      const std::uint8_t* data = record.data.data();
      const auto size = static_cast<std::uint32_t>(record.data.size());
      const EventType* type =
          size < kevent::kCommonSize ? nullptr : plain[load<std::uint16_t>(data, kOrder)];
      if (type == nullptr || ts < last_ts) [[unlikely]] {
        last_ts_ = last_ts;
        *out = unusual_event(ts, record.data);
      } else {
        *out = {ts, type, packet, data, size, load<std::int32_t>(data + kevent::kPidOffset, kOrder),
                0};
      }
      ++out;
      last_ts = ts;
      // The hardware's prefetcher stops at each page, and a sub-buffer is usually one.
      __builtin_prefetch(data + 2048);
    }
    cursor_ = cursor;
    last_ts_ = last_ts;
    out_ = out;
    return out == end;
  }

  [[gnu::noinline]] Event unusual_event(std::int64_t ts, Bytes record) {
    const kevent::KernelEvent& type = type_table_.type_of(record);
    met_calls_ |= type.call() != kevent::KernelEvent::Call::none;
    if (type.is_opaque && !std::exchange(told_of_unknown_, true)) {
      file_.problems.damaged(
          fmt::format("{}: the event {} has id {}, for which there is no readable format\n"
                      "Such events are shown as bytes.",
                      name(), place_of(record.data()), kevent::id_of(record, file_.order)));
    }
    if (ts < last_ts_ && !std::exchange(told_of_order_, true)) {
      file_.problems.warn(
          fmt::format("{}: time runs backwards {}\nIts events keep their stored order.", name(),
                      place_of(record.data())));
    }
    const bool is_stack = type.call() == kevent::KernelEvent::Call::stack;
    const std::uint64_t detail =
        is_stack ? rest_.data() + rest_.size() - (record.data() + record.size()) : 0;
    return {ts,
            &type,
            chunk_.get(),
            record.data(),
            static_cast<std::uint32_t>(record.size()),
            type.thread_of(record),
            detail};
  }

  void next_subbuffer() {
    if (cursor_.damaged() && !is_cut_by_end_of_file()) {
      add_damage(fmt::format("a sub-buffer is damaged {}", place_of(cursor_.position())),
                 "The rest of that sub-buffer is left out.");
    }
    cursor_ = {};
    if (rest_.empty() && !next_chunk()) return;
    const Bytes subbuffer = rest_.first(std::min<std::size_t>(rest_.size(), stream_.layout.size));
    rest_ = rest_.subspan(subbuffer.size());
    cursor_ = {subbuffer, stream_.layout};
    if (!cursor_.follows_loss() && !damage_is_pending_) return;

    // A loss has the time of the record after it, as trace-cmd prints it.
    kevent::Record first{cursor_.time()};
    const bool has_records = kevent::RecordCursor(cursor_).next(first);
    const std::int64_t ts =
        has_records ? convert(first.time) : std::max(last_ts_, convert(first.time));
    if (!has_records && !cursor_.follows_loss()) return;
    // An export marks in this way that all the rest is missing.
    if (!has_records && first.time == kFinalDamage) {
      damage_is_pending_ = true;
      return;
    }
    flush_damage(ts);
    if (!cursor_.follows_loss()) return;
    add_loss(ts, ts, LossReason::overwritten, cursor_.lost());
    out_[-1].detail = first.time;
  }

  // The chunk reader reports that itself, when it is asked for more.
  bool is_cut_by_end_of_file() const {
    const Bytes file = file_.bytes();
    return rest_.data() == file.data() + file.size() && rest_.empty() &&
           stream_.extent.size > file.size() - stream_.extent.offset;
  }

  bool next_chunk() {
    ChunkReader::Step step = chunks_.next();
    if (!step.damage.empty()) {
      add_damage(step.damage, "Every event that is intact was read.");
    } else if (!step.chunk) {
      finish();
    }
    if (!step.chunk || step.chunk->bytes.empty()) return false;
    step.chunk->stream = &stream_;
    // Chunks without events must not pile up in one batch.
    if (out_ == out_at_chunk_ && !storage_->chunks.empty() && bytes_held_ != 0)
      storage_->chunks.pop_back();
    out_at_chunk_ = out_;
    bytes_held_ += step.chunk->owned ? step.chunk->bytes.size() : 1;
    chunk_ = std::move(step.chunk);
    storage_->chunks.push_back(chunk_);
    rest_ = chunk_->bytes;
    return true;
  }

  void finish() {
    is_finished_ = true;
    damage_is_pending_ |= stream_.ends_in_damage;
    const std::int64_t ts = last_ts_ != kNever ? last_ts_ : first_time_of_buffer();
    const bool is_cut = damage_is_pending_;
    flush_damage(ts);
    if (is_cut) mark_as_final(out_[-1]);
    if (stream_.refused != 0) add_loss(ts, ts, LossReason::full, stream_.refused);
  }

  // For the losses of a stream that has no event to give them a time.
  std::int64_t first_time_of_buffer() {
    if (!damage_is_pending_ && stream_.refused == 0) return 0;
    for (const CpuExtent& extent : stream_.buffer->cpus) {
      const std::shared_ptr<Chunk> chunk = ChunkReader(file_, *stream_.buffer, extent).next().chunk;
      kevent::Record first;
      if (chunk && kevent::RecordCursor(chunk->bytes, stream_.layout).next(first))
        return convert(first.time);
    }
    return 0;
  }

  // Damage in a row makes one loss, which lasts until the next intact event.
  void add_damage(std::string_view what, std::string_view consequence) {
    file_.problems.damaged(fmt::format("{}: {}\n{}", name(), what, consequence));
    damage_is_pending_ = true;
  }

  void flush_damage(std::int64_t until) {
    if (!std::exchange(damage_is_pending_, false)) return;
    add_loss(last_ts_ == kNever ? until : std::min(last_ts_, until), until, LossReason::damaged,
             std::nullopt);
  }

  void add_loss(std::int64_t ts, std::int64_t until, LossReason reason,
                std::optional<std::uint64_t> count) {
    Loss& loss = storage_->losses.emplace_front();
    loss.stream = &stream_;
    loss.count = count;
    loss.reason = reason;
    loss.until = until;
    *out_++ = make_loss_event(ts, loss);
  }

  std::string name() const {
    return fmt::format("{}: {}{}CPU {}", file_.path, stream_.instance,
                       stream_.instance.empty() ? "" : ": ", stream_.cpu);
  }

  std::string place_of(const std::uint8_t* at) const {
    if (chunk_->owned) return fmt::format("in the chunk at byte {}", chunk_->offset);
    return fmt::format("at byte {}", at - file_.bytes().data());
  }

  static constexpr std::int64_t kNever = INT64_MIN;

  const Container& file_;
  const kevent::TypeTable& type_table_;
  const CpuStream& stream_;
  TimePipeline time_;

  // The place in the stream.
  ChunkReader chunks_;
  std::shared_ptr<const Chunk> chunk_;
  Bytes rest_;  // of the chunk, after the cursor's sub-buffer
  kevent::RecordCursor cursor_;
  std::int64_t last_ts_ = kNever;
  bool damage_is_pending_ = false;
  bool is_finished_ = false;
  bool told_of_order_ = false;
  bool told_of_unknown_ = false;

  // The batch that is being filled.
  std::shared_ptr<Storage> storage_;
  Event* out_ = nullptr;
  Event* out_at_chunk_ = nullptr;
  std::size_t bytes_held_ = 0;
  bool met_calls_ = false;

  // An event whose text depends on the next one starts the next batch.
  kevent::CallTracker calls_;
  Event held_{};
  std::shared_ptr<const Chunk> held_chunk_;
};

class GapSource final : public Source {
 public:
  GapSource(const CpuStream& stream, const TimePipeline& time) : stream_(stream), time_(time) {}

  bool read(Batch& batch, std::size_t /*limit*/) override {
    if (next_ == stream_.off_gaps.size()) return false;
    const OffGap& gap = stream_.off_gaps[next_];
    const auto from = static_cast<std::int64_t>(time_.from_stored(PeerTicks{gap.from}));
    const auto until = static_cast<std::int64_t>(time_.from_stored(PeerTicks{gap.until}));
    auto loss = std::make_shared<const Loss>(
        Loss{{&stream_}, std::nullopt, LossReason::tracing_off, std::max(from, until)});
    batch.events.assign(1, make_loss_event(from, *loss));
    batch.events[0].detail = next_++;
    batch.storage = std::move(loss);
    return true;
  }

  void seek(std::int64_t /*ts*/) override {}
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

 private:
  const CpuStream& stream_;
  TimePipeline time_;
  std::size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_gap_source(const CpuStream& stream, const TimePipeline& time) {
  return std::make_unique<GapSource>(stream, time);
}

std::unique_ptr<Source> open_cpu_source(const Container& file, const kevent::TypeTable& type_table,
                                        const CpuStream& stream, const TimePipeline& time) {
  return std::make_unique<CpuSource>(file, type_table, stream, time);
}

}  // namespace weft::dat
