#pragma once

#include <optional>

#include "analysis/why/replies.h"

// A span in one of an event loop's tasks, such as asyncio's, shares its thread with the others.
namespace weft::why {

struct TaskSpan {
  std::uint64_t id = 0;
  SpanTree children;  // in its own task, and in those that it started
  Stack awaited_at;   // where it was mostly suspended; answer_for_task() finds that
};

// Nothing if the subject, which has an id, is not in a task.
std::optional<TaskSpan> find_task_span(Inquirer& inquirer, const Subject& subject);

// The thread's time, in which the loop's sleeps are at the task's `await`.
//
// A loop sleeps only if no task is ready. So what it did during an await, before it slept again,
// did not hold this task up and is part of the wait. What it did after that may have.
Answer answer_for_task(Inquirer& inquirer, Replies* replies, TaskSpan& span, const Question& whole);

}  // namespace weft::why
