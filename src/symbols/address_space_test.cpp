#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>

#include "symbols/subject_testing.h"

namespace weft::symbols {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

const auto kInCache = ElementsAre("store::fetch", "store::Cache::get", "plain");
const auto kInStash = ElementsAre("store::fetch", "store::Stash::get", "plain");

class Mappings : public testing::Test {
 protected:
  // In place, if the file exists.
  void write_library(const std::string& subject, const std::string& name = "plugin.so") {
    File(scratch / name, O_WRONLY | O_CREAT | O_TRUNC)
        .write(bytes_of(read_file(subject_path(subject))));
  }

  void replace_library(const std::string& subject) {
    write_library(subject, "new.so");
    rename_file(scratch / "new.so", path);
  }

  std::vector<Location> stack_in(const Library& library) {
    const Unwound unwound = observer.unwind(BlockedThread(library.entry("plain")).peek());
    EXPECT_TRUE(unwound.is_complete);
    return unwound.frames;
  }

  Names names_of(const std::vector<Location>& stack) {
    return observer.functions_of(stack, "plugin");
  }

  Scratch scratch;
  const std::string path = scratch / "plugin.so";
  Observer observer;
};

TEST_F(Mappings, LibraryLoadedAfterRefreshIsFound) {
  ASSERT_TRUE(observer.space.refresh());
  write_library("optimised");
  EXPECT_THAT(names_of(stack_in(Library(path))), kInCache);
}

TEST_F(Mappings, ReplacedLibraryKeepsItsNames) {
  write_library("optimised");
  const auto first = stack_in(Library(path));
  replace_library("renamed");
  const auto second = stack_in(Library(path));
  remove_tree(path);
  EXPECT_THAT(names_of(first), kInCache);
  EXPECT_THAT(names_of(second), kInStash);
}

TEST_F(Mappings, OverwrittenLibraryLosesItsNames) {
  write_library("optimised");
  const auto first = stack_in(Library(path));
  struct stat before {};
  ::stat(path.c_str(), &before);
  ::usleep(20'000);  // a tick of the file system's clock
  write_library("renamed");
  const timespec times[] = {before.st_atim, before.st_mtim};
  ::utimensat(AT_FDCWD, path.c_str(), times, 0);
  EXPECT_THAT(names_of(stack_in(Library(path))), kInStash);
  EXPECT_THAT(names_of(first), ElementsAre(StartsWith("0x"), StartsWith("0x")));
}

TEST_F(Mappings, TruncatedFileGivesAddresses) {
  write_library("optimised");
  Sample sample;
  {
    const Library library(path);
    sample = BlockedThread(library.entry("plain")).peek();
    ASSERT_TRUE(observer.space.refresh());
    observer.space.locate(library.address("plain"));
  }
  ASSERT_EQ(::truncate(path.c_str(), 0), 0);
  Unwound unwound;
  observer.space.unwind(sample.registers, sample.stack, unwound);
  EXPECT_FALSE(unwound.is_complete);
  EXPECT_THAT(names_of(unwound.frames), Each(StartsWith("0x")));
}

TEST_F(Mappings, LibraryReplacedBeforeItIsSeenIsReadFromMemory) {
  write_library("optimised");
  const Library library(path);
  replace_library("unoptimised");
  ProcessView process(::getpid());
  const std::vector<Mapping> mappings = process.list().value();
  Mapping mapping = *std::ranges::find(mappings, path, &Mapping::original_path);
  mapping.range.end += 1;  // or map_files would give root the file itself
  Module* module = observer.modules.open(process, mapping, nullptr);
  ASSERT_EQ(module->kind, Module::Kind::copy);
  const std::uint64_t address = library.address("plain") - mapping.file_start;
  EXPECT_EQ(observer.modules.table_of(*module).rule_at(address).kind, Rule::Kind::call);
  EXPECT_THAT(names_of({{module->id, address}}), ElementsAre("plain"));
  EXPECT_EQ(module->head.build_id,
            read_head(File(subject_path("optimised"), O_RDONLY).fd())->build_id);
  EXPECT_THAT(names_of(stack_in(library)), Contains("plain"));
}

TEST_F(Mappings, FifoInPlaceOfLibraryIsNotOpened) {
  write_library("optimised");
  const Library library(path);
  remove_tree(path);
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_FALSE(open_regular(path));
  EXPECT_FALSE(open_regular("/dev/null"));
  EXPECT_THAT(names_of(stack_in(library)), Contains("plain"));
}

TEST_F(Mappings, AddressThatChangedMeaningHasNoLocationForEarlierSamples) {
  write_library("optimised");
  write_library("renamed", "other.so");
  const std::size_t size = read_file(path).size();
  const auto map = [&](void* at, const std::string& file) {
    return ::mmap(at, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | (at != nullptr ? MAP_FIXED : 0),
                  File(file, O_RDONLY).fd(), 0);
  };
  AddressSpace& space = observer.space;
  ASSERT_TRUE(space.refresh());
  const AddressSpace::Version without = space.version();
  void* place = map(nullptr, path);
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  ASSERT_TRUE(space.refresh());
  const std::optional<Location> first = space.locate(address, without);
  ASSERT_TRUE(first) << "a mapping that is merely new is not ambiguous";

  const AddressSpace::Version with_first = space.version();
  map(place, scratch / "other.so");
  ASSERT_TRUE(space.refresh());
  EXPECT_FALSE(space.locate(address, with_first));
  EXPECT_TRUE(space.locate(reinterpret_cast<std::uintptr_t>(&::getpid), with_first));
  EXPECT_EQ(observer.modules.at(space.locate(address).value().module).name(), "other.so");
  ::munmap(place, size);
}

TEST_F(Mappings, RefreshWithoutChangeKeepsTheVersion) {
  const Library library(subject_path("optimised"));
  stack_in(library);
  const AddressSpace::Version version = observer.space.version();
  ASSERT_TRUE(observer.space.refresh());
  EXPECT_EQ(observer.space.version(), version);
}

TEST_F(Mappings, OutlivesTheThreadThatItWasGiven) {
  std::optional<Observer> other;
  std::thread([&] { other.emplace(::gettid()); }).join();
  const Library library(subject_path("optimised"));
  EXPECT_TRUE(other->unwind(BlockedThread(library.entry("plain")).peek()).is_complete);
}

TEST_F(Mappings, FewDescriptorsAreEnough) {
  const Library library(subject_path("optimised"));
  const BlockedThread thread(library.entry("plain"));
  const std::size_t before = list_directory("/proc/self/fd").size();
  Observer frugal(::getpid(), 2);
  const Unwound unwound = frugal.unwind(thread.peek());
  EXPECT_LE(list_directory("/proc/self/fd").size(), before + 2 + 3);
  EXPECT_TRUE(unwound.is_complete);
  EXPECT_THAT(frugal.functions_of(unwound.frames, "optimised"), kInCache);
}

TEST_F(Mappings, FileIsOneModuleInAllProcesses) {
  AddressSpace second(observer.modules, ::getpid());
  ASSERT_TRUE(observer.space.refresh());
  const std::size_t count = observer.modules.size();
  ASSERT_TRUE(second.refresh());
  EXPECT_EQ(observer.modules.size(), count);
}

// A program that waits for its input.
struct Shell {
  explicit Shell(const std::vector<std::string>& words)
      : process(words, {.input = pipe.reader.get(), .output = ProcessOptions::kDevNull}) {}
  ~Shell() {
    process.send_signal(SIGKILL);
    process.wait();
  }

  Sample peek_once_it_runs(const std::string& program) const {
    const std::string name = fmt::format("/proc/{}/comm", process.pid());
    for (int tries = 0; tries < 60'000 && read_file(name) != program + "\n"; ++tries)
      ::usleep(1000);
    return peek_at(process.pid());
  }

  Pipe pipe;
  Process process;
};

TEST_F(Mappings, FollowsExecAndKeepsTheLastMappings) {
  ASSERT_TRUE(scratch.run("cp $(command -v cat) copier"));
  Shell shell({"bash", "-c", "read line; exec " + scratch / "copier"});
  Observer other(shell.process.pid());
  const auto program_of = [&](const Unwound& unwound) {
    EXPECT_TRUE(unwound.is_complete);
    return other.modules.at(unwound.frames.back().module).name();
  };
  EXPECT_NE(program_of(other.unwind(shell.peek_once_it_runs("bash"))), "copier");
  ASSERT_EQ(::write(shell.pipe.writer.get(), "\n", 1), 1);
  const Sample sample = shell.peek_once_it_runs("copier");
  remove_tree(scratch / "copier");
  EXPECT_EQ(program_of(other.unwind(sample)), "copier");

  shell.process.send_signal(SIGKILL);
  shell.process.wait();
  EXPECT_FALSE(other.space.refresh());
  Unwound unwound;
  other.space.unwind(sample.registers, sample.stack, unwound);
  EXPECT_EQ(program_of(unwound), "copier");
}

TEST_F(Mappings, ContainersFilesAreItsOwn) {
  // Here, the library's path has another build. There it is on overlayfs, with a debug file.
  write_library("renamed");
  const std::string mounts =
      fmt::format("mount -t overlay -o lowerdir={0}/a:{0}/b overlay {0}", scratch / ".");
  if (find_program("objcopy").empty()) GTEST_SKIP() << "objcopy is not installed";
  if (!scratch.run("mkdir a b; unshare -Urm " + mounts))
    GTEST_SKIP() << "no overlay can be mounted";
  ASSERT_TRUE(scratch.run(
      fmt::format("objcopy --only-keep-debug {0} b/plugin.debug; "
                  "objcopy --strip-all --add-gnu-debuglink=b/plugin.debug {0} a/plugin.so",
                  subject_path("optimised"))));
  Shell shell({"unshare", "-Urm", "bash", "-c", mounts + "; LD_PRELOAD=" + path + " exec cat"});
  shell.peek_once_it_runs("cat");
  const std::vector<Mapping> mappings = ProcessView(shell.process.pid()).list().value();
  const auto mapping = std::ranges::find(mappings, path, &Mapping::path);
  ASSERT_NE(mapping, mappings.end());
  Observer other(shell.process.pid());
  ASSERT_TRUE(other.space.refresh());
  const Location inside = other.space.locate(mapping->range.start).value();
  EXPECT_EQ(other.modules.at(inside.module).kind, Module::Kind::file);
  const auto stack = stack_in(Library(subject_path("optimised")));
  std::vector<Location> same_places;
  for (const Location location : stack) {
    if (observer.modules.at(location.module).name() == "optimised.so")
      same_places.push_back({inside.module, location.address});
  }
  EXPECT_THAT(other.functions_of(same_places), kInCache);
}

TEST_F(Mappings, JitCodeIsUnwoundByFramePointersAndNamedByPerfMap) {
  using namespace std::string_view_literals;
  // Sets up a frame, and calls its second argument.
  const std::string_view code =
      kIsArm64 ? "\xfd\x7b\xbf\xa9\xfd\x03\0\x91\x20\0\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"sv
               : "\x55\x48\x89\xe5\xff\xd6\x5d\xc3"sv;
  auto* page = static_cast<char*>(
      ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  code.copy(page + 64, code.size());
  __builtin___clear_cache(page, page + 4096);
  ASSERT_EQ(::mprotect(page, 4096, PROT_READ | PROT_EXEC), 0);
  const Library library(subject_path("frame_pointers"));
  const Unwound unwound = observer.unwind(BlockedThread([&](int fd) {
                                            reinterpret_cast<void (*)(int, Entry)>(page + 64)(
                                                fd, library.entry("plain"));
                                          }).peek());
  EXPECT_TRUE(unwound.is_complete);

  const std::string map = fmt::format("/tmp/perf-{}.map", ::getpid());
  const auto start = reinterpret_cast<std::uintptr_t>(page + 64);
  replace_file(map, fmt::format("{0:x} 40 JS:old\n0x{0:x} 0x20 JS:*handle app.js:3\n", start));
  EXPECT_THAT(observer.functions_of(unwound.frames, "[jit]"), ElementsAre("JS:*handle app.js:3"));
  const timespec long_ago[2] = {};
  ::utimensat(AT_FDCWD, map.c_str(), long_ago, 0);
  EXPECT_THAT(observer.functions_of(unwound.frames, "[jit]"), ElementsAre(StartsWith("0x")))
      << "an earlier process left that map";
  remove_tree(map);
  ::munmap(page, 4096);
}

TEST_F(Mappings, ProcessThatDoesNotExistHasNoCode) {
  AddressSpace space(observer.modules, INT32_MAX);
  EXPECT_FALSE(space.refresh());
  Unwound unwound{{Location()}, true};
  space.unwind({0x1000, 0x2000}, {}, unwound);
  EXPECT_THAT(unwound.frames, IsEmpty());
  EXPECT_FALSE(unwound.is_complete);
}

}  // namespace
}  // namespace weft::symbols
