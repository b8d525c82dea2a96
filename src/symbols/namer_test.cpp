#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <random>

#include "base/text.h"
#include "symbols/subject_testing.h"

namespace weft::symbols {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using testing::StartsWith;

// As "function file:line", with the line that has that comment.
std::string at_comment(const std::string& function, const std::string& comment) {
  const std::string source = read_file(WEFT_SUBJECT_SOURCE);
  const auto line = std::ranges::count(source.substr(0, source.find("// " + comment)), '\n') + 1;
  return fmt::format("{} subject.cpp:{}", function, line);
}

Names with_lines() {
  return {at_comment("store::fetch", "in fetch"), at_comment("store::Cache::get", "in get"),
          at_comment("plain", "in plain")};
}

const auto kSymbolsOnly = ElementsAre("store::Cache::get :0", "plain :0");
const auto kExportsOnly = ElementsAre(StartsWith("0x"), "plain :0");

class Naming : public testing::Test {
 protected:
  void SetUp() override { ::unsetenv("DEBUGINFOD_URLS"); }

  // Those in the library.
  std::vector<Location> stack_in(const std::string& path) {
    const Library library(path);
    Unwound unwound = observer.unwind(BlockedThread(library.entry("plain")).peek());
    EXPECT_TRUE(unwound.is_complete);
    const std::uint32_t module = observer.space.locate(library.address("plain")).value().module;
    std::erase_if(unwound.frames, [&](Location location) { return location.module != module; });
    return unwound.frames;
  }

  Names described(const std::vector<Location>& stack) {
    Names names;
    for (const Frame& frame : observer.frames_of(stack)) {
      names.push_back(fmt::format("{} {}:{}", frame.function,
                                  frame.file.substr(frame.file.rfind('/') + 1), frame.line));
    }
    return names;
  }

  // Of the a.so that the command makes. $BUILT and $OTHER are two builds, and $SOURCE their source.
  Names described_after(const std::string& command) {
    EXPECT_TRUE(
        scratch.run(fmt::format("BUILT={} OTHER={} SOURCE={}; {}", subject_path("optimised"),
                                subject_path("renamed"), WEFT_SUBJECT_SOURCE, command)));
    return described(stack_in(scratch / "a.so"));
  }

