#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "analysis/why.h"
#include "analysis/why/ranges.h"
#include "timeline/threads.h"

namespace weft::why {

struct Question {
  std::size_t machine = 0;
  std::int32_t tid = kNoThread;
  Ranges ranges;
  bool has_kernel_tid = true;       // false if `tid` is only a namespace's number
  const Subject* parent = nullptr;  // the scoped span that the ranges are
  bool wants_bystanders = false;
  // Reads as far around the ranges as it takes to learn the thread's state.
  bool is_patient = false;
  bool is_open = false;  // the ranges are a span that never ended, so no later wake-up concerns it
  std::int64_t horizon = INT64_MAX;  // wake-ups from then on only end a hung span's process
  // If the ranges end with replies: when each request was taken up, in order. That may be before
  // its client began to wait.
  std::vector<std::int64_t> taken_up;
};

struct Answer {
  Breakdown breakdown;
  std::vector<Question> follow_ups;  // for each item: what did its agent do? No ranges if no thread
  std::vector<Bystander> bystanders;
  Lacks lacks;
  bool saw_loss = false;

  // In its place by size. It does not change the breakdown's time.
  void add(Item item, Question follow_up);
};

// Takes the breakdowns of threads, by reading the events around their ranges.
class Inquirer {
 public:
  Inquirer(const Timeline& timeline, Progress& progress)
      : timeline_(timeline), progress_(progress), directory_(timeline) {}

  Answer answer(const Question& question);
  // In one reading. All must have ranges, and agree in `machine` and `has_kernel_tid`.
  std::vector<Answer> answer_together(std::span<const Question> questions);

  const Timeline& timeline() const { return timeline_; }
  Progress& progress() { return progress_; }
  ThreadDirectory& directory() { return directory_; }
  std::uint64_t events_read() const { return events_read_; }
  bool has_programs(std::size_t machine) { return !traces_of(machine).programs.empty(); }

 private:
  struct Traces {
    std::vector<const Part*> kernels;   // that may have scheduler events
    std::vector<const Part*> programs;  // that have spans
    std::int64_t first = INT64_MAX;     // of all their events
    std::int64_t kernel_first = INT64_MAX;
    std::int64_t kernel_last = INT64_MIN;
  };
  struct Kernels;
  class Sheet;
  class Pass;

  const Traces& traces_of(std::size_t machine);

  const Timeline& timeline_;
  Progress& progress_;
  ThreadDirectory directory_;
  std::map<std::size_t, Traces> traces_;
  std::int64_t lead_ = 250'000;  // how long before the ranges reading starts; it only grows
  std::uint64_t events_read_ = 0;
};

}  // namespace weft::why
