#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "clock/scale.h"
#include "event/trace.h"

// The options of a trace.dat. In version 7 they share their ids with sections.
namespace weft::dat {

enum class OptionId : std::uint16_t {
  done = 0,
  date = 1,
  cpu_stat = 2,
  buffer = 3,
  trace_clock = 4,
  uname = 5,
  hook = 6,
  offset = 7,
  cpu_count = 8,
  version = 9,
  proc_maps = 10,
  trace_id = 11,
  time_shift = 12,
  guest = 13,
  tsc2nsec = 14,
  strings = 15,
  header_info = 16,
  ftrace_events = 17,
  event_formats = 18,
  kallsyms = 19,
  printk = 20,
  cmdlines = 21,
  buffer_text = 22,
  btf_file = 23,
  last_boot_info = 24,
  modules_file = 25,

  // weft's own, as text. Other readers skip ids that they do not know.
  origin_offset = 0x7700,  // the part of OFFSET that stands in for TSC2NSEC's offset
  task_table = 0x7701,     // not text: see task_table.h
  boot_id = 0x7702,
  tgids = 0x7703,       // lines of "TID TGID", as in saved_tgids
  peer = 0x7704,        // in a peer's file: how it was synchronised, as in a recording's peers.json
  superseded = 0x7705,  // was an option that a later one replaces
  exported = 0x7706,    // `weft export` made the file from another, so it may be replaced
  wall_steps = 0x7707,  // beside DATE: see encode_wall_steps
};

// As the man pages spell it; empty for an id that weft does not know.
std::string_view name_of(OptionId id);

struct Option {
  OptionId id = OptionId::done;
  std::string payload;  // in the file's byte order
};

// For cpu_stat, uname, hook, version, proc_maps, boot_id and tgids.
Option text_option(OptionId id, std::string_view text);
Option trace_id_option(std::uint64_t id, std::endian order = std::endian::native);
Option guest_option(const Guest& guest, std::endian order);
// `to_wall` is Unix time less the converted time, in ns. The file keeps whole microseconds, and
// every reader then prints Unix times.
Option date_option(std::int64_t to_wall);

// Makes times count nanoseconds from `origin`: a TSC2NSEC, and the OFFSET that gives the same
// times, a few ns later, in trace-cmd, which ignores TSC2NSEC's offset. For a clock that counts
// nanoseconds already, pass Scale{}.
std::vector<Option> origin_options(Scale scale, Ticks origin,
                                   std::endian order = std::endian::native);
// KernelShark takes the time 0 for "none", and then misorders the CPUs. This makes the times of an
// origin a little later for all readers but weft, unless the options do so already.
void keep_clear_of_zero(std::vector<Option>& options);

}  // namespace weft::dat
