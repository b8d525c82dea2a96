#include "output/perfetto/machine_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "event/final_loss.h"
#include "model/spans.h"

namespace weft::perfetto {
namespace {

using Type = TrackEvent::Type;

// Of all a peer's CPUs. A counter keeps its value until the next, so each covers its whole stretch.
std::vector<ErrorSteps::Step> largest_bounds(const Machine& peer, std::int64_t first,
                                             std::int64_t last) {
  const auto lists = std::span(peer.clock->errors).first(peer.clock->cpus.size());
  std::set<std::int64_t> times{first, last};
  for (const ErrorSteps& errors : lists) {
    for (const ErrorSteps::Step& step : errors.steps)
      times.insert(std::clamp(step.from, first, last));
  }
  std::vector<ErrorSteps::Step> steps;
  for (auto next = times.begin(); next != times.end();) {
    ErrorSteps::Step& step = steps.emplace_back(ErrorSteps::Step{*next++});
    for (const ErrorSteps& errors : lists) {
      for (const std::int64_t ts : {step.from, next == times.end() ? last : *next - 1})
        step.error_ns = std::max(step.error_ns, errors.at(ts).value_or(0));
    }
  }
  return steps;
}

KernelFacts kernel_of_machine(const Timeline& timeline, std::size_t machine) {
  for (const Part& part : timeline.parts) {
    if (part.machine != machine) continue;
    if (KernelFacts facts = kernel_of(*part.trace, {}); !facts.release.empty()) return facts;
  }
  return {};
}

void write_flow(Message& message, Flow flow) {
  if (flow.id != 0)
    message.add_fixed(flow.ends ? TrackEvent::terminating_flow_ids : TrackEvent::flow_ids, flow.id);
}

const Field* counter_value_of(const EventType& type) {
  const Field* value = type.kind == Kind::counter ? type.find_field("value") : nullptr;
  if (value == nullptr) return nullptr;
  return value->type != Value::Type::null && value->type < Value::Type::text ? value : nullptr;
}

}  // namespace

MachineWriter::MachineWriter(TraceFile& file, const Timeline& timeline, std::size_t machine,
                             std::uint32_t id, std::optional<std::int64_t> wall_at_zero)
    : machine_(timeline.machines[machine]),
      facts_(kernel_of_machine(timeline, machine)),
      sequence_(file, id),
      tracks_(sequence_),
      kernel_(timeline, sequence_, tracks_, has_plain_states(facts_.release)) {
  std::uint32_t cpu_count = 0;
  for (const Part& part : timeline.parts) {
    if (part.machine != machine) continue;
    tracks_.learn_from(part);
    crossing_names_.merge(crossing_names(*part.trace));
    cpu_count = std::max(cpu_count, part.trace->cpu_count);
  }
  write_clocks(wall_at_zero);
  write_system(cpu_count);
}

// The timeline is called the boot clock, since the importer takes kernel events to be on that one.
void MachineWriter::write_clocks(std::optional<std::int64_t> wall_at_zero) {
  sequence_.write_packet([&](Message& packet) {
    Message snapshot(packet, TracePacket::clock_snapshot);
    const auto add_clock = [&](std::uint32_t id, std::uint64_t reading) {
      Message clock(snapshot, ClockSnapshot::clocks);
      clock.add_integer(Clock::clock_id, id);
      clock.add_integer(Clock::timestamp, reading);
    };
    add_clock(Clock::kBoottime, 0);
    if (wall_at_zero) add_clock(Clock::kRealtime, *wall_at_zero);
    snapshot.add_integer(ClockSnapshot::primary_trace_clock, Clock::kBoottime);
  });
}

void MachineWriter::write_system(std::uint32_t cpu_count) {
  sequence_.write_packet([&](Message& packet) {
    Message info(packet, TracePacket::system_info);
    {
      Message names(info, SystemInfo::utsname);
      names.add_text(Utsname::sysname, "Linux");
      if (facts_.release.empty()) names.add_text(Utsname::version, "(release not recorded)");
      names.add_text(Utsname::release,
                     facts_.release.empty() ? kFirstPlainRelease : facts_.release);
      if (!facts_.machine.empty()) names.add_text(Utsname::machine, facts_.machine);
    }
    if (cpu_count != 0) info.add_integer(SystemInfo::num_cpus, cpu_count);
    if (!machine_.label().empty()) info.add_text(SystemInfo::machine_name, machine_.label());
  });
}

MachineWriter::Style& MachineWriter::style_of(const EventType& type) {
  return styles_.get(&type, [&] {
    return Style{
        tracks_.name_of(type.name), Annotator(type, sequence_), counter_value_of(type),
        type.find_field(Field::Role::span_id) != nullptr || crossing_names_.contains(type.name)};
  });
}

void MachineWriter::add(const Event& event, const Thread& author) {
  first_ts_ = std::min(first_ts_, event.ts);
  last_ts_ = std::max(last_ts_, event.ts);
  const Kind kind = event.type->kind;
  if (kind == Kind::begin || kind == Kind::end) return;
  if (kind == Kind::lost) write_loss(event);
  if (KernelWriter::can_write(event.stream())) return kernel_.add(event, author);
  if (kind == Kind::lost) return;
  Style& style = style_of(*event.type);
  if (style.counter_value != nullptr) return write_counter(event, author, style);
  tracks_.write(tracks_.of_thread(author, event.ts), Type::instant, style.name, event.ts,
                [&](Message& message) { style.annotator.write(event, message); });
}

void MachineWriter::write_counter(const Event& event, const Thread& author, const Style& style) {
  const Value value = event.type->read(event, *style.counter_value, scratch_);
  Track& track = tracks_.of_counter(author, event, style.name);
  tracks_.write(track, Type::counter, {}, event.ts, [&](Message& message) {
    if (value.type == Value::Type::real32 || value.type == Value::Type::real64) {
      message.add_double(TrackEvent::double_counter_value, value.as_real());
    } else {
      message.add_integer(TrackEvent::counter_value, value.as_signed());
    }
  });
}

Track& MachineWriter::begin(const Event& event, const Thread& author, Flow flow) {
  Style& style = style_of(*event.type);
  Track* track = &tracks_.of_thread(author, event.ts);
  // Threads of two traces or pid namespaces can have one number, and their spans need not nest.
  const std::uint64_t owner =
      std::uint64_t{event.stream().trace->index} << 32 | static_cast<std::uint32_t>(event.tid);
  if (style.may_overlap || (track->open_slices != 0 && track->owner != owner))
    track = &tracks_.take_lane(author, event, style.name);
  track->owner = owner;
  tracks_.write(*track, Type::slice_begin, style.name, event.ts, [&](Message& message) {
    style.annotator.write(event, message);
    write_flow(message, flow);
  });
  return *track;
}

void MachineWriter::add_transfer(const Transfer& transfer, Flow flow) {
  // The copy forgets the track's last time, which an instant need not follow.
  Track track{tracks_.of_thread(*transfer.thread, transfer.ts).uuid};
  tracks_.write(track, Type::instant, tracks_.plain_name(transfer.is_send ? "send" : "receive"),
                transfer.ts, [&](Message& message) { write_flow(message, flow); });
}

void MachineWriter::end(Track& track, const Event& event) {
  Style& style = style_of(*event.type);
  tracks_.write(track, Type::slice_end, {}, event.ts,
                [&](Message& message) { style.annotator.write(event, message); });
}

void MachineWriter::abandon(Track& track, std::int64_t ts) {
  tracks_.write(track, Type::slice_end, {}, ts, [](Message& message) {
    annotate(message, "weft_unmatched", text_value("its end is missing"));
  });
}

void MachineWriter::end_without_begin(const Event& event, const Thread& author) {
  Style& style = style_of(*event.type);
  tracks_.write(tracks_.of_thread(author, event.ts), Type::instant, style.name, event.ts,
                [&](Message& message) {
                  style.annotator.write(event, message);
                  annotate(message, "weft_unmatched", text_value("its begin is missing"));
                });
}

void MachineWriter::write_loss(const Event& event) {
  const Stream& stream = event.stream();
  const Loss& loss = event.loss();
  Track& track = *loss_tracks_.get(&stream, [&] {
    std::string name = fmt::format("Lost {} events", name_of(stream.domain));
    if (stream.cpu != kNoCpu) name += fmt::format(", CPU {}", stream.cpu);
    return &tracks_.make(name);
  });
  const bool is_final = is_final_damage(event);
  const bool lasts = is_final || loss.until > event.ts;
  tracks_.write(track, lasts ? Type::slice_begin : Type::instant, tracks_.name_of(event.type->name),
                event.ts, [&](Message& message) {
                  if (loss.count)
                    annotate(message, "count", {Value::Type::unsigned_integer, *loss.count});
                  annotate(message, "reason", text_value(name_of(loss.reason)));
                });
  if (lasts && !is_final) tracks_.write(track, Type::slice_end, {}, loss.until);
}

void MachineWriter::write_peer_notes() {
  if (!machine_.is_synchronised()) {
    Track& track = tracks_.make(machine_.label());
    tracks_.write(track, Type::slice_begin, tracks_.name_of("not synchronised"), first_ts_,
                  [&](Message& message) {
                    annotate(message, "reason", text_value(machine_.unsynchronised));
                  });
    tracks_.write(track, Type::slice_end, {}, last_ts_);
  }
  if (!machine_.ended_early.empty()) {
    tracks_.write(
        tracks_.make(machine_.label()), Type::instant, tracks_.name_of("ended early"), last_ts_,
        [&](Message& message) { annotate(message, "reason", text_value(machine_.ended_early)); });
  }
  if (!machine_.clock || !machine_.error_ns(first_ts_)) return;
  Track& track = tracks_.make(machine_.name + " error_ns", nullptr, true);
  for (const ErrorSteps::Step& step : largest_bounds(machine_, first_ts_, last_ts_)) {
    tracks_.write(track, Type::counter, {}, step.from, [&](Message& message) {
      message.add_integer(TrackEvent::counter_value, step.error_ns);
    });
  }
}

void MachineWriter::finish() {
  kernel_.finish();
  samples_.finish();
  if (first_ts_ <= last_ts_) write_peer_notes();
}

}  // namespace weft::perfetto
