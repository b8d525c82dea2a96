#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>
#include <random>

#include "symbols/subject_testing.h"

namespace weft::symbols {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;

class StackWalk : public testing::TestWithParam<std::string> {
 protected:
  Names whole_stack_of(const BlockedThread& thread) {
    const Unwound unwound = observer.unwind(thread.peek());
    EXPECT_TRUE(unwound.is_complete);
    return observer.functions_of(unwound.frames, GetParam());
  }

  Library library{subject_path(GetParam())};
  Observer observer;
};

INSTANTIATE_TEST_SUITE_P(Builds, StackWalk,
                         testing::Values("optimised", "frame_pointers", "unoptimised",
                                         "debug_frame", "protected"),
                         [](const auto& build) { return build.param; });

TEST_P(StackWalk, BlockedThreadNeedsOnlyPcAndSp) {
  for (const char* entry : {"plain", "by_pointer"}) {
    EXPECT_THAT(whole_stack_of(BlockedThread(library.entry(entry))),
                ElementsAre("store::fetch", "store::Cache::get", entry));
  }
}

TEST_P(StackWalk, StaleFramesAreNotTakenForCallers) {
  EXPECT_THAT(whole_stack_of(BlockedThread(library.entry("over_stale_frames"))),
              ElementsAre("store::fetch", "store::Cache::get", "roomy", "over_stale_frames"));
}

TEST_P(StackWalk, ShortCopyGivesOnlyTrueFrames) {
  const BlockedThread thread(library.entry("over_stale_frames"));
  Sample sample = thread.peek();
  const Unwound whole = observer.unwind(sample);
  for (std::size_t size = 4096; size > 0; size -= 4) {
    Unwound part;
    observer.space.unwind(sample.registers, Bytes(sample.stack).first(size), part);
    ASSERT_LE(part.frames.size(), whole.frames.size());
    ASSERT_TRUE(std::equal(part.frames.begin(), part.frames.end(), whole.frames.begin())) << size;
    ASSERT_EQ(part.is_complete, part.frames.size() == whole.frames.size());
  }
}

TEST_P(StackWalk, ShuffledStackEndsWithinBounds) {
  const BlockedThread thread(library.entry("over_stale_frames"));
  Sample sample = thread.peek();
  const Location first = observer.unwind(sample).frames.at(0);
  std::mt19937 random(1);
  const std::span words(reinterpret_cast<std::uint64_t*>(sample.stack.data()), 512);
  for (int round = 0; round < 200; ++round) {
    std::ranges::shuffle(words, random);
    sample.registers.fp = round % 2 == 0 ? std::optional(words[0]) : std::nullopt;
    Unwound unwound;
    observer.space.unwind(sample.registers, std::span(sample.stack).first(4096), unwound);
    ASSERT_EQ(unwound.frames.at(0), first);
    ASSERT_LE(unwound.frames.size(), words.size() + 2);
  }
}

Entry handlers_entry;
int handlers_fd;

TEST_P(StackWalk, GoesThroughSignalFrame) {
  handlers_entry = library.entry("plain");
  const auto before = std::signal(SIGUSR1, [](int) { handlers_entry(handlers_fd); });
  const Pipe second;
  handlers_fd = second.reader.get();
  {
    const BlockedThread thread(library.entry("by_pointer"));
    const std::uint64_t sp = thread.peek().registers.sp;
    ::tgkill(::getpid(), thread.id(), SIGUSR1);
    while (thread.peek().registers.sp == sp) ::usleep(1000);
    EXPECT_THAT(whole_stack_of(thread),
                ElementsAre("store::fetch", "store::Cache::get", "plain", "store::fetch",
                            "store::Cache::get", "by_pointer"));
    EXPECT_EQ(::write(second.writer.get(), "", 1), 1);
  }
  std::signal(SIGUSR1, before);
}

Registers registers_of(pid_t stopped) {
  user_regs_struct all{};
  iovec into{&all, sizeof all};
  ::ptrace(PTRACE_GETREGSET, stopped, NT_PRSTATUS, &into);
#ifdef __aarch64__
  return {all.pc, all.sp, all.regs[29], all.regs[30]};
#else
  return {all.rip, all.rsp, all.rbp};
#endif
}

// That takes in prologues, epilogues, PLT stubs, a tail call and the vDSO.
TEST_P(StackWalk, EveryInstructionHasTheSameOuterFrames) {
  const Entry everything = library.entry("everything");
  const pid_t child = ::fork();
  if (child == 0) {
    everything(-1);  // so that the dynamic linker has done its work
    if (::ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) ::kill(::getpid(), SIGSTOP);
    everything(-1);
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) GTEST_SKIP() << "ptrace is refused";
  const auto step = [&] {
    ::ptrace(PTRACE_SINGLESTEP, child, 0, 0);
    ::waitpid(child, &status, 0);
    return registers_of(child);
  };
  Registers registers = step();
  while (WIFSTOPPED(status) && registers.pc != library.address("everything")) registers = step();

  Observer of_child(child);
  std::vector<Location> outer;
  std::set<std::string> modules;
  int steps = 0;
  for (const auto sp = registers.sp; WIFSTOPPED(status); registers = step(), ++steps) {
    const Unwound unwound = of_child.unwind({registers, copy_stack(child, registers.sp)});
    if (outer.empty()) outer.assign(unwound.frames.begin() + 1, unwound.frames.end());
    if (registers.sp >= sp && unwound.frames.size() == outer.size()) break;
    const std::string module = of_child.modules.at(unwound.frames.at(0).module).name();
    modules.insert(module);
    // arm64's vDSO has no unwind information.
    if (kIsArm64 && module == "[vdso]" && !unwound.is_complete) continue;
    const bool is_right = unwound.is_complete && unwound.frames.size() > outer.size() &&
                          std::equal(outer.rbegin(), outer.rend(), unwound.frames.rbegin());
    EXPECT_TRUE(is_right) << fmt::format("{}+{:#x}", module, unwound.frames[0].address);
    if (!is_right) break;
  }
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  EXPECT_GT(steps, 100);
  EXPECT_THAT(modules, IsSupersetOf({GetParam() + ".so", std::string("libc.so.6")}));
  EXPECT_THAT(modules, Contains("[vdso]"));
}

}  // namespace
}  // namespace weft::symbols