  Scratch scratch;
  Observer observer;
};

#define NEEDS(program) \
  if (find_program(program).empty()) GTEST_SKIP() << (program) << " is not installed"

TEST_F(Naming, GivesInlinedFramesFilesAndLines) {
  const auto stack = stack_in(subject_path("optimised"));
  EXPECT_EQ(observer.namer.child(), 0) << "it is started by the first question";
  EXPECT_EQ(described(stack), with_lines());
  EXPECT_EQ(observer.frames_of(stack).at(0).module, "optimised.so");
}

TEST_F(Naming, PrefersLibcsPublicNames) {
  ASSERT_TRUE(observer.space.refresh());
  void* libc = ::dlopen("libc.so.6", RTLD_NOW);
  for (const char* name : {"read", "poll", "malloc", "free", "fgets", "pthread_mutex_lock",
                           "pthread_cond_wait", "clock_nanosleep", "fsync"}) {
    const auto address = reinterpret_cast<std::uintptr_t>(::dlsym(libc, name));
    EXPECT_EQ(observer.functions_of({observer.space.locate(address).value()}).back(), name);
  }
}

struct Build {
  std::string name, compiler, options;
  friend void PrintTo(const Build& build, std::ostream* to) { *to << build.options; }
};

class NamingOfBuild : public Naming, public testing::WithParamInterface<Build> {};

INSTANTIATE_TEST_SUITE_P(Compilers, NamingOfBuild,
                         testing::Values(Build{"gcc_dwarf4", "g++", "-gdwarf-4"},
                                         Build{"gcc_split", "g++", "-gsplit-dwarf"},
                                         Build{"gcc_split4", "g++", "-gsplit-dwarf -gdwarf-4"},
                                         Build{"gcc_lto", "g++", "-flto"},
                                         Build{"gcc_compressed", "g++", "-gz"},
                                         Build{"gcc_no_index", "g++", "-Wl,--no-eh-frame-hdr"},
                                         Build{"clang_dwarf4", "clang++", "-gdwarf-4"},
                                         Build{"clang_dwarf5", "clang++", "-gdwarf-5"},
                                         Build{"clang_split", "clang++", "-gsplit-dwarf"}),
                         [](const auto& build) { return build.param.name; });

TEST_P(NamingOfBuild, HasLines) {
  const auto& [name, compiler, options] = GetParam();
  NEEDS(compiler);
  EXPECT_EQ(described_after(fmt::format("{0} -O2 -g -fPIC {1} -c $SOURCE; {0} -O2 -g {1} -shared "
                                        "-nostdlib subject.o -o a.so",
                                        compiler, options)),
            with_lines());
}

TEST_F(Naming, StrippedFileNamesOnlyWhatItsSymbolsCover) {
  NEEDS("objcopy");
  EXPECT_THAT(described_after("objcopy --strip-all $BUILT a.so"), kExportsOnly);
}

constexpr char kSplitOff[] =
    "objcopy --only-keep-debug in.so a.debug; "
    "objcopy --strip-all --add-gnu-debuglink=a.debug in.so a.so; ";

TEST_F(Naming, DebugFileIsCheckedByBuildIdOrChecksum) {
  NEEDS("objcopy");
  for (const std::string copy :
       {"cp $BUILT in.so; ", "objcopy -R .note.gnu.build-id $BUILT in.so; "}) {
    const std::string made = "rm -rf a.so .debug; " + copy + kSplitOff;
    EXPECT_EQ(described_after(made + "mkdir .debug; mv a.debug .debug"), with_lines());
    EXPECT_THAT(described_after(made + "objcopy --only-keep-debug $OTHER a.debug"), kExportsOnly);
    EXPECT_THAT(described_after(made + "rm a.debug; mkfifo a.debug"), kExportsOnly);
    remove_tree(scratch / "a.debug");
  }
}

TEST_F(Naming, ReadsEmbeddedSymbols) {
  NEEDS("objcopy");
  NEEDS("xz");
  EXPECT_THAT(
      described_after("objcopy --only-keep-debug $BUILT all; objcopy -g all mini; xz mini; "
                      "objcopy --strip-all --add-section .gnu_debugdata=mini.xz $BUILT a.so"),
      kSymbolsOnly);
}

TEST_F(Naming, FollowsDwzToTheRightFileOnly) {
  NEEDS("dwz");
  NEEDS("g++");
  const std::string made =
      "rm -f *; g++ -O2 -g -fPIC -shared -nostdlib $SOURCE -o a.so; cp a.so b.so; "
      "dwz -m shared -M shared a.so b.so; ";
  EXPECT_EQ(described_after(made + "test -s shared"), with_lines());
  EXPECT_THAT(described_after(made + "rm shared; cp $OTHER shared"), kSymbolsOnly);
}

TEST_F(Naming, UsesDebuginfodOnlyIfAskedTo) {
  NEEDS("objcopy");
  if (::dlopen("libdebuginfod.so.1", RTLD_LAZY) == nullptr) GTEST_SKIP() << "no libdebuginfod";
  ::setenv("DEBUGINFOD_CACHE_PATH", (scratch / "cache").c_str(), 1);
  EXPECT_THAT(
      described_after("at=server/buildid/$(readelf -n $BUILT | sed -n 's/.*Build ID: //p'); "
                      "mkdir -p $at; cp $BUILT $at/debuginfo; objcopy --strip-all $BUILT a.so"),
      kExportsOnly);
  ::setenv("DEBUGINFOD_URLS", ("file://" + scratch / "server").c_str(), 1);
  Observer asked;
  const Library library(scratch / "a.so");
  const Unwound unwound = asked.unwind(BlockedThread(library.entry("plain")).peek());
  EXPECT_THAT(asked.functions_of(unwound.frames, "a.so"), Contains("store::fetch"));
  ::unsetenv("DEBUGINFOD_URLS");
}

TEST_F(Naming, DamagedFilesAreAnswered) {
  const std::string sound = read_file(subject_path("optimised"));
  const std::vector<Location> stack = stack_in(subject_path("optimised"));
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    std::string bytes = sound;
    for (int count = 0; count < 4 * round; ++count)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    const std::string path = scratch / std::to_string(round);
    replace_file(path, bytes);
    struct stat status {};
    ::stat(path.c_str(), &status);
    Module& module = *observer.modules.open(
        ProcessView(::getpid()), {.device = status.st_dev, .inode = status.st_ino, .path = path},
        nullptr);
    for (const Location location : stack) {
      if (module.file) observer.modules.table_of(module).rule_at(location.address);
      EXPECT_NE(observer.functions_of({{module.id, location.address}}).at(0), "");
    }
  }
}

