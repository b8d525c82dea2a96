// What `weft dump` shows of a trace.dat.

#include "base/text.h"
#include "base/units.h"
#include "dat/dat_trace.h"
#include "dat/metadata.h"

namespace weft::dat {
namespace {

class Description {
 public:
  explicit Description(const DatTrace& trace) : trace_(trace), file_(trace.file()) {}

  std::string text() && {
    add_header();
    add_clock();
    add_buffers();
    line("sections:");
    for (const auto& [id, section] : file_.sections) {
      line("  {} at byte {}: {}{}", name_of(id), section.offset, format_size(section.size),
           section.is_compressed ? ", compressed" : "");
    }
    line("options:");
    for (const StoredOption& option : file_.options) {
      file_.attempt("The rest of that option is left out.", [&] { add_option(option); });
    }
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void add_header() {
    line("trace.dat version {}, {}-endian, {}-bit kernel, {}", file_.version,
         file_.order == std::endian::big ? "big" : "little", 8 * trace_.layout().abi.long_size,
         format_size(file_.bytes().size()));
    line("compression: {}",
         trim(fmt::format("{} {}", name_of(file_.compression), file_.compression_version)));
    line("CPUs: {}", file_.cpu_count);
    line("event formats: {}", trace_.types().size() - 1);
    line("task names: {}", trace_.comms.size());
  }

  void add_clock() {
    const FileClock& clock = trace_.file_clock();
    line("clock: {}, shown {}", trace_.clock.name,
         clock.counts_nanoseconds ? "in seconds" : "as a count");
    if (clock.shift) line("  shifted to the clock of trace {:#x}", clock.shift->peer_id);
    if (clock.scale) {
      line("  ns = (ticks - {}) * {} >> {}, which is {} Hz",
           static_cast<std::uint64_t>(clock.origin), clock.scale->mult, clock.scale->shift,
           format_count(clock.scale->frequency()));
    }
    if (clock.date) line("  plus {} ns to Unix time", *clock.date);
    if (clock.offset != 0) line("  plus an offset of {}", clock.offset);
  }

  void add_buffers() {
    for (const Buffer& buffer : file_.buffers) {
      line("buffer {} at byte {}: clock {}, sub-buffers of {} bytes{}",
           buffer.name.empty() ? "(top level)" : buffer.name, buffer.offset,
           buffer.clock.empty() ? "not stated" : active_clock(buffer.clock), buffer.subbuffer_size,
           buffer.is_compressed ? ", compressed" : "");
      if (buffer.latency_text) line("  latency text: {}", format_size(buffer.latency_text->size));
      for (const CpuExtent& cpu : buffer.cpus) {
        line("  CPU {} at byte {}: {}", cpu.cpu, cpu.offset, format_size(cpu.size));
      }
    }
  }

  void add_option(const StoredOption& option) {
    const std::string_view name = name_of(option.id);
    const std::string title = name.empty()
                                  ? fmt::format("unknown option {}", static_cast<int>(option.id))
                                  : std::string(name);
    ByteReader in(option.payload, file_.order, file_.path, option.offset + 6);
    switch (option.id) {
      case OptionId::date:
      case OptionId::cpu_stat:
      case OptionId::trace_clock:
      case OptionId::uname:
      case OptionId::hook:
      case OptionId::offset:
      case OptionId::version:
      case OptionId::proc_maps:
      case OptionId::last_boot_info:
      case OptionId::origin_offset:
      case OptionId::boot_id:
        return add_text(title, trim(option.text()));
      case OptionId::trace_id:
        if (in.remaining() < 8) break;
        return line("  {}: {:#x}", title, in.read<std::uint64_t>());
      case OptionId::cpu_count:
        if (in.remaining() != 4) break;
        return line("  {}: {}", title, in.read<std::uint32_t>());
      case OptionId::tsc2nsec:
        if (in.remaining() < 16) break;
        return add_conversion(in);
      case OptionId::superseded:
        return;
      case OptionId::guest:
        return add_guest(decode_guest(file_, option));
      case OptionId::time_shift:
        if (const auto& shift = trace_.file_clock().shift) return add_shift(*shift);
        break;
      default:
        break;
    }
    line("  {} at byte {}: {} bytes", title, option.offset, option.payload.size());
  }

  void add_text(std::string_view title, std::string_view text) {
    const std::vector<std::string_view> lines = split(text, '\n');
    if (lines.size() <= 1) return line("  {}: {}", title, text);
    line("  {}:", title);
    for (const std::string_view part : lines) line("    {}", part);
  }

  void add_conversion(ByteReader& in) {
    const auto mult = in.read<std::uint32_t>();
    const auto shift = in.read<std::uint32_t>();
    line("  TSC2NSEC: multiplier {}, shift {}, offset {}", mult, shift, in.read<std::uint64_t>());
  }

  void add_guest(const Guest& guest) {
    line("  GUEST: {}, trace {:#x}", guest.name, guest.trace_id);
    for (const Guest::Cpu& cpu : guest.cpus)
      line("    vCPU {}: host thread {}", cpu.number, cpu.host_thread);
  }

  void add_shift(const ShiftTable& table) {
    line("  TIME_SHIFT: peer {:#x}, protocol flags {:#x} ({})", table.peer_id, table.flags,
         (table.flags & ShiftTable::kInterpolate) != 0 ? "interpolate" : "do not interpolate");
    for (std::size_t cpu = 0; cpu < table.cpus.size(); ++cpu) {
      line("    {}: {} samples", table.is_shared ? "every CPU" : fmt::format("CPU {}", cpu),
           table.cpus[cpu].size());
      for (const ShiftSample& sample : table.cpus[cpu]) {
        line("      time {}, offset {}, scaling {}, fraction bits {}",
             static_cast<std::uint64_t>(sample.time), sample.offset, sample.scaling,
             sample.fraction_bits);
      }
    }
  }

  const DatTrace& trace_;
  const Container& file_;
  std::string text_;
};

}  // namespace

std::string DatTrace::describe() const {
  return Description(*this).text();
}

}  // namespace weft::dat
