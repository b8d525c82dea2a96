#include "dat/file_clock.h"

#include <cstdlib>

#include "base/text.h"
#include "clock/shift_codec.h"

namespace weft::dat {
namespace {

std::int64_t wrapping_sum(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::int64_t>(a + b);
}

// As C writes it, in any base and with any sign.
std::uint64_t integer_in(const StoredOption& option) {
  return std::strtoull(std::string(option.text()).c_str(), nullptr, 0);
}

// trace-cmd's list, which lacks `boot`.
bool is_shown_in_seconds(std::string_view clock) {
  return clock == "local" || clock == "global" || clock == "uptime" || clock == "perf" ||
         clock == "tai" || clock == "tsc2nsec" || clock.starts_with("mono");
}

}  // namespace

std::string active_clock(std::string_view trace_clock) {
  const std::size_t open = trace_clock.find('[');
  if (open == std::string_view::npos) {
    return trace_clock.find(' ') == std::string_view::npos ? std::string(trim(trace_clock)) : "";
  }
  return std::string(trace_clock.substr(open + 1, trace_clock.find(']', open) - open - 1));
}

FileClock::FileClock(const Container& file) {
  for (const StoredOption& option : file.options) {
    file.attempt("Times are read without that option.", [&] { apply(file, option); });
  }
  read_name(file);
}

void FileClock::read_name(const Container& file) {
  const StoredOption* option = file.find(OptionId::trace_clock);
  const std::string of_buffer = file.buffers.empty() ? "" : active_clock(file.buffers[0].clock);
  if (option != nullptr) name = active_clock(option->text());
  if (file.version == 6 && !of_buffer.empty()) name = of_buffer;
  shown_as = name;
  counts_nanoseconds = scale || name.empty() || is_shown_in_seconds(name);
  // TRACECLOCK is the top level's, which trace-cmd may have copied before it chose the clock.
  const bool only_instances = !file.buffers.empty() && file.buffers[0].cpus.empty();
  if (name.empty() || (only_instances && !of_buffer.empty() && !shift)) name = of_buffer;
  if (name == "tsc2nsec" || (scale && *scale != Scale{})) name = "x86-tsc";
}

void FileClock::apply(const Container& file, const StoredOption& option) {
  ByteReader in(option.payload, file.order, file.path, option.offset + 6);
  if (option.id == OptionId::date) {
    date = wrapping_sum(date.value_or(0), integer_in(option) * 1000);
  } else if (option.id == OptionId::offset) {
    offset = wrapping_sum(offset, integer_in(option));
  } else if (option.id == OptionId::origin_offset) {
    offset = wrapping_sum(offset, 0 - integer_in(option));
  } else if (option.id == OptionId::trace_id && in.remaining() >= 8) {
    trace_id = in.read<std::uint64_t>();
  } else if (option.id == OptionId::wall_steps) {
    wall_steps = decode_wall_steps(option.text());
  } else if (option.id == OptionId::boot_id) {
    boot_id = trim(option.text());
  } else if (option.id == OptionId::tsc2nsec && in.remaining() >= 16) {
    const Scale stated{in.read<std::uint32_t>(), in.read<std::uint32_t>()};
    if (stated.shift > 64)
      fail("{}: the TSC2NSEC at byte {} shifts by {} bits", file.path, option.offset, stated.shift);
    if (stated.mult == 0) return;
    scale = stated;
    origin = Ticks{in.read<std::uint64_t>()};
  } else if (option.id == OptionId::time_shift && in.remaining() >= 16) {
    shift = decode_shift_table(option.payload, file.order);
    if (!shift)
      fail("{}: the TIME_SHIFT at byte {} fits none of its known layouts", file.path,
           option.offset);
  }
}

TimePipeline FileClock::pipeline(std::uint32_t cpu, const TimeOptions& options) const {
  if (options.raw) return {};
  const ShiftTable* table = options.shift == nullptr && shift ? &*shift : options.shift;
  const CpuShift cpu_shift = table != nullptr ? table->for_cpu(cpu) : CpuShift();
  if (const auto& rescale = options.rescale) {
    return {cpu_shift, Ticks{rescale->origin}, {rescale->mult, rescale->shift}, options.offset};
  }
  return {cpu_shift, origin, scale.value_or(Scale{}),
          wrapping_sum(wrapping_sum(date.value_or(0), offset), options.offset)};
}

ClockInfo FileClock::info() const {
  ClockInfo clock;
  clock.name = name.empty() ? "local" : name;
  clock.boot_id = boot_id;
  clock.in_nanoseconds = counts_nanoseconds;
  clock.zero = static_cast<std::int64_t>(pipeline(0, {}).from_recorder(Ticks{0}));
  if (date) clock.to_wall = wrapping_sum(0, 0 - static_cast<std::uint64_t>(offset));
  clock.wall_steps = wall_steps;
  clock.trace_id = trace_id;
  clock.shifted_to = shift ? shift->peer_id : 0;
  return clock;
}

}  // namespace weft::dat
