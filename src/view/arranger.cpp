#include "view/arranger.h"

#include <bit>

#include "event/suspect.h"

namespace weft::view {
namespace {

std::optional<double> number_in(const Value& value) {
  switch (value.type) {
    case Value::Type::signed_integer:
      return static_cast<double>(value.as_signed());
    case Value::Type::unsigned_integer:
      return static_cast<double>(value.bits);
    case Value::Type::real32:
    case Value::Type::real64:
      return value.as_real();
    default:
      return std::nullopt;
  }
}

std::int32_t shown_pid(const Thread& thread) {
  return thread.pid != kNoThread ? thread.pid : thread.vpid;
}

}  // namespace

Arranger::Arranger(const Timeline& timeline, const Catalog& catalog, Catalog* growing, Lanes& lanes,
                   Time begin, Carry carried)
    : carry(std::move(carried)),
      timeline_(timeline),
      catalog_(catalog),
      growing_(growing),
      lanes_(lanes),
      begin_(begin) {}

TrackId Arranger::track_for(const TrackKey& key) {
  return growing_ != nullptr ? growing_->add(key) : catalog_.find(key);
}

NameId Arranger::name_for(std::string_view name) {
  return growing_ != nullptr ? growing_->add(name) : catalog_.find(name);
}

inline Arranger::StreamState& Arranger::state_of(const Stream& stream) {
  return streams_.get(&stream, [&] {
    const std::uint32_t part = stream.trace->index;
    std::unique_ptr<KernelDecoder>& decoder = decoders_[part];
    const bool is_kernel = stream.domain == Domain::kernel;
    if (is_kernel && !decoder) decoder = std::make_unique<KernelDecoder>(*stream.trace);
    return StreamState{part, static_cast<std::uint32_t>(timeline_.parts[part].machine),
                       is_kernel ? decoder.get() : nullptr, kNowhere,
                       std::max<Time>(begin_ - 1, 0)};
  });
}

Arranger::TypeRule Arranger::make_rule(const EventType& type) {
  TypeRule rule{static_cast<std::uint32_t>(rules_.values().size()), name_for(type.name),
                type.find_field(Field::Role::span_id), type.find_field("value")};
  if (type.name.ends_with("lttng_statedump_process_state")) {
    rule.member = type.find_field("tid");
    rule.process = type.find_field("pid");
  } else if (type.name.ends_with("sched_process_fork")) {
    rule.member = type.find_field("child_tid");
    rule.process = type.find_field("child_pid");
  }
  return rule;
}

TrackId Arranger::cpu_of(const Stream& stream, StreamState& state) {
  if (state.cpu == kNowhere) state.cpu = track_for({TrackKind::cpu, state.machine, stream.cpu});
  return state.cpu;
}

Arranger::ThreadState& Arranger::author_of(const Step& step) {
  const Thread& author = step.author;
  return *authors_.get(std::uint64_t{step.stream.part} << 32 | author.index, [&] {
    const TrackId track = track_for({TrackKind::thread, step.stream.machine, author.shown_tid(),
                                     author.tid != kNoThread ? 0 : author.process});
    if (growing_ != nullptr) {
      growing_->name_thread(track, author.comm);
      growing_->put_in_process(track, shown_pid(author));
    }
    return &threads_.get(track, [&] {
      ThreadState thread{track};
      while (lanes_.open_on(catalog_.tracks[track].lane(LaneKind::spans, thread.depth))) {
        ++thread.depth;
      }
      return thread;
    });
  });
}

TrackId Arranger::shared_track(const Step& step, TrackKind kind) {
  // Types stay in one trace, and only a counter's or a span's have such a track.
  const std::uint64_t key = std::uint64_t{step.author.index} << 32 | step.rule.number;
  return shared_.get(key, [&] {
    const TrackId track =
        track_for({kind, step.stream.machine, static_cast<std::int32_t>(step.stream.part),
                   step.author.process, step.rule.name});
    if (growing_ != nullptr) growing_->put_in_process(track, shown_pid(step.author));
    return track;
  });
}

void Arranger::mark(const Step& step, TrackId track) {
  if (!step.open.hidden) lanes_.add(lane_for(track, LaneKind::marks), step.open, step.open.begin);
}

bool Arranger::begins_in_gap(const Step& step) const {
  const auto gaps = carry.gaps.find(step.stream.part);
  if (gaps == carry.gaps.end()) return false;
  const Time now = step.open.begin;
  if (step.rule.id != nullptr) return now < gaps->second.two_async;
  const auto own = carry.own_gaps.find(writer_of(step.stream.part, step.event.tid));
  return now < gaps->second.scoped || (own != carry.own_gaps.end() && now < own->second);
}

bool Arranger::begin_scoped(const Step& step, ThreadState& thread) {
  if (!carry.gaps.empty() && begins_in_gap(step)) return false;
  if (thread.depth == kMostRows) {
    ++carry.too_deep[thread.track];
    return false;
  }
  Open open = step.open;
  open.detail = static_cast<std::uint32_t>(step.event.tid);
  lanes_.open(lane_for(thread.track, LaneKind::spans, thread.depth++), open);
  return true;
}

bool Arranger::end_scoped(const Step& step, ThreadState& thread) {
  if (thread.depth == kMostRows) {
    if (const auto deep = carry.too_deep.find(thread.track); deep != carry.too_deep.end()) {
      if (--deep->second == 0) carry.too_deep.erase(deep);
      return false;
    }
  }
  const Track& track = catalog_.tracks[thread.track];
  const auto lane_at = [&](std::size_t depth) { return track.lane(LaneKind::spans, depth - 1); };
  std::size_t depth = thread.depth;
  while (depth != 0 && lanes_.open_on(lane_at(depth)).name != step.rule.name) --depth;
  if (depth == 0) return false;
  // A longjmp skips the ends of the spans that it leaves.
  for (; thread.depth >= depth; --thread.depth) {
    lanes_.close(lane_at(thread.depth), step.open.begin, thread.depth != depth);
  }
  return true;
}

bool Arranger::pair_by_id(const Step& step) {
  const TrackId track = shared_track(step, TrackKind::async);
  const bool begins = step.event.type->kind == Kind::begin;
  if (begins && begins_in_gap(step)) return false;
  Open open = step.open;
  open.detail = step.event.type->read(step.event, *step.rule.id, scratch_).bits;
  const std::size_t rows = catalog_.tracks[track].rows(LaneKind::spans);
  std::size_t free_row = rows;
  for (std::size_t row = 0; row < rows; ++row) {
    const LaneId lane = catalog_.tracks[track].lane(LaneKind::spans, row);
    if (const Open& other = lanes_.open_on(lane); other && other.detail == open.detail) {
      lanes_.close(lane, open.begin, begins);
      if (!begins) return true;
    }
    if (!lanes_.open_on(lane)) free_row = std::min(free_row, row);
  }
  if (!begins || free_row == kMostRows) return false;
  lanes_.open(lane_for(track, LaneKind::spans, free_row), open);
  return true;
}

bool Arranger::set_counter(const Step& step) {
  if (step.rule.value == nullptr || step.open.hidden) return false;
  const auto value = number_in(step.event.type->read(step.event, *step.rule.value, scratch_));
  if (!value) return false;
  const TrackId track = shared_track(step, TrackKind::counter);
  if (growing_ != nullptr && std::isfinite(*value)) {
    Track& counter = growing_->tracks[track];
    growing_->version += *value < counter.least || *value > counter.most ? 1 : 0;
    counter.least = std::min(counter.least, *value);
    counter.most = std::max(counter.most, *value);
  }
  const LaneId lane = lane_for(track, LaneKind::counter);
  lanes_.close(lane, step.open.begin);
  lanes_.open(lane, {step.open.begin, std::bit_cast<std::uint64_t>(*value), kNowhere});
  return true;
}

void Arranger::add_program_event(const Step& step) {
  const Kind kind = step.event.type->kind;
  if (kind == Kind::instant && step.event.tid == kNoThread) {
    return mark(step, cpu_of(step.event.stream(), step.stream));
  }
  ThreadState& thread = author_of(step);
  bool is_placed = false;
  if (kind == Kind::counter) {
    is_placed = set_counter(step);
  } else if (kind != Kind::instant && step.rule.id != nullptr) {
    is_placed = pair_by_id(step);
  } else {
    if (growing_ != nullptr) count_own_event(step, thread);
    if (kind == Kind::begin) is_placed = begin_scoped(step, thread);
    if (kind == Kind::end) is_placed = end_scoped(step, thread);
  }
  if (!is_placed) mark(step, thread.track);
}

inline void Arranger::count_own_event(const Step& step, ThreadState& thread) {
  Track& track = growing_->tracks[thread.track];
  ++track.own_events;
  const std::uint64_t writer = writer_of(step.stream.part, step.event.tid);
  if (std::exchange(thread.writer, writer) == writer) return;
  if (std::find(track.writers.begin(), track.writers.end(), writer) == track.writers.end()) {
    track.writers.push_back(writer);
  }
}

void Arranger::add(const Event& event, const Thread& author, Time now, bool wanted) {
  StreamState& stream = state_of(event.stream());
  const TypeRule& rule = rules_.get(event.type, [&] { return make_rule(*event.type); });
  const Step step{event, author, stream, rule, {now, 0, rule.name, stream.part, !wanted}};
  if (stream.decoder == nullptr) {
    add_program_event(step);
  } else if (wanted) {
    add_kernel_event(step);
  }
  if (stream.blind_lane != kNowhere) [[unlikely]] {
    end_blindness(stream, now);
  }
  stream.last = now;
}

// A file that is cut short, or a kernel buffer that stayed full, must not look idle from there on.
// Only the first reading can know where that ends, so the gap is kept as a bridge.
void Arranger::end_blindness(StreamState& stream, Time end) {
  const LaneId lane = std::exchange(stream.blind_lane, kNowhere);
  if (lane == kNowhere || end == stream.last) return;
  lanes_.add_bridge(lane, {{stream.last, 0, stream.blind_reason}, end, false});
}

void Arranger::finish(Time end) {
  for (StreamState& stream : streams_.values()) end_blindness(stream, end);
}

std::vector<Time> Arranger::last_times() {
  std::vector<Time> times(timeline_.machines.size());
  for (const StreamState& stream : streams_.values()) {
    times[stream.machine] = std::max(times[stream.machine], stream.last);
  }
  return times;
}

LaneId Arranger::loss_lane(const Stream& stream, StreamState& state) {
  return loss_lanes_.get(&stream, [&] {
    const TrackId cpu = cpu_of(stream, state);
    const auto rows = static_cast<std::uint32_t>(catalog_.tracks[cpu].rows(LaneKind::losses));
    for (std::uint32_t row = 0; row < rows; ++row) {
      const LaneId lane = catalog_.tracks[cpu].lane(LaneKind::losses, row);
      if (catalog_.lanes[lane].stream == &stream) return lane;
    }
    return growing_ != nullptr ? growing_->add(Lane{cpu, LaneKind::losses, rows, &stream})
                               : kNowhere;
  });
}

void Arranger::cut_spans(const Event& loss, const StreamState& stream, Time now, Time until) {
  const std::uint32_t suspect = suspect_of(loss);
  if (suspect == kNoSuspect) return;
  Carry::Gaps& gaps = carry.gaps[stream.part];
  std::erase_if(carry.own_gaps, [&](const auto& gap) { return gap.second <= now; });
  Time& scoped = suspect == kAnySuspect
                     ? gaps.scoped
                     : carry.own_gaps[writer_of(stream.part, static_cast<std::int32_t>(suspect))];
  scoped = std::max(scoped, until);
  // It takes two lost events to confuse spans that have ids.
  const Time earlier_gap = gaps.one_async;
  const bool is_several =
      loss.loss().count != 1 || loss.loss().reason == LossReason::damaged || now < earlier_gap;
  if (is_several) gaps.two_async = std::max(gaps.two_async, until);
  gaps.one_async = std::max(earlier_gap, until);
  lanes_.cut(now, [&](const Lane& lane, const Open& open) {
    if (lane.kind != LaneKind::spans || open.part != stream.part) return false;
    if (catalog_.tracks[lane.track].key.kind == TrackKind::async) {
      return is_several || open.begin < earlier_gap;
    }
    if (suspect != kAnySuspect && suspect != open.detail) return false;
    threads_.get(lane.track, [&] { return ThreadState{lane.track}; }).depth = 0;
    carry.too_deep.erase(lane.track);
    return true;
  });
}

void Arranger::add_loss(const Event& event, Time now, Time until) {
  StreamState& stream = state_of(event.stream());
  const LaneId lane = loss_lane(event.stream(), stream);
  const Loss& loss = event.loss();
  end_blindness(stream, now);
  Time since = now;
  if (stream.decoder != nullptr) {
    // ftrace dates a loss by the event after it. The gap reaches back to the one before.
    if (until == now && loss.reason == LossReason::overwritten) since = stream.last;
    cut_schedule(stream, since);
  } else {
    cut_spans(event, stream, now, until);
  }
  const NameId reason = name_for(name_of(loss.reason));
  lanes_.add(lane, {since, loss.count.value_or(0), reason}, until);
  const bool stays_full = stream.decoder != nullptr && loss.reason == LossReason::full;
  if (growing_ != nullptr && until == now && (stays_full || loss.reason == LossReason::damaged)) {
    stream.blind_lane = lane;
    stream.blind_reason = reason;
  }
  stream.last = now;
}

}  // namespace weft::view
