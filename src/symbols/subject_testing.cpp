#include "symbols/subject_testing.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace weft::symbols {

std::string subject_path(const std::string& name) {
  return fmt::format("{}/{}.so", WEFT_SUBJECTS, name);
}

Library::Library(const std::string& path) : handle_(::dlopen(path.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) fail("{}", ::dlerror());
}

Library::~Library() {
  ::dlclose(handle_);
}

Entry Library::entry(const char* name) const {
  return reinterpret_cast<Entry>(::dlsym(handle_, name));
}

std::uint64_t Library::address(const char* name) const {
  return reinterpret_cast<std::uintptr_t>(entry(name));
}

std::vector<std::uint8_t> copy_stack(pid_t pid, std::uint64_t sp) {
  const File memory(fmt::format("/proc/{}/mem", pid), O_RDONLY);
  std::vector<std::uint8_t> stack(32 * kKiB);
  const ssize_t size = ::pread(memory.fd(), stack.data(), stack.size(), static_cast<off_t>(sp));
  stack.resize(std::max<ssize_t>(size, 0));
  return stack;
}

Sample peek_at(pid_t thread) {
  for (int tries = 0; tries < 60'000; ++tries, ::usleep(1000)) {
    const std::string path = fmt::format("/proc/{}/syscall", thread);
    const std::string call = read_file(path);
    const std::vector<std::string_view> words = split(call, ' ');
    if (words[0] != std::to_string(SYS_read) || words.size() != 9) continue;
    // The dynamic linker's reads of files may block too.
    struct stat status {};
    const auto number = [&](int i) { return std::strtoull(words[i].data(), nullptr, 16); };
    ::stat(fmt::format("/proc/{}/fd/{}", thread, number(1)).c_str(), &status);
    if (S_ISFIFO(status.st_mode)) return {{number(8), number(7)}, copy_stack(thread, number(7))};
  }
  fail("thread {} never blocks", thread);
}

BlockedThread::BlockedThread(const std::function<void(int)>& body) {
  std::promise<pid_t> promise;
  std::future<pid_t> id = promise.get_future();
  thread_ = std::thread([body, fd = pipe_.reader.get(), promise = std::move(promise)]() mutable {
    promise.set_value(::gettid());
    body(fd);
  });
  id_ = id.get();
  peek();
}

BlockedThread::~BlockedThread() {
  pipe_.writer = Fd();
  thread_.join();
}

Scratch::Scratch() : path_(testing::TempDir() + "weft-symbols-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) fail_errno("cannot create {}", path_);
}

Scratch::~Scratch() {
  remove_tree(path_);
}

bool Scratch::run(const std::string& command) const {
  return Process({"bash", "-ec", fmt::format("cd {}; {}", path_, command)}, {}).wait().status == 0;
}

Unwound Observer::unwind(const Sample& sample) {
  EXPECT_TRUE(space.refresh());
  Unwound unwound;
  space.unwind(sample.registers, sample.stack, unwound);
  return unwound;
}

std::vector<Frame> Observer::frames_of(const std::vector<Location>& locations) {
  for (const Location location : locations) namer.ask(location);
  std::map<Location, std::vector<Frame>> answers;
  for (auto& [location, frames] : namer.take(200 * kSecond)) answers[location] = frames;
  std::vector<Frame> all;
  for (const Location location : locations)
    std::ranges::copy(answers.at(location), std::back_inserter(all));
  return all;
}

Names Observer::functions_of(const std::vector<Location>& locations, const std::string& module) {
  Names names;
  for (const Frame& frame : frames_of(locations)) {
    if (frame.module.starts_with(module)) names.push_back(frame.function);
  }
  return names;
}

}  // namespace weft::symbols
