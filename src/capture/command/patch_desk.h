#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "base/file.h"
#include "base/flag.h"
#include "ring/patches.h"

namespace weft {

class SegmentFile;
struct Outcome;

// What the recorder needs for --span-of. src/functions has it, and the disassembler, which an
// agent thus does without.
class PatchPlanner {
 public:
  struct Plan {
    ring::PlanHead head{};
    Fd content;
  };

  virtual ~PatchPlanner() = default;
  // For a file that a process has loaded.
  virtual Plan plan(Fd file) = 0;
  // Says what was asked for and is missing.
  virtual void account(const SegmentFile& segment, Outcome& outcome) = 0;
};

// The recorder's side of ring/patches.h. Planning can take seconds, so this does not hold up the
// door, but has a thread of its own.
class PatchDesk {
 public:
  explicit PatchDesk(PatchPlanner& planner);
  ~PatchDesk();

  // Answers on a copy of the connection, until the caller hangs up.
  void take(const Fd& connection);

 private:
  void serve();
  // False if the caller has gone.
  bool answer(const Fd& connection);

  PatchPlanner& planner_;
  std::mutex mutex_;
  std::list<Fd> newcomers_;
  Flag news_;
  std::atomic<bool> is_closing_ = false;
  std::thread thread_;
};

}  // namespace weft
