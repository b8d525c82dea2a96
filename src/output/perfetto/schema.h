#pragma once

#include <cstdint>

// The field numbers of the Perfetto messages that weft writes, with the names of its .proto files.
namespace weft::perfetto {

struct TraceMessage {
  enum : std::uint32_t { packet = 1 };
};

struct TracePacket {
  enum : std::uint32_t {
    ftrace_events = 1,
    process_tree = 2,
    clock_snapshot = 6,
    timestamp = 8,
    trusted_packet_sequence_id = 10,
    track_event = 11,
    interned_data = 12,
    sequence_flags = 13,
    system_info = 45,
    track_descriptor = 60,
    first_packet_on_sequence = 87,
    machine_id = 98,
  };
  static constexpr std::uint32_t kStateCleared = 1;
  static constexpr std::uint32_t kNeedsState = 2;
};

struct ClockSnapshot {
  enum : std::uint32_t { clocks = 1, primary_trace_clock = 2 };
};
struct Clock {
  enum : std::uint32_t { clock_id = 1, timestamp = 2 };
  static constexpr std::uint32_t kRealtime = 1;
  static constexpr std::uint32_t kBoottime = 6;
};

struct SystemInfo {
  enum : std::uint32_t { utsname = 1, num_cpus = 8, machine_name = 17 };
};
struct Utsname {
  enum : std::uint32_t { sysname = 1, version = 2, release = 3, machine = 4 };
};

struct ProcessTree {
  enum : std::uint32_t { processes = 1, threads = 2 };
};
struct TreeProcess {
  enum : std::uint32_t { pid = 1, cmdline = 3 };
};
struct TreeThread {
  enum : std::uint32_t { tid = 1, name = 2, tgid = 3 };
};

struct TrackDescriptor {
  enum : std::uint32_t {
    uuid = 1,
    name = 2,
    process = 3,
    thread = 4,
    parent_uuid = 5,
    counter = 8,
    disallow_merging_with_system_tracks = 9
  };
};
struct ProcessDescriptor {
  enum : std::uint32_t { pid = 1, process_name = 6 };
};
struct ThreadDescriptor {
  enum : std::uint32_t { pid = 1, tid = 2, thread_name = 5 };
};

struct TrackEvent {
  enum : std::uint32_t {
    category_iids = 3,
    debug_annotations = 4,
    type = 9,
    name_iid = 10,
    track_uuid = 11,
    counter_value = 30,
    double_counter_value = 44,
    flow_ids = 47,
    terminating_flow_ids = 48,
  };
  enum class Type : std::uint8_t { slice_begin = 1, slice_end = 2, instant = 3, counter = 4 };
};

struct DebugAnnotation {
  enum : std::uint32_t {
    name_iid = 1,
    bool_value = 2,
    uint_value = 3,
    int_value = 4,
    double_value = 5,
    string_value = 6,
    pointer_value = 7,
    name = 10,
    dict_entries = 11,
    array_values = 12,
  };
};

enum class InternedData : std::uint8_t {
  event_categories = 1,
  event_names = 2,
  debug_annotation_names = 3,
};
struct InternedString {
  enum : std::uint32_t { iid = 1, name = 2 };
};

struct FtraceEventBundle {
  enum : std::uint32_t { cpu = 1, event = 2, lost_events = 3 };
  static constexpr std::int32_t kMostCpus = 1024;  // the importer refuses the rest
};

struct FtraceEvent {
  enum : std::uint32_t {
    timestamp = 1,
    pid = 2,
    sched_switch = 4,
    cpu_frequency = 11,
    cpu_idle = 13,
    sched_wakeup = 17,
    sched_waking = 20,
    softirq_entry = 24,
    softirq_exit = 25,
    irq_handler_entry = 36,
    irq_handler_exit = 37,
    sched_wakeup_new = 114,
    task_newtask = 235,
    task_rename = 236,
    sched_process_free = 240,
    generic = 327,
    sys_enter = 329,
    sys_exit = 330,
  };
};
struct SchedSwitch {
  enum : std::uint32_t {
    prev_comm = 1,
    prev_pid,
    prev_prio,
    prev_state,
    next_comm,
    next_pid,
    next_prio
  };
};
struct GenericEvent {
  enum : std::uint32_t { event_name = 1, field = 2 };
};
struct GenericField {
  enum : std::uint32_t { name = 1, str_value = 3, int_value = 4, uint_value = 5 };
};

}  // namespace weft::perfetto
