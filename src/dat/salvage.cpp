#include "dat/salvage.h"

#include <algorithm>

#include "dat/cpu_stats.h"
#include "dat/limits.h"
#include "dat/metadata.h"

namespace weft::dat {
namespace {

std::uint64_t round_up(std::uint64_t offset, std::uint64_t unit) {
  return (offset + unit - 1) / unit * unit;
}

// A CPU's part ends once it has as many events as were read from that CPU, or where time steps
// back.
std::vector<CpuExtent> split_plain(const Container& file, std::uint64_t start, std::uint64_t end,
                                   const std::vector<CpuStats>& busy) {
  kevent::SubbufferLayout layout = load_layout(file);
  layout.size = file.page_size;
  std::vector<CpuExtent> extents;
  std::uint64_t events = 0;
  kevent::Record last;
  for (std::uint64_t at = round_up(start, layout.size); at < end; at += layout.size) {
    kevent::RecordCursor cursor(
        file.bytes().subspan(at, std::min<std::uint64_t>(layout.size, end - at)), layout);
    const std::size_t found = extents.size();
    const bool is_complete =
        found != 0 && found < busy.size() && events == busy[found - 1].read_events;
    if (found == 0 || is_complete || (cursor.time() != 0 && cursor.time() < last.time)) {
      if (found == kMostCpus) break;
      extents.push_back({.offset = at});
      events = 0;
    }
    extents.back().size += layout.size;
    for (kevent::Record record; cursor.next(record); ++events) last = record;
  }
  return extents;
}

// A CPU's part is a count and that many chunks, after zeros up to a page boundary or after none.
std::vector<CpuExtent> split_chunks(const Container& file, std::uint64_t at, std::uint64_t end) {
  const auto word = [&](std::uint64_t offset) {
    return offset + 4 <= end ? load<std::uint32_t>(&file.bytes()[offset], file.order) : 0;
  };
  std::vector<CpuExtent> extents;
  while (at + 12 <= end && extents.size() < kMostCpus) {
    const std::uint64_t boundary = std::min(round_up(at, file.page_size), end);
    const Bytes gap = file.bytes().subspan(at, boundary - at);
    if (std::all_of(gap.begin(), gap.end(), [](std::uint8_t byte) { return byte == 0; }))
      at = boundary;
    const std::uint64_t start = at;
    const std::uint32_t count = word(at);
    at += 4;
    // A writer that was stopped has not filled in its last count.
    std::uint32_t found = 0;
    for (; (count == 0 || found < count) && word(at) != 0; ++found)
      at += 8 + std::uint64_t{word(at)};
    if (found != 0 || count != 0) extents.push_back({0, start, at - start});
    if (found < count) break;
  }
  return extents;
}

// The next buffer that has statistics but no data yet.
std::string guess_name(const Container& file, const std::vector<CpuStats>& stats) {
  const auto is_new = [&](const std::string& name) {
    return std::none_of(file.buffers.begin(), file.buffers.end(),
                        [&](const Buffer& buffer) { return buffer.name == name; });
  };
  if (is_new("")) return "";
  for (const CpuStats& cpu : stats) {
    if (is_new(cpu.instance)) return cpu.instance;
  }
  return fmt::format("unknown{}", file.buffers.size());
}

}  // namespace

void salvage_buffer(Container& file, const Section& section) {
  std::vector<CpuStats> stats = read_cpu_stats(file);
  Buffer buffer{.name = guess_name(file, stats),
                .subbuffer_size = file.page_size,
                .is_compressed = section.is_compressed,
                .offset = section.offset - 16};
  std::erase_if(stats, [&](const CpuStats& cpu) {
    return cpu.instance != buffer.name || cpu.read_events == 0 || cpu.cpu >= kMostCpus;
  });
  const std::uint64_t end = std::min<std::uint64_t>(section.end(), file.bytes().size());
  if (file.page_size >= kSmallestSubbuffer) {
    buffer.cpus = section.is_compressed ? split_chunks(file, section.offset, end)
                                        : split_plain(file, section.offset, end, stats);
  }
  for (std::size_t i = 0; i < buffer.cpus.size(); ++i) {
    buffer.cpus[i].cpu = buffer.cpus.size() <= stats.size() ? stats[i].cpu : i;
  }
  file.lacks_data |= end < section.end();
  file.problems.damaged(
      fmt::format("{}: the data at byte {} has no table of CPUs\nIts CPU numbers are inferred, and "
                  "may be wrong.",
                  file.path, buffer.offset));
  file.add_buffer(std::move(buffer));
}

}  // namespace weft::dat
