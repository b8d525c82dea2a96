#include "capture/watcher/thread_files.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "base/numbers.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

template <class Integer>
Integer take_number(std::string_view& text) {
  const std::string_view word = take_word(text);
  const bool is_hex = word.starts_with("0x");
  return leading_number<Integer>(word.substr(is_hex ? 2 : 0), is_hex ? 16 : 10).value_or(0);
}

void skip_words(std::string_view& text, int count) {
  while (count-- != 0) take_word(text);
}

}  // namespace

// Without "task", stat would add up all the threads of the process.
ThreadFiles::ThreadFiles(pid_t tid)
    : tid_(tid),
      directory_(::open(fmt::format("/proc/{0}/task/{0}", tid).c_str(), O_PATH | O_CLOEXEC)) {}

std::string_view ThreadFiles::read(const char* name, Fd& file) {
  if (!file) file = Fd(::openat(directory_.get(), name, O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? ::pread(file.get(), buffer_.data(), buffer_.size(), 0) : 0;
  return {buffer_.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::optional<ThreadFiles::Times> ThreadFiles::times() {
  std::string_view text = read("schedstat", times_);
  if (text.empty()) return std::nullopt;
  return Times{take_number<std::int64_t>(text), take_number<std::int64_t>(text),
               take_number<std::uint64_t>(text)};
}

// The fields are numbered in proc(5): the state is 3, the faults 10 and 12, the stack 28, the
// CPU 39, and the real-time priority 40.
std::optional<ThreadFiles::Status> ThreadFiles::status() {
  std::string_view text = read("stat", status_);
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(") ");
  if (close == std::string_view::npos || open > close || close + 2 >= text.size())
    return std::nullopt;
  Status status{std::string(text.substr(open + 1, close - open - 1)), text[close + 2]};
  text.remove_prefix(close + 2);
  skip_words(text, 7);
  status.minor_faults = take_number<std::uint64_t>(text);
  skip_words(text, 1);
  status.major_faults = take_number<std::uint64_t>(text);
  skip_words(text, 15);
  status.stack_start = take_number<std::uint64_t>(text);
  skip_words(text, 10);
  status.cpu = take_number<int>(text);
  status.is_real_time = take_number<int>(text) != 0;
  if (status.state == 'Z' || status.state == 'X') return std::nullopt;
  return status;
}

// "running", "-1 SP PC", or "NUMBER ARGUMENT... SP PC".
ThreadFiles::Call ThreadFiles::call() {
  std::string_view text = read("syscall", call_);
  if (text.empty()) return {};
  if (text.starts_with("running")) return {Call::Kind::running};
  Call call{Call::Kind::outside, take_number<long>(text)};
  if (call.number >= 0) {
    call.kind = Call::Kind::inside;
    for (std::uint64_t& argument : call.arguments) argument = take_number<std::uint64_t>(text);
  }
  call.sp = take_number<std::uint64_t>(text);
  call.pc = take_number<std::uint64_t>(text);
  if (call.sp <= UINT32_MAX) {
    const std::string header = text_of("exe", EI_NIDENT);
    call.is_32_bit = header.size() > EI_CLASS && header[EI_CLASS] == ELFCLASS32;
  }
  return call;
}

std::string ThreadFiles::text_of(const char* name, std::size_t most) const {
  const Fd file(::openat(directory_.get(), name, O_RDONLY | O_CLOEXEC));
  std::string text;
  char block[8192];
  for (ssize_t size = 0;
       file && text.size() < most && (size = ::read(file.get(), block, sizeof block)) > 0;) {
    text.append(block, size);
  }
  return text;
}

std::int64_t ThreadFiles::sleeps() const {
  return status_number(text_of("status"), "voluntary_ctxt_switches");
}

bool ThreadFiles::may_map(const std::string& name) {
  const std::string maps = text_of("maps", SIZE_MAX);
  return maps.empty() ? status().has_value() : maps.find(name) != std::string::npos;
}

std::string ThreadFiles::link(const std::string& name) const {
  char target[1024];
  const ssize_t size = ::readlinkat(directory_.get(), name.c_str(), target, sizeof target);
  return {target, static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::size_t read_memory(pid_t tid, std::uint64_t address, void* into, std::size_t size) {
  const iovec here{into, size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return std::max<ssize_t>(::process_vm_readv(tid, &here, 1, &there, 1, 0), 0);
}

}  // namespace weft
