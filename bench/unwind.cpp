// Measures src/symbols, and prints the figures as JSON.
//   bench_unwind sample COUNT COMMAND...   unwinds a command's main thread, as libdw does too
//   bench_unwind name COUNT FILE           names addresses that are spread over a file's code
//   bench_unwind work                      C++ to be sampled

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <regex>
#include <sstream>

#include "base/error.h"
#include "symbols/address_space.h"
#include "symbols/namer.h"

namespace weft::symbols {
namespace {

struct Sample {
  Registers registers;
  std::vector<Dwarf_Word> numbered;  // all registers, in DWARF's order
  std::vector<std::uint8_t> stack;
};

double seconds_by(clockid_t clock, auto work) {
  timespec before{}, after{};
  ::clock_gettime(clock, &before);
  work();
  ::clock_gettime(clock, &after);
  return static_cast<double>(after.tv_sec - before.tv_sec) +
         static_cast<double>(after.tv_nsec - before.tv_nsec) / 1e9;
}

// The mean of each sample's least time. As in the recorder, its stack has just been copied.
double microseconds_each(const std::vector<Sample>& samples, int rounds, auto take) {
  std::vector<double> least(samples.size(), 1e9);
  Sample copy;
  while (rounds-- > 0) {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      copy = samples[i];
      least[i] = std::min(least[i], seconds_by(CLOCK_MONOTONIC, [&] { take(copy); }));
    }
  }
  return std::reduce(least.begin(), least.end()) * 1e6 / static_cast<double>(samples.size());
}

Sample take_sample(pid_t pid, const File& memory) {
  int status = 0;
  ::ptrace(PTRACE_INTERRUPT, pid, 0, 0);
  if (::waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status)) fail("the command has ended");
  user_regs_struct r{};
  iovec into{&r, sizeof r};
  ::ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &into);
#ifdef __aarch64__
  Sample sample{{r.pc, r.sp, r.regs[29], r.regs[30]}, {r.regs, r.regs + 31}};
  sample.numbered.push_back(r.sp);
#else
  Sample sample{{r.rip, r.rsp, r.rbp},
                {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
                 r.r12, r.r13, r.r14, r.r15, r.rip}};
#endif
  sample.stack.resize(32 * kKiB);
  const ssize_t size = ::pread(memory.fd(), sample.stack.data(), sample.stack.size(),
                               static_cast<off_t>(sample.registers.sp));
  sample.stack.resize(std::max<ssize_t>(size, 0));
  sample.stack.shrink_to_fit();
  ::ptrace(PTRACE_CONT, pid, 0, 0);
  return sample;
}

// libdw's own unwinder, on the same copies.
class Libdw {
 public:
  explicit Libdw(pid_t pid) : pid_(pid) {
    static const Dwfl_Callbacks files{.find_elf = dwfl_linux_proc_find_elf,
                                      .find_debuginfo = dwfl_build_id_find_debuginfo};
    static const Dwfl_Thread_Callbacks threads{
        .next_thread = [](Dwfl*, void*, void**) { return 0; },
        .get_thread = [](Dwfl*, pid_t, void* self,
                         void** thread) { return (*thread = self) != nullptr; },
        .memory_read =
            [](Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* self) {
              const Sample& sample = *static_cast<Libdw*>(self)->sample_;
              const std::uint64_t at = address - sample.registers.sp;
              if (at >= sample.stack.size() || at + 8 > sample.stack.size()) return false;
              *word = load<Dwarf_Word>(&sample.stack[at]);
              return true;
            },
        .set_initial_registers =
            [](Dwfl_Thread* thread, void* self) {
              const Sample& sample = *static_cast<Libdw*>(self)->sample_;
              dwfl_thread_state_register_pc(thread, sample.registers.pc);
              return dwfl_thread_state_registers(thread, 0, sample.numbered.size(),
                                                 sample.numbered.data());
            }};
    dwfl_.reset(dwfl_begin(&files));
    if (dwfl_linux_proc_report(dwfl_.get(), pid) != 0 ||
        dwfl_report_end(dwfl_.get(), nullptr, nullptr) != 0 ||
        !dwfl_attach_state(dwfl_.get(), nullptr, pid, &threads, this)) {
      fail("libdw cannot attach: {}", dwfl_errmsg(-1));
    }
  }

  const std::vector<std::uint64_t>& unwind(const Sample& sample) {
    sample_ = &sample;
    addresses_.clear();
    const auto take = [](Dwfl_Frame* frame, void* self) -> int {
      Dwarf_Addr pc = 0;
      dwfl_frame_pc(frame, &pc, nullptr);
      auto& addresses = static_cast<Libdw*>(self)->addresses_;
      addresses.push_back(addresses.empty() ? pc : pc - 1);
      return addresses.size() < 1024 ? DWARF_CB_OK : DWARF_CB_ABORT;
    };
    dwfl_getthread_frames(dwfl_.get(), pid_, take, this);
    return addresses_;
  }

 private:
  pid_t pid_;
  std::unique_ptr<Dwfl, Releaser<dwfl_end>> dwfl_;
  const Sample* sample_ = nullptr;
  std::vector<std::uint64_t> addresses_;
};

bool one_starts_the_other(const std::vector<Location>& a, const std::vector<Location>& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return in_a == a.end() || in_b == b.end();
}