TEST_F(Naming, ChildIsReplacedIfItDies) {
  const auto stack = stack_in(subject_path("optimised"));
  observer.namer.ask(stack[0]);
  const pid_t first = observer.namer.child();
  ::kill(first, SIGKILL);
  EXPECT_EQ(described(stack), with_lines());
  EXPECT_NE(observer.namer.child(), first);
}

TEST_F(Naming, FileThatKeepsKillingTheChildGetsAddresses) {
  const auto stack = stack_in(subject_path("optimised"));
  const auto other = stack_in(subject_path("unoptimised"));
  std::vector<Namer::Named> answers;
  observer.namer.ask(stack[0]);
  while (answers.empty()) {
    if (const pid_t child = observer.namer.child()) ::kill(child, SIGKILL);
    answers = observer.namer.take(0);
  }
  EXPECT_EQ(answers[0].first, stack[0]);
  EXPECT_EQ(described(other), with_lines());
}

TEST_F(Naming, StuckChildHoldsUpNothing) {
  const auto stack = stack_in(subject_path("optimised"));
  described(stack);
  const pid_t child = observer.namer.child();
  ::kill(child, SIGSTOP);
  ::waitpid(child, nullptr, WUNTRACED);
  for (std::uint64_t address = 0; address < 20'000; ++address)
    observer.namer.ask({stack[0].module, address});
  EXPECT_THAT(observer.namer.take(kMillisecond), IsEmpty());
  observer.namer.give_up();
  const auto answers = observer.namer.take(200 * kSecond);
  ASSERT_THAT(answers, SizeIs(20'000));
  const Frame frame = answers[0x1a2b].second.at(0);
  EXPECT_EQ(std::tuple(frame.function, frame.file, frame.line, frame.module),
            std::tuple("0x1a2b", "", 0U, "optimised.so"));
  ::kill(child, SIGCONT);
  EXPECT_EQ(described(stack), with_lines());
}

TEST_F(Naming, ChildKeepsOutOfTheWay) {
  const auto stack = stack_in(subject_path("optimised"));
  std::thread([&] { described(stack); }).join();
  const pid_t child = observer.namer.child();
  EXPECT_EQ(::getpgid(child), child);
  EXPECT_GE(::getpriority(PRIO_PROCESS, child), 10);
  for (const int number : {SIGINT, SIGTERM}) ::kill(child, number);
  EXPECT_EQ(described(stack), with_lines());
  EXPECT_EQ(observer.namer.child(), child);
}

TEST_F(Naming, ChildEndsWithItsParent) {
  const auto stack = stack_in(subject_path("optimised"));
  Pipe pipe;
  if (const pid_t parent = ::fork(); parent != 0) {
    ::waitpid(parent, nullptr, 0);
  } else {
    described(stack);
    const pid_t child = observer.namer.child();
    std::ignore = ::write(pipe.writer.get(), &child, sizeof child);
    ::raise(SIGKILL);
  }
  pipe.writer = Fd();
  pid_t child = 0;
  ASSERT_EQ(::read(pipe.reader.get(), &child, sizeof child), 4);
  const auto is_alive = [&] {
    return !try_read_file(fmt::format("/proc/{}/maps", child)).value_or("").empty();
  };
  for (int tries = 0; tries < 60'000 && is_alive(); ++tries) ::usleep(1000);
  EXPECT_FALSE(is_alive());
}

}  // namespace
}  // namespace weft::symbols
