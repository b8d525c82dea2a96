#include "view/arranger.h"

#include <bit>

#include "model/gaps.h"

namespace weft::view {
namespace {

constexpr std::uint32_t kSoftRow = 0;
constexpr std::uint32_t kHardRow = 1;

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

std::int32_t shown_pid(const auto& thread) {
  return thread.pid != kNoThread ? thread.pid : thread.vpid;
}

}  // namespace

Arranger::Arranger(const Timeline& timeline, ThreadDirectory& directory, const Layout& layout,
                   Layout* growing, SpanTable* table, Lanes& lanes, const Model::Checkpoint& from)
    : timeline_(timeline),
      layout_(layout),
      growing_(growing),
      table_(table),
      lanes_(lanes),
      model_(timeline, directory, *this, from) {
  model_.spans.for_each_open([&](const Span& span) {
    if (span.has_id && layout.lanes[span.tag].row == kMostRows) ++rowless_[span.tag];
  });
  if (growing == nullptr) return;
  model_.threads.on_change = [this](ThreadId thread) { describe(track_of(thread), thread); };
}

TrackId Arranger::track_for(TrackKey key) {
  return growing_ != nullptr ? growing_->add(key) : layout_.find(key);
}

NameId Arranger::name_for(std::string_view name) {
  return growing_ != nullptr ? growing_->add(name) : layout_.find(name);
}

inline Arranger::StreamState& Arranger::state_of(const Stream& stream) {
  return streams_.get(&stream, [&] {
    const Part& part = timeline_.part_of(stream);
    return StreamState{&part,
                       stream.domain == Domain::kernel ? &model_.scheduler_of(part) : nullptr};
  });
}

[[gnu::always_inline]] inline TrackId Arranger::cpu_track(std::int32_t cpu) {
  StreamState& stream = *step_.stream;
  if (stream.cpu != cpu || stream.cpu_track == kNowhere) [[unlikely]] {
    const auto machine = static_cast<std::uint32_t>(stream.part->machine);
    stream.cpu = cpu;
    stream.cpu_track = cpus_.get(writer_of(machine, cpu), [=, this] {
      return track_for({TrackKind::cpu, machine, cpu});
    });
  }
  return stream.cpu_track;
}

// A ThreadId depends on which events a reading skips, and so is no part of the key.
[[gnu::always_inline]] inline TrackId Arranger::track_of(ThreadId thread) {
  if (thread < threads_.size() && threads_[thread] != kNowhere) [[likely]] {
    return threads_[thread];
  }
  return find_track(thread);
}

[[gnu::noinline]] TrackId Arranger::find_track(ThreadId thread) {
  threads_.resize(model_.threads.all().size());
  const ThreadInfo& info = model_.threads[thread];
  const auto machine = static_cast<std::uint32_t>(timeline_.parts[info.part].machine);
  const std::size_t tracks_before = layout_.tracks.size();
  threads_[thread] = track_for(
      {TrackKind::thread, machine, info.tid, info.inner_to.value_or(0), kNowhere, info.generation});
  if (layout_.tracks.size() != tracks_before) growing_->tracks.back().since = step_.open.begin;
  if (growing_ != nullptr) describe(threads_[thread], thread);
  return threads_[thread];
}

[[gnu::always_inline]] inline TrackId Arranger::track_of_author(const Stream& stream) {
  const Thread& author = *step_.author;
  if (author.index >= authors_.size()) [[unlikely]] {
    authors_.resize(author.index + 1);
  }
  KnownAuthor& known = authors_[author.index];
  if (known.thread_count != model_.threads.all().size() || known.part != stream.trace->index)
      [[unlikely]] {
    const TrackId track = track_of(model_.threads.id_of(stream, author));
    known = {track, stream.trace->index, model_.threads.all().size()};
  }
  return known.track;
}

void Arranger::describe(TrackId track, ThreadId thread) {
  growing_->name_thread(track, model_.threads[thread].comm);
  growing_->put_in_process(track, shown_pid(model_.threads[thread]));
}

TrackId Arranger::shared_track(TrackKind kind) {
  KnownAuthor& known = authors_[step_.author->index];
  if (std::exchange(known.shared_rule, step_.rule) == step_.rule) return known.shared;
  // Types stay in one trace, and only a counter's or a span's have such a track.
  return known.shared =
             shared_.get(std::uint64_t{step_.author->index} << 32 | step_.rule->number, [&] {
               const Part& part = *step_.stream->part;
               const TrackId track = track_for({kind, static_cast<std::uint32_t>(part.machine),
                                                static_cast<std::int32_t>(part.trace->index),
                                                step_.author->process, step_.rule->name});
               if (growing_ != nullptr) growing_->put_in_process(track, shown_pid(*step_.author));
               return track;
             });
}

[[gnu::always_inline]] inline void Arranger::mark(TrackId track) {
  if (!step_.open.hidden)
    lanes_.mark(lane_for(track, LaneKind::marks), step_.open.begin, step_.open.name);
}

// A span's tag is its lane. Two traces may have one thread, and then its spans need not nest.
[[gnu::flatten]] void Arranger::begin(Span& span, const Event& event) {
  span.tag = kNowhere;
  if (table_ != nullptr) table_->name(span, event);
  if (lanes_.effects != nullptr && !step_.open.hidden) [[unlikely]] {
    lanes_.effects->begun = span;
  }
  if (span.extent != Span::Extent::open) return;
  const TrackId track = span.has_id ? shared_track(TrackKind::async) : step_.thread;
  for (std::uint32_t row = span.has_id ? 0 : span.depth; row < kMostRows; ++row) {
    const LaneId lane = lane_for(track, LaneKind::spans, row);
    if (lanes_.open_on(lane)) continue;
    lanes_.open(span.tag = lane, step_.open.begin, step_.open.name, step_.open.hidden);
    step_.is_placed = true;
    return;
  }
  if (span.has_id && !step_.open.hidden)
    count_rowless(span.tag = lane_for(track, LaneKind::spans, kMostRows), 1);
}

// The extra row's item is no event's own, so it is kept out of the effects.
[[gnu::noinline]] void Arranger::count_rowless(LaneId lane, int change) {
  Effects* const effects = std::exchange(lanes_.effects, nullptr);
  const std::size_t count = rowless_[lane] += change;
  if (count == 0) lanes_.close(lane, step_.open.begin);
  if (count == 1 && change > 0)
    lanes_.open(lane, step_.open.begin, name_for("more spans, with no row"));
  lanes_.effects = effects;
}

[[gnu::flatten]] void Arranger::end(const Span& span, const Event& event) {
  if (table_ != nullptr) table_->add(span, event);
  if (lanes_.effects != nullptr) [[unlikely]] {
    lanes_.effects->ended.push_back(span);
  }
  if (span.tag == kNowhere) return;
  if (span.has_id && layout_.lanes[span.tag].row == kMostRows) return count_rowless(span.tag, -1);
  step_.is_placed = span.extent == Span::Extent::whole;
  lanes_.close(span.tag, step_.open.begin, !step_.is_placed);
}

void Arranger::set_counter(const Event& event) {
  if (step_.rule->value == nullptr || step_.open.hidden) return;
  const auto value = number_in(event.type->read(event, *step_.rule->value, scratch_));
  if (!value) return;
  const TrackId track = shared_track(TrackKind::counter);
  if (growing_ != nullptr && std::isfinite(*value)) {
    Track& counter = growing_->tracks[track];
    growing_->version += *value < counter.least || *value > counter.most ? 1 : 0;
    counter.least = std::min(counter.least, *value);
    counter.most = std::max(counter.most, *value);
  }
  lane_for(step_.thread, LaneKind::marks);  // so that its thread has a track to be named by
  const LaneId lane = lane_for(track, LaneKind::counter);
  lanes_.close(lane, step_.open.begin);
  lanes_.open(lane, step_.open.begin, kNowhere, false, std::bit_cast<std::uint64_t>(*value));
  step_.is_placed = true;
}

[[gnu::always_inline]] inline void Arranger::add_program_event(const Event& event) {
  const Kind kind = event.type->kind;
  if (kind == Kind::instant && event.tid == kNoThread) return mark(cpu_track(event.stream().cpu));
  step_.thread = track_of_author(event.stream());
  step_.is_placed = false;
  if (growing_ != nullptr) {
    Track& track = growing_->tracks[step_.thread];
    track.own_events += kind != Kind::counter && !step_.rule->has_id;
    const std::uint64_t writer = writer_of(event.stream().trace->index, event.tid);
    if (std::exchange(track.last_writer, writer) != writer &&
        std::ranges::find(track.writers, writer) == track.writers.end()) [[unlikely]] {
      track.writers.push_back(writer);
    }
  }
  if (lanes_.effects != nullptr) [[unlikely]] {
    lanes_.effects->thread = step_.thread;
  }
  // A thread may write nothing else, and must still be seen.
  const bool is_on_another_track = step_.rule->has_id;
  if (is_on_another_track) mark(step_.thread);
  if (kind == Kind::counter) {
    set_counter(event);
  } else if (kind != Kind::instant) {
    model_.spans.add(event, !step_.open.hidden);
  }
  if (!step_.is_placed && !is_on_another_track) mark(step_.thread);
}

// What the user's filter hides gets no lane.
[[gnu::always_inline]] inline void Arranger::replace(TrackId track, LaneKind kind,
                                                     std::uint32_t row, NameId name) {
  const LaneId lane =
      step_.open.hidden ? layout_.tracks[track].lane(kind, row) : lane_for(track, kind, row);
  lanes_.close(lane, step_.open.begin, true);
  if (!step_.open.hidden) lanes_.open(lane, step_.open.begin, name);
}

// `cpu` is where the event happened.
inline void Arranger::draw_stints(TrackId cpu) {
  Scheduler& scheduler = *step_.stream->scheduler;
  // Streams that do not say their CPU share a track, where their threads would overlap.
  const auto track_of_cpu = [&](CpuId id) {
    const std::int32_t number = scheduler.cpus()[id].number;
    return number >= 0 ? cpu_track(number) : kNowhere;
  };
  for (const Stint& stint : scheduler.stints()) {
    if ((!is_known(stint.believed) && !is_known(stint.next)) || stint.goes_on()) continue;
    const TrackId thread = track_of(stint.thread);
    const auto close = [&](LaneId lane) __attribute__((always_inline)) {
      if (stint.state != stint.believed) lanes_.hide(lane);
      lanes_.close(lane, step_.open.begin, stint.end == Stint::End::gap);
    };
    if (is_known(stint.believed)) close(layout_.tracks[thread].lane(LaneKind::state));
    if (stint.believed == ThreadState::running) {
      const LaneId lane = layout_.tracks[track_of_cpu(stint.cpu)].lane(LaneKind::running);
      if (lanes_.open_on(lane).name == thread) close(lane);
    }
    if (stint.next == ThreadState::running) {
      replace(thread, LaneKind::state, 0, kRunning);
      if (const TrackId on = track_of_cpu(scheduler.cpu()))
        replace(on, LaneKind::running, 0, thread);
    } else if (stint.next == ThreadState::runnable) {
      replace(thread, LaneKind::state, 0, kRunnable);
    } else if (stint.next == ThreadState::blocked) {
      const bool is_deep = scheduler.status_of(stint.thread).letter == 'D';
      replace(thread, LaneKind::state, 0, is_deep ? kBlocked : kSleeping);
    }
    if (lanes_.effects != nullptr && stint.end == Stint::End::wakeup && !step_.open.hidden) {
      const bool is_thread = stint.waker.kind == Actor::Kind::thread;
      lanes_.effects->waker = is_thread ? track_of(stint.waker.id) : cpu;
      lanes_.effects->woken = thread;
    }
  }
}

// A stall is known only once it is over. Each kind has its own row, since kinds may overlap.
[[gnu::noinline]] void Arranger::draw_stall(const Stall& stall, std::int64_t end) {
  const Time now = step_.open.begin;
  Time length = 0;
  if (step_.open.hidden || __builtin_sub_overflow(end, stall.begin, &length)) return;
  const LaneId lane =
      lane_for(track_of(stall.thread), LaneKind::stalls, static_cast<std::uint32_t>(stall.kind));
  lanes_.open(lane, now - std::clamp<Time>(length, 0, now), name_for(name_of(stall.kind)));
  lanes_.close(lane, now);
}

inline void Arranger::add_kernel_event(const Event& event) {
  Scheduler& scheduler = *step_.stream->scheduler;
  const KernelAction& action = scheduler.add(event, *step_.rule->meaning);
  const bool has_thread = event.tid > 0 || (action.tid > 0 && scheduler.thread() != kNoThreadId);
  const TrackId author = event.tid > 0 ? track_of_author(event.stream()) : kNowhere;
  const auto thread = [&] { return event.tid > 0 ? author : track_of(scheduler.thread()); };
  const TrackId cpu = cpu_track(action.cpu);
  for (const Stall& stall : scheduler.stalls()) draw_stall(stall, event.ts);
  if (lanes_.effects != nullptr && has_thread) [[unlikely]] {
    lanes_.effects->thread = thread();
  }
  draw_stints(cpu);
  const Meaning meaning = action.meaning;
  const bool is_soft = meaning == Meaning::softirq_entry || meaning == Meaning::softirq_exit;
  const std::uint32_t row = is_soft ? kSoftRow : kHardRow;
  if (meaning == Meaning::irq_exit || meaning == Meaning::vector_exit ||
      meaning == Meaning::softirq_exit) {
    lanes_.close(layout_.tracks[cpu].lane(LaneKind::irq, row), step_.open.begin);
  } else if (meaning == Meaning::irq_entry || meaning == Meaning::vector_entry || is_soft) {
    const std::uint64_t key = std::uint64_t{event.stream().trace->index * 2 + row} << 32;
    const NameId name = irq_names_.get(key | action.number, [&] {
      return name_for(is_soft ? "softirq " + softirq_name(action.number)
                              : "irq " + scheduler.decoder().irq_name(action.number));
    });
    if (action.cpu != kNoCpu) replace(cpu, LaneKind::irq, row, name);
  } else if (meaning != Meaning::task_switch && !action.is_wakeup() && has_thread) {
    return mark(thread());
  }
  mark(cpu);
}

void Arranger::add(const Event& event, const Thread& author, Time now, bool wanted) {
  StreamState& stream = state_of(event.stream());
  const TypeRule& rule = rules_.get(event.type, [&] {
    const EventType& type = *event.type;
    return TypeRule{static_cast<std::uint32_t>(rules_.values().size()), name_for(type.name),
                    type.find_field(Field::Role::span_id) != nullptr, type.find_field("value"),
                    stream.scheduler ? &stream.scheduler->decoder().rule_of(type) : nullptr};
  });
  step_.stream = &stream;
  step_.author = &author;
  step_.rule = &rule;
  step_.open = {now, 0, rule.name, !wanted};
  stream.scheduler != nullptr ? add_kernel_event(event) : add_program_event(event);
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

std::vector<Time> Arranger::finish(Time end) {
  model_.spans.for_each_open([&](const Span& span) { table_->add_open(span); });
  std::vector<Time> times(timeline_.machines.size());
  for (StreamState& stream : streams_.values()) {
    end_blindness(stream, end);
    times[stream.part->machine] = std::max(times[stream.part->machine], stream.last);
  }
  return times;
}

LaneId Arranger::loss_lane(const Stream& stream) {
  return loss_lanes_.get(&stream, [&] {
    const TrackId cpu = cpu_track(stream.cpu);
    const auto rows = static_cast<std::uint32_t>(layout_.tracks[cpu].rows(LaneKind::losses));
    for (std::uint32_t row = 0; row < rows; ++row) {
      const LaneId lane = layout_.tracks[cpu].lane(LaneKind::losses, row);
      if (layout_.lanes[lane].stream == &stream) return lane;
    }
    return growing_ != nullptr ? growing_->add(Lane{cpu, LaneKind::losses, rows, &stream})
                               : kNowhere;
  });
}

LaneId Arranger::add_loss(const Event& event, Time now, Time until) {
  StreamState& stream = state_of(event.stream());
  step_ = {.stream = &stream, .open = {now}};
  const LaneId lane = loss_lane(event.stream());
  const Loss& loss = event.loss();
  end_blindness(stream, now);
  if (stream.scheduler != nullptr) {
    const TrackId cpu = cpu_track(stream.scheduler->add(event).cpu);
    draw_stints(cpu);
    for (const std::uint32_t row : {kSoftRow, kHardRow}) {
      lanes_.close(layout_.tracks[cpu].lane(LaneKind::irq, row), now, true);
    }
  } else {
    model_.spans.add(event, true);
  }
  const NameId reason = name_for(name_of(loss.reason));
  lanes_.add_loss(lane, {now, loss.count.value_or(0), reason}, until);
  const bool stays_full = stream.scheduler != nullptr && loss.reason == LossReason::full;
  const bool has_no_end = is_final_damage(event) || loss.until <= recorded_time_of(event);
  if (growing_ != nullptr && has_no_end && (stays_full || loss.reason == LossReason::damaged)) {
    stream.blind_lane = lane;
    stream.blind_reason = reason;
  }
  stream.last = now;
  return lane;
}

}  // namespace weft::view
