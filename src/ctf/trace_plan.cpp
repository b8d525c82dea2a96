#include "ctf/trace_plan.h"

#include "base/error.h"
#include "ctf/time_scale.h"

namespace weft::ctf {
namespace {

// Ids are dense in practice; this keeps the table small when they are not.
constexpr std::uint64_t kSpareShortcuts = 256;

StreamPlan::Shortcut make_shortcut(const EventPlan& plan, std::endian order) {
  const BodyLayout* layout = plan.body().layout();
  if (layout == nullptr) return {};
  constexpr std::uint32_t kVariable = StreamPlan::Shortcut::kVariable;
  StreamPlan::Shortcut shortcut{
      .plan = &plan,
      .size = plan.body().alignment() <= 8 ? layout->size().value_or(kVariable) : kVariable,
      .alignment_mask = (plan.body().alignment() - 1) / 8,
      .no_tid = UINT32_MAX};
  for (const BodyLayout::Place& place : layout->places()) {
    if (place.type->has(Role::pid_ns)) {
      // As the recorder writes it, it is the top byte of the thread's four.
      const BitField vtid{place.offset - 3, 0, low_bits(kPidNamespaceShift)};
      if (shortcut.tid != vtid || shortcut.tid_run != place.run || place.size != 1) return {};
      shortcut.tid.mask = UINT32_MAX;
    }
    if (!place.type->has(Role::tid)) continue;
    const std::optional<BitField> tid = BitField::of(*place.type, 8 * place.offset, order);
    if (!tid || (place.type->is_signed && place.type->length < 32)) return {};
    shortcut.tid = *tid;
    shortcut.tid_run = place.run;
    shortcut.no_tid = 0;
  }
  return shortcut;
}

}  // namespace

void StreamPlan::add(const EventPlan& plan, std::uint64_t shortcut_ids) {
  const std::uint64_t id = plan.event_class().id;
  events.insert_or_assign(id, Entry{&plan.event_class(), &plan});
  if (id >= shortcut_ids) return;
  shortcuts.resize(std::max<std::size_t>(shortcuts.size(), id + 1));
  shortcuts[id] = make_shortcut(plan, header.order);
}

TracePlan::TracePlan(Metadata metadata, std::size_t first_index)
    : metadata_(std::move(metadata)),

      from_weft_(metadata_.from_exporter() || metadata_.from_recorder()) {
  const std::string prefix = line_prefix(metadata_);
  std::size_t fields = 0;
  for (const StreamClass& stream : metadata_.streams) {
    // Each event's plan has its own copy of these.
    for (const Root* root :
         {&stream.packet_context, &stream.event_header, &stream.common_context}) {
      if (*root) for_each_class(**root, [&](const FieldClass&) { fields += stream.events.size(); });
    }
    fields += stream.events.size() * (prefix.size() / sizeof(FieldClass));
    if (fields > 4 * kMostFieldClasses)
      fail("its events have more context fields than the limit of {}", 4 * kMostFieldClasses);
    add_stream(stream, prefix);
  }
  for (EventPlan& plan : events_) {
    plan.index = static_cast<std::uint32_t>(first_index + types_.size());
    types_.push_back(&plan);
  }
}

void TracePlan::add_stream(const StreamClass& stream_class, const std::string& prefix) {
  StreamPlan& stream = streams_.emplace_back();
  stream.stream_class = &stream_class;
  if (const ClockClass* clock = metadata_.find_clock(stream_class.clock)) {
    const std::optional<std::int64_t> offset = clock_offset(*clock);
    stream.frequency = clock->frequency;
    stream.zero = offset.value_or(0);
    __builtin_sub_overflow(stream.zero, metadata_.env_integer("weft_to_wall").value_or(0),
                           &stream.zero);
    if (!offset) {
      metadata_.warnings.push_back(fmt::format(
          "the offset of the clock `{}` does not fit 64 bits of nanoseconds, and is ignored",
          clock->name));
    }
  }
  stream.header = HeaderLayout::compile(stream_class.event_header.get());

  for (const EventClass* event : stream_class.events) {
    if (!event->error.empty()) {
      stream.events.emplace(event->id, StreamPlan::Entry{event, nullptr});
      metadata_.warnings.push_back(
          fmt::format("the event `{}` cannot be read: {}", event->name, event->error));
      continue;
    }
    stream.add(events_.emplace_back(stream_class, *event, prefix),
               4 * stream_class.events.size() + kSpareShortcuts);
  }
}

ClockInfo TracePlan::clock_info(const StreamPlan* stream) const {
  const ClockClass* clock =
      stream != nullptr ? metadata_.find_clock(stream->stream_class->clock) : nullptr;
  if (clock == nullptr) return {.in_nanoseconds = false, .has_times = false};
  ClockInfo info{.name = clock->name,
                 .boot_id = clock->uid,
                 .in_nanoseconds = metadata_.find_env("weft_bare_count") == nullptr,
                 .zero = stream->zero};
  if (clock->name == "monotonic" && metadata_.from_lttng()) info.name = "mono";
  if (metadata_.find_env("weft_clock") != nullptr) info.name = metadata_.env_text("weft_clock");
  if (metadata_.find_env("weft_to_wall") != nullptr) {
    info.to_wall = metadata_.env_integer("weft_to_wall");
    info.wall_steps = decode_wall_steps(metadata_.env_text("weft_wall_steps"));
  } else if (clock->from_unix_epoch && clock_offset(*clock)) {
    info.to_wall = 0;
  }
  return info;
}

std::string TracePlan::host() const {
  for (const char* key : {"weft_host", "hostname", "host"}) {
    if (const EnvEntry* entry = metadata_.find_env(key)) return entry->value;
  }
  return {};
}

const StreamPlan* TracePlan::find_stream(std::optional<std::uint64_t> id) const {
  for (const StreamPlan& stream : streams_) {
    if (!id || stream.stream_class->id == *id) return &stream;
  }
  return nullptr;
}

}  // namespace weft::ctf
