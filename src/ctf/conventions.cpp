// Gives roles to fields by their names: CTF 1.8's special names, and those that tracers agree on.

#include <algorithm>

#include "ctf/metadata.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;

FieldClass* find_integer(const Root& root, std::string_view name) {
  if (!root) return nullptr;
  for (FieldClass& member : root->children) {
    if (member.is_integer() && member.shown_name() == name) return &member;
  }
  return nullptr;
}

bool give_role(const Root& root, std::string_view name, Role role) {
  FieldClass* member = find_integer(root, name);
  if (member != nullptr) member->roles |= bit_of(role);
  return member != nullptr;
}

void name_packet_header(Metadata& metadata) {
  const Root& header = metadata.packet_header;
  if (!header) return;
  give_role(header, "magic", Role::magic);
  give_role(header, "stream_id", Role::stream_class);
  give_role(header, "stream_instance_id", Role::stream_id);
  FieldClass* uuid = header->find("uuid");
  if (uuid != nullptr && uuid->kind == ClassKind::array && uuid->length == 16 &&
      uuid->element().kind == ClassKind::integer && uuid->element().length == 8 &&
      uuid->alignment == 8) {
    uuid->kind = ClassKind::blob;
    uuid->children.clear();
    uuid->roles = bit_of(Role::uuid);
  }
}

// A time field that is mapped to no clock counts on the only one.
std::string default_clock(Metadata& metadata) {
  if (metadata.clocks.empty()) metadata.clocks.push_back({.id = "default", .name = "default"});
  return metadata.clocks.front().id;
}

void give_clock_roles(const Root& root, std::string& clock) {
  if (!root) return;
  for_each_class(*root, [&](FieldClass& type) {
    if (type.clock.empty()) return;
    if (clock.empty()) clock = type.clock;
    if (type.clock == clock && !type.has(Role::end_time)) type.roles |= bit_of(Role::clock);
  });
}

void name_stream(Metadata& metadata, StreamClass& stream) {
  const Root& context = stream.packet_context;
  give_role(context, "packet_size", Role::packet_size);
  give_role(context, "content_size", Role::content_size);
  give_role(context, "events_discarded", Role::discarded);
  give_role(context, "packet_seq_num", Role::sequence);
  give_role(context, "timestamp_end", Role::end_time);
  // The event header decides which clock is the stream's.
  give_clock_roles(stream.event_header, stream.clock);
  give_clock_roles(context, stream.clock);
  give_clock_roles(stream.common_context, stream.clock);
  bool has_times = false;
  const auto name_time = [&](FieldClass& type) {
    if (type.clock.empty()) type.roles |= bit_of(Role::clock);
    has_times = true;
  };
  if (FieldClass* begin = find_integer(context, "timestamp_begin")) name_time(*begin);
  if (stream.event_header) {
    for_each_class(*stream.event_header, [&](FieldClass& type) {
      if (type.is_integer() && type.shown_name() == "id") type.roles |= bit_of(Role::event_id);
      if (type.is_integer() && type.shown_name() == "timestamp") name_time(type);
    });
  }
  if (has_times && stream.clock.empty()) stream.clock = default_clock(metadata);
}

StreamClass* stream_of(Metadata& metadata, const EventClass& event) {
  for (StreamClass& stream : metadata.streams) {
    if (stream.id == event.stream_class.value_or(metadata.streams.front().id)) return &stream;
  }
  return nullptr;
}

// The kernel's own number for the thread comes before a namespace's, also where only the switches
// have it.
bool name_thread(const Root& context, bool has_switches) {
  return give_role(context, "tid", Role::tid) ||
         (!has_switches && give_role(context, "vtid", Role::tid));
}

}  // namespace

void apply_conventions(Metadata& metadata) {
  if (metadata.version == 1) name_packet_header(metadata);
  const bool from_weft = metadata.from_exporter() || metadata.from_recorder();
  const bool has_switches = std::ranges::any_of(
      metadata.events, [](const EventClass& event) { return event.name == "sched_switch"; });

  std::vector<bool> has_thread;
  for (StreamClass& stream : metadata.streams) {
    if (metadata.version == 1) name_stream(metadata, stream);
    give_role(stream.packet_context, "cpu_id", Role::cpu);
    if (metadata.from_recorder()) give_role(stream.common_context, "pid_ns", Role::pid_ns);
    has_thread.push_back(name_thread(stream.common_context, has_switches));
  }
  for (EventClass& event : metadata.events) {
    StreamClass* stream = stream_of(metadata, event);
    if (stream == nullptr) continue;
    event.stream_class = stream->id;
    stream->events.push_back(&event);
    give_clock_roles(event.context, stream->clock);
    give_clock_roles(event.payload, stream->clock);
    if (from_weft) apply_weft_uri(event);
    if (has_thread[stream - metadata.streams.data()] || name_thread(event.context, has_switches))
      continue;
    give_role(event.payload, "perf_tid", Role::tid);
  }
  if (!metadata.from_lttng()) return;
  for (ClockClass& clock : metadata.clocks) clock.from_unix_epoch |= clock.name == "monotonic";
}

}  // namespace weft::ctf
