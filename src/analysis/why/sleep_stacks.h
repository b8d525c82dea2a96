#pragma once

#include "analysis/why.h"
#include "analysis/why/ranges.h"
#include "model/kernel_decoder.h"

namespace weft::why {

// Where one thread slept within some ranges, by the stacks that were recorded as it left the CPU.
class SleepStacks {
 public:
  SleepStacks(const Ranges& ranges, std::int32_t tid) : ranges_(ranges), tid_(tid) {}

  // Takes each of the kernel's events, and whether the thread is blocked after it.
  void add(const Event& event, const KernelAction& action, KernelDecoder& decoder,
           bool is_blocked) {
    if (!is_blocked) {
      if (!stack_.empty()) end_sleep(event.ts);
    } else if (action.tid == tid_ &&
               (action.meaning == Meaning::stack || action.meaning == Meaning::user_stack)) {
      add_frames(event, decoder.rule_of(*event.type));
    } else if (action.tid == tid_ && action.meaning == Meaning::task_switch) {
      add_carried_frames(event);
    }
  }
  // Gives a stack to the wait that holds most of the sleep, if it has none.
  void complete(std::vector<Item>& items);

 private:
  void add_frames(const Event& event, const KernelDecoder::Rule& rule);
  void add_carried_frames(const Event& event);
  void add_frame(Frame frame);
  void end_sleep(std::int64_t ts);

  const Ranges& ranges_;
  const std::int32_t tid_;
  Stack stack_;  // of the sleep that it is in
  std::int64_t since_ = 0;
  StackTally tally_;
};

}  // namespace weft::why