void compare(pid_t pid, int count) {
  ::sleep(1);
  if (::ptrace(PTRACE_SEIZE, pid, 0, 0) != 0) fail_errno("cannot trace the command");
  const File memory(fmt::format("/proc/{}/mem", pid), O_RDONLY);
  std::vector<Sample> samples;
  for (; count > 0; --count, ::usleep(1000)) samples.push_back(take_sample(pid, memory));

  Modules modules;
  AddressSpace space(modules, pid);
  const double first_refresh = seconds_by(CLOCK_THREAD_CPUTIME_ID, [&] { space.refresh(); });
  Unwound ours, blind;
  const auto unwind = [&](const Sample& sample) {
    space.unwind(sample.registers, sample.stack, ours);
  };
  const auto unwind_blind = [&](const Sample& sample) {
    space.unwind({sample.registers.pc, sample.registers.sp}, sample.stack, blind);
  };
  Libdw libdw(pid);
  const double cold =
      seconds_by(CLOCK_THREAD_CPUTIME_ID, [&] { std::ranges::for_each(samples, unwind); }) * 1e6 /
      static_cast<double>(samples.size());
  const double warm = microseconds_each(samples, 9, unwind);
  const double theirs = microseconds_each(samples, 3, [&](const Sample& s) { libdw.unwind(s); });
  const double warm_blind = microseconds_each(samples, 5, unwind_blind);
  const double refresh = microseconds_each(samples, 3, [&](const Sample&) { space.refresh(); });

  std::size_t frames = 0, complete = 0, differing = 0, blind_complete = 0, blind_differing = 0;
  for (const Sample& sample : samples) {
    unwind(sample);
    unwind_blind(sample);
    std::vector<Location> expected;
    for (const std::uint64_t address : libdw.unwind(sample))
      expected.push_back(space.locate(address).value_or(Location()));
    frames += ours.frames.size();
    complete += ours.is_complete ? 1 : 0;
    differing += one_starts_the_other(ours.frames, expected) ? 0 : 1;
    blind_complete += blind.is_complete ? 1 : 0;
    blind_differing += one_starts_the_other(blind.frames, ours.frames) ? 0 : 1;
  }
  fmt::print(R"({{"frames": {}, "complete": {}, "differing": {}, "blind_complete": {},
"blind_differing": {}, "cold_us": {}, "warm_us": {}, "libdw_us": {}, "blind_us": {},
"first_refresh_us": {}, "refresh_us": {}}})"
             "\n",
             frames, complete, differing, blind_complete, blind_differing, cold, warm, theirs,
             warm_blind, first_refresh * 1e6, refresh);
}

void sample_command(int count, const std::vector<std::string>& words) {
  Process command(words, {.output = ProcessOptions::kDevNull});
  const auto end = [](Process* process) { process->send_signal(SIGKILL); };
  const std::unique_ptr<Process, decltype(end)> guard(&command);
  compare(command.pid(), count);
}

void name_file(int count, const std::string& path) {
  const File file(path, O_RDONLY);
  const ElfHead head = read_head(file.fd()).value();
  const auto text = std::ranges::find(head.segments, PF_R | PF_X, &Elf64_Phdr::p_flags);
  if (text == head.segments.end()) fail("{} has no code", path);
  const auto start = reinterpret_cast<std::uintptr_t>(
      ::mmap(nullptr, file.size(), PROT_READ | PROT_EXEC, MAP_PRIVATE, file.fd(), 0));
  Modules modules;
  AddressSpace space(modules, ::getpid());
  space.refresh();
  Namer namer(modules);
  std::vector<Namer::Named> answers;
  const double seconds = seconds_by(CLOCK_MONOTONIC, [&] {
    for (int i = 0; i < count; ++i)
      namer.ask(space.locate(start + text->p_offset + text->p_filesz * i / count).value());
    answers = namer.take(600 * kSecond);
  });
  clockid_t child = 0;
  timespec used{};
  if (::clock_getcpuclockid(namer.child(), &child) == 0) ::clock_gettime(child, &used);
  const auto with_line = std::ranges::count_if(
      answers, [](const Namer::Named& named) { return named.second[0].line != 0; });
  fmt::print("{{\"seconds\": {}, \"cpu_seconds\": {}, \"with_line\": {}}}\n", seconds,
             static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9, with_line);
}

[[noreturn]] void work() {
  const std::regex request("GET /([a-z]+)/([0-9]+)");
  for (unsigned round = 0;; ++round) {
    std::map<std::string, std::vector<unsigned>> seen;
    for (unsigned i = 0; i < 200; ++i) {
      std::ostringstream line;
      line << "GET /item/" << (i * 7919 + round) % 50;
      const std::string text = line.str();
      if (std::smatch match; std::regex_match(text, match, request)) seen[match[2]].push_back(i);
    }
    for (auto& [key, values] : seen) std::ranges::stable_sort(values, std::greater());
  }
}

}  // namespace
}  // namespace weft::symbols

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "work") weft::symbols::work();
  const int count = std::stoi(words.at(1));
  if (words[0] == "name") weft::symbols::name_file(count, words.at(2));
  if (words[0] == "sample") weft::symbols::sample_command(count, {words.begin() + 2, words.end()});
} catch (const std::exception& error) {
  weft::tell_user(error.what());
  return 1;
}
