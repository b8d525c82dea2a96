#include "ftrace/cpu_buffer.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"

namespace weft::ftrace {
namespace {

std::string cpu_file(unsigned cpu, const char* file) {
  return fmt::format("per_cpu/cpu{}/{}", cpu, file);
}

// The sum of the lines with this label.
std::uint64_t counter(std::string_view text, std::string_view label) {
  std::uint64_t sum = 0;
  for (std::size_t at = text.find(label); at != text.npos; at = text.find(label, at + 1)) {
    if (at != 0 && text[at - 1] != '\n') continue;
    sum += leading_number<std::uint64_t>(text.substr(at + label.size())).value_or(0);
  }
  return sum;
}

std::size_t bytes_taken(ssize_t result, const File& from) {
  if (result >= 0) return result;
  if (errno == EAGAIN || errno == ENODEV) return 0;
  fail_errno("cannot read {}", from.path());
}

}  // namespace

CpuStats CpuStats::parse(std::string_view text) {
  return {.entries = counter(text, "entries: "),
          .overrun = counter(text, "overrun: "),
          .dropped = counter(text, "dropped events: ") + counter(text, "commit overrun: "),
          .read = counter(text, "read events: ")};
}

CpuStats CpuStats::of(const Instance& instance, unsigned cpu) {
  return parse(instance.read(cpu_file(cpu, "stats")));
}

CpuBuffer::CpuBuffer(const Instance& instance, unsigned cpu, std::size_t subbuffer_size)
    : data_(instance.path(cpu_file(cpu, "trace_pipe_raw")), O_RDONLY | O_NONBLOCK),
      stats_(instance.path(cpu_file(cpu, "stats")), O_RDONLY),
      subbuffer_size_(subbuffer_size) {}

std::size_t CpuBuffer::splice(int pipe, std::size_t most_bytes) const {
  const std::size_t size = std::max(most_bytes - most_bytes % subbuffer_size_, subbuffer_size_);
  return bytes_taken(TEMP_FAILURE_RETRY(::splice(fd(), nullptr, pipe, nullptr, size,
                                                 SPLICE_F_MOVE | SPLICE_F_NONBLOCK)),
                     data_);
}

bool CpuBuffer::read(std::vector<std::uint8_t>& subbuffers) const {
  const std::size_t end = subbuffers.size();
  subbuffers.resize(end + subbuffer_size_);
  const bool found =
      bytes_taken(TEMP_FAILURE_RETRY(::read(fd(), &subbuffers[end], subbuffer_size_)), data_) != 0;
  if (!found) subbuffers.resize(end);
  return found;
}

std::string CpuBuffer::stats_text() const {
  // One call, since each makes the text anew.
  char text[1024];
  const ssize_t size = TEMP_FAILURE_RETRY(::pread(stats_.fd(), text, sizeof text, 0));
  return {text, bytes_taken(size, stats_)};
}

void make_room_for_buffers(std::size_t count) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= 3 * count + 768) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace weft::ftrace
