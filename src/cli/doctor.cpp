#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/segment/ring_plan.h"
#include "capture/segment/stale_segments.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"
#include "capture/watcher/abilities.h"
#include "capture/watcher/cpu_samples.h"
#include "cli/command.h"
#include "ftrace/access.h"
#include "symbols/location.h"

namespace weft::cli {
namespace {

struct Finding {
  enum Grade : std::uint8_t { fine, worth_knowing, prevents_recording };
  Grade grade;
  std::string state;
  std::string advice;
};

std::uint64_t default_segment_size() {
  const std::size_t cpus = allowed_cpus(0).size();
  return plan_rings(default_ring_memory(cpus), cpus).size;
}

Finding check_clock() {
  if (const std::optional<std::string> objection = counter_objection()) {
    return {Finding::worth_knowing, fmt::format("mono, because {}", *objection),
            "Events cost about twice as much. In a guest, ask for an invariant TSC (QEMU: -cpu "
            "host,+invtsc)."};
  }
  const auto hertz = static_cast<double>(start_clock("", true).scale.frequency());
  return {Finding::fine, fmt::format("{}, at {:.0f} MHz", kCounterClock, hertz / 1e6)};
}

Finding check_rseq() {
  if (has_rseq()) return {Finding::fine, "available, so rings are per CPU"};
  return {Finding::worth_knowing, "not available, so each thread takes a ring from the pool",
          "Per-CPU rings need Linux 4.18, glibc 2.35, and no glibc.pthread.rseq=0 in "
          "GLIBC_TUNABLES."};
}

Finding check_shared_memory() {
  if (::access(ring::kSharedDirectory, W_OK | X_OK) != 0) {
    return {Finding::prevents_recording, SystemError(errno, "cannot be written").what(),
            "Mount one: mount -t tmpfs -o mode=1777 tmpfs /dev/shm"};
  }
  const std::uint64_t room = free_bytes(ring::kSharedDirectory);
  const std::string state = fmt::format("{} free; a recording takes {} by default",
                                        room == UINT64_MAX ? "all" : format_size(room),
                                        format_size(default_segment_size()));
  if (room >= 2 * default_segment_size()) return {Finding::fine, state};
  return {room < 2 * plan_rings(least_ring_memory(1), 1).size ? Finding::prevents_recording
                                                              : Finding::worth_knowing,
          state,
          "Rings will be smaller. Enlarge it: mount -o remount,size=1G /dev/shm, or docker run "
          "--shm-size=1g"};
}

Finding check_leftovers() {
  const std::string advice = advice_on_stale_segments(ring::kSharedDirectory);
  if (advice.empty()) return {Finding::fine, "no killed recorder has left its rings in memory"};
  return {Finding::worth_knowing, "a killed recorder has left its rings in memory", advice};
}

Finding check_limits() {
  const auto limit_of = [](auto resource) {
    rlimit limit{};
    return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
  };
  if (const rlim_t size = limit_of(RLIMIT_FSIZE); size != RLIM_INFINITY) {
    return {size < default_segment_size() ? Finding::prevents_recording : Finding::worth_knowing,
            fmt::format("a file may have at most {}", format_size(size)),
            "That holds for the rings and the recording alike. Lift it: ulimit -f unlimited"};
  }
  if (const rlim_t size = limit_of(RLIMIT_AS); size != RLIM_INFINITY) {
    return {Finding::worth_knowing, fmt::format("a process may map at most {}", format_size(size)),
            "Each traced process maps the rings. Lower --memory, or lift the limit: ulimit -v "
            "unlimited"};
  }
  return {Finding::fine, "none on file size or address space"};
}

Finding check_watching(const Abilities& abilities) {
  if (abilities.no_watching) {
    return {Finding::worth_knowing, "slow spans cannot be watched: " + *abilities.no_watching,
            "`why` then needs the kernel's events."};
  }
  const int yama =
      leading_number<int>(try_read_file("/proc/sys/kernel/yama/ptrace_scope").value_or(""))
          .value_or(0);
  const bool is_privileged = ::geteuid() == 0 && yama < 3;
  if (!abilities.may_read_memory || (yama > 1 && !is_privileged)) {
    return {Finding::worth_knowing,
            fmt::format("states, but no stacks: {} forbids reading other processes",
                        abilities.may_read_memory ? "Yama" : "a seccomp filter"),
            abilities.may_read_memory
                ? "Stacks need kernel.yama.ptrace_scope at 0 or 1."
                : "Allow process_vm_readv, as systemd's SystemCallFilter=@ipc does."};
  }
  if (yama == 1 && !is_privileged) {
    return {Finding::worth_knowing, "of commands that weft starts; Yama hides those of others",
            "--attach gives states only, unless weft runs under sudo or kernel.yama.ptrace_scope "
            "is 0."};
  }
  return {Finding::fine, "of any process of yours that is not undumpable"};
}

Finding check_cpu_samples(const Abilities& abilities) {
  const bool has_perf = abilities.may_try_perf && PerfSamples::open(::gettid()) != nullptr;
  const std::optional<std::string> no_timers = has_rseq() ? abilities.no_timers : "that needs rseq";
  if (!no_timers) {
    return {Finding::fine,
            has_perf ? "running threads sample themselves, and perf covers those that cannot"
                     : "running threads sample themselves; perf is refused, and not needed"};
  }
  return {has_perf ? Finding::fine : Finding::worth_knowing,
          fmt::format("{}; threads cannot sample themselves: {}",
                      has_perf ? "by perf" : "none of running threads", *no_timers),
          has_perf ? "" : "perf would do it, with kernel.perf_event_paranoid at 2 or less."};
}

Finding check_patching() {
  if (symbols::kIsArm64) return {Finding::worth_knowing, "--span-of works only on x86-64"};
  const std::size_t size = ::sysconf(_SC_PAGESIZE);
  void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const bool may_patch = ::mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0;
  ::munmap(page, size);
  if (may_patch) return {Finding::fine, "programs may change their code, as --span-of needs"};
  return {Finding::worth_knowing, "programs may not change their code, so --span-of times nothing",
          "Under systemd, that is MemoryDenyWriteExecute=."};
}

// Only looks, and mounts nothing.
Finding check_tracefs() {
  const std::string root = ftrace::mounted_directory();
  const std::optional<std::string> obstacle =
      root.empty() ? ftrace::obstacle_to_mounting()
                   : ftrace::obstacle_to(ftrace::Use::making_instances, root);
  if (obstacle) {
    const std::size_t end = obstacle->find('\n');
    return {Finding::worth_knowing, obstacle->substr(0, end),
            obstacle->substr(end + 1) + "\nProgram events work without that."};
  }
  if (root.empty())
    return {Finding::worth_knowing, "tracefs is not mounted yet", "weft mounts it when needed."};
  return {Finding::fine, fmt::format("tracefs is open to you at {}", root)};
}

class Doctor : public Command {
 public:
  Doctor() {
    summary = "Say what this machine allows, and what to do about the rest";
    example = "weft doctor";
  }

  int run(const std::vector<std::string>&) override {
    const Abilities abilities = find_abilities();
    const std::pair<const char*, Finding> findings[] = {{"clock", check_clock()},
                                                        {"rseq", check_rseq()},
                                                        {"/dev/shm", check_shared_memory()},
                                                        {"leftovers", check_leftovers()},
                                                        {"limits", check_limits()},
                                                        {"stacks", check_watching(abilities)},
                                                        {"sampling", check_cpu_samples(abilities)},
                                                        {"functions", check_patching()},
                                                        {"kernel", check_tracefs()}};
    bool can_record = true;
    for (const auto& [topic, finding] : findings) {
      constexpr const char* kGrades[] = {"ok", "note", "FAIL"};
      fmt::print("{:<5} {:<10} {}\n", kGrades[finding.grade], topic, finding.state);
      for (const std::string_view line : split(finding.advice, '\n')) {
        if (!line.empty()) fmt::print("{:<17}{}\n", "", printable(line));
      }
      can_record &= finding.grade != Finding::prevents_recording;
    }
    return can_record ? 0 : 1;
  }
};

const Registration<Doctor> doctor_command("doctor", 90);

}  // namespace
}  // namespace weft::cli
