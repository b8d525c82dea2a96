#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/kernel/blind_renames.h"
#include "ftrace/changes.h"
#include "ftrace/cpu_buffer.h"
#include "kevent/subbuffer.h"

namespace weft {

// Keeps a TaskTable up to date from forks, renames and exits. These go to an instance of their
// own, so that the user's filters and overruns cannot cost a name, and the trace holds only the
// events that were asked for.
class TaskWatch {
 public:
  // Creates that instance, with tracing off.
  static ftrace::Instance create_instance(ftrace::Changes& changes, const std::string& clock,
                                          bool is_recoverable);

  explicit TaskWatch(const ftrace::Instance& instance);
  TaskWatch(const TaskWatch&) = delete;

  std::vector<int> fds() const;
  // Applies every event from before the call. Returns whether there was any.
  bool catch_up();

  TaskTable& table() { return table_; }
  // Whether events were lost, so that some names may be missing.
  bool missed_events() const { return missed_events_; }

 private:
  struct Event {
    std::uint64_t time;
    std::string record;
  };

  bool read_every_cpu();
  void apply(const Event& event);
  void place_renames();

  kevent::SubbufferLayout layout_;
  kevent::Format new_task_;
  kevent::Format rename_;
  kevent::Format free_;
  kevent::Format exit_;
  std::vector<ftrace::CpuBuffer> cpus_;
  std::vector<Event> waiting_;
  std::uint64_t latest_ = 0;
  TaskTable table_;
  BlindRenames blind_renames_{table_};
  bool missed_events_ = false;
};

}  // namespace weft
