#include "dat/options.h"

#include <algorithm>

#include "base/error.h"
#include "dat/encoder.h"

namespace weft::dat {

std::string_view name_of(OptionId id) {
  constexpr std::string_view kStandard[] = {
      "DONE",           "DATE",        "CPUSTAT",  "BUFFER",   "TRACECLOCK",  "UNAME",
      "HOOK",           "OFFSET",      "CPUCOUNT", "VERSION",  "PROCMAPS",    "TRACEID",
      "TIME_SHIFT",     "GUEST",       "TSC2NSEC", "STRINGS",  "HEADER_INFO", "FTRACE_EVENTS",
      "EVENT_FORMATS",  "KALLSYMS",    "PRINTK",   "CMDLINES", "BUFFER_TEXT", "BTF_FILE",
      "LAST_BOOT_INFO", "MODULES_FILE"};
  constexpr std::string_view kOwn[] = {"WEFT_ORIGIN_OFFSET", "WEFT_TASK_TABLE", "WEFT_BOOT_ID",
                                       "WEFT_TGIDS",         "WEFT_PEER",       "WEFT_SUPERSEDED",
                                       "WEFT_EXPORTED",      "WEFT_WALL_STEPS"};
  const auto standard = static_cast<std::size_t>(id);
  const std::size_t own = standard - static_cast<std::size_t>(OptionId::origin_offset);
  if (standard < std::size(kStandard)) return kStandard[standard];
  return own < std::size(kOwn) ? kOwn[own] : "";
}

Option text_option(OptionId id, std::string_view text) {
  return {id, Encoder().c_string(text).bytes};
}

Option trace_id_option(std::uint64_t id, std::endian order) {
  return {OptionId::trace_id, Encoder{order}.put(id).bytes};
}

Option guest_option(const Guest& guest, std::endian order) {
  Encoder out{order};
  out.c_string(guest.name).put(guest.trace_id).put<std::uint32_t>(guest.cpus.size());
  for (const Guest::Cpu& cpu : guest.cpus) out.put(cpu.number).put(cpu.host_thread);
  return {OptionId::guest, out.bytes};
}

Option date_option(std::int64_t to_wall) {
  return text_option(OptionId::date, fmt::format("{:#x}", to_wall / 1000));
}

std::vector<Option> origin_options(Scale scale, Ticks origin, std::endian order) {
  if (scale.mult == 0 || scale.mult > INT32_MAX || scale.shift > 32) {
    fail("a trace.dat cannot hold the clock scale {} / 2^{}", scale.mult, scale.shift);
  }
  Encoder conversion{order};
  conversion.put<std::uint32_t>(scale.mult)
      .put(scale.shift)
      .put(static_cast<std::uint64_t>(origin));
  std::vector<Option> options = {{OptionId::tsc2nsec, conversion.bytes}};
  const std::string offset = std::to_string(-scale.since(Ticks{0}, origin));
  options.push_back(text_option(OptionId::offset, offset));
  options.push_back(text_option(OptionId::origin_offset, offset));
  keep_clear_of_zero(options);
  return options;
}

void keep_clear_of_zero(std::vector<Option>& options) {
  // KernelShark dates a loss 10 ns before the event that follows it, and a peer's times round.
  constexpr std::string_view kLeadNs = "20";
  if (std::ranges::count(options, OptionId::origin_offset, &Option::id) != 1) return;
  options.push_back(text_option(OptionId::offset, kLeadNs));
  options.push_back(text_option(OptionId::origin_offset, kLeadNs));
}

}  // namespace weft::dat
