#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/watcher/python_objects.h"
#include "capture/watcher/sample_book.h"

namespace weft {

// The interpreter of a process that has imported weft's Python package, as ring/python.h describes
// it. Each function reads through the thread `tid`. A `vtid` is of the process's pid namespace.
class PythonProcess {
 public:
  using Places = std::vector<symbols::Location>;  // the innermost first

  struct Stack {
    Places places;  // empty if the thread runs no Python, or it changed while it was read
    bool is_in_task = false;
  };
  struct Await {
    std::uint64_t span_id;
    Places places;
  };

  // Null if the package is not among these mappings, or has not finished loading.
  static std::unique_ptr<PythonProcess> find(pid_t tid, std::string_view maps, SampleBook& book);
  PythonProcess(const weft_python& layout, pid_t tid, SampleBook& book);

  // An address in the interpreter's own code.
  std::uint64_t interpreter() const { return layout_.interpreter; }
  // Whether a file is one of the standard library's.
  bool is_of_library(std::string_view path) const;

  Stack stack_of(pid_t tid, std::uint32_t vtid, std::int64_t now);
  // Where the tasks are suspended that have the thread's oldest open spans.
  std::vector<Await> awaits_of(pid_t tid, std::uint32_t vtid, std::int64_t now);

  bool is_gil(std::uint64_t address) const {
    return address >= layout_.gil && address < layout_.gil_end;
  }
  // The holder's vtid; 0 if it is free.
  std::uint32_t gil_holder(pid_t tid);
  // Its `threading.Thread.name`; empty if that is not known.
  std::string name_of(pid_t tid, std::uint32_t vtid);

 private:
  struct Code {
    std::array<std::uint64_t, 5> signature{};  // tells it from an earlier one at its address
    symbols::Frame frame;
    std::string lines;
    bool is_hidden = false;
    std::unordered_map<std::uint64_t, symbols::Location> places;  // by instruction
  };

  void begin_look(pid_t tid, std::int64_t now);
  std::uint64_t state_of(std::uint32_t vtid);
  std::uint64_t frame_of(std::uint64_t state);
  Code& code_at(std::uint64_t address);
  bool add_frame(std::uint64_t frame, Stack& stack);
  Places suspended_at(std::uint64_t coroutine);

  const weft_python layout_;
  SampleBook& book_;
  PythonObjects objects_{layout_};
  std::string library_;
  std::string package_;
  std::int64_t now_ = 0;
  std::map<std::uint32_t, std::uint64_t> states_;  // by vtid
  std::int64_t next_listing_ = INT64_MIN;
  std::unordered_map<std::uint64_t, Code> codes_;
  std::int64_t codes_expire_at_ = INT64_MIN;
};

}  // namespace weft
