#pragma once

#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "base/process.h"
#include "symbols/address_space.h"
#include "symbols/namer.h"

// Running, sampling and naming tests/symbols/subject.cpp.
namespace weft::symbols {

using Entry = void (*)(int fd);
using Names = std::vector<std::string>;

// One that the build has made.
std::string subject_path(const std::string& name);

class Library {
 public:
  explicit Library(const std::string& path);
  Library(const Library&) = delete;
  ~Library();

  Entry entry(const char* name) const;
  std::uint64_t address(const char* name) const;

 private:
  void* handle_;
};

struct Sample {
  Registers registers;
  std::vector<std::uint8_t> stack;
};

std::vector<std::uint8_t> copy_stack(pid_t pid, std::uint64_t sp);
// Waits until the thread is blocked in read, and gives only what /proc shows.
Sample peek_at(pid_t thread);

// A thread that is blocked in reading the descriptor that `body` is given.
class BlockedThread {
 public:
  explicit BlockedThread(const std::function<void(int fd)>& body);
  ~BlockedThread();

  pid_t id() const { return id_; }
  Sample peek() const { return peek_at(id_); }

 private:
  Pipe pipe_;
  std::thread thread_;
  pid_t id_ = 0;
};

class Scratch {
 public:
  Scratch();
  ~Scratch();

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  // Runs a shell command there, and tells whether it succeeded.
  bool run(const std::string& command) const;

 private:
  std::string path_;
};

// All that a recorder has for one process.
struct Observer {
  explicit Observer(pid_t pid = ::getpid(), std::size_t most_open = 0)
      : modules(most_open), space(modules, pid) {}

  // After a refresh.
  Unwound unwind(const Sample& sample);
  std::vector<Frame> frames_of(const std::vector<Location>& locations);
  // Those in modules whose names start so.
  Names functions_of(const std::vector<Location>& locations, const std::string& module = "");

  Modules modules;
  AddressSpace space;
  Namer namer{modules};
};

}  // namespace weft::symbols
