#include "model/thread_table.h"

namespace weft {

ThreadTable::ThreadTable(const Timeline& timeline, const Saved<ThreadInfo>& saved)
    : timeline_(timeline), threads_(saved.rows()) {
  for (ThreadId id = 0; id < threads_.size(); ++id) slot_of(threads_[id]) = id;
}

ThreadId& ThreadTable::slot_of(const ThreadInfo& thread) {
  const Part& part = timeline_.parts[thread.part];
  if (!thread.inner_to) return slots_.get(key_of(part, thread.tid), [] { return kNoThreadId; });
  return inner_slots_.try_emplace({part.machine, *thread.inner_to, thread.tid}, kNoThreadId)
      .first->second;
}

ThreadId& ThreadTable::slot_of(const Stream& stream, const Thread& author) {
  if (!author.is_inner) return slot_of(timeline_.part_of(stream), author.tid);
  const ThreadInfo inner{stream.trace->index, author.vtid, author.process};
  ThreadId& slot = slot_of(inner);
  if (slot == kNoThreadId) slot = add(inner);
  return slot;
}

ThreadId ThreadTable::add(ThreadInfo thread) {
  threads_.push_back(std::move(thread));
  return static_cast<ThreadId>(threads_.size() - 1);
}

ThreadId ThreadTable::add_listed(const Part& part, std::int32_t tid) {
  ThreadInfo thread{part.trace->index, tid};
  // Each CPU's idle task has a name of its own.
  if (tid == 0) {
    thread.comm = "<idle>";
  } else if (const auto listed = part.trace->comms.find(tid); listed != part.trace->comms.end()) {
    thread.comm = listed->second;
  }
  return add(std::move(thread));
}

[[gnu::noinline]] ThreadId ThreadTable::renew(ThreadId id) {
  ThreadInfo& old = threads_[id];
  old.has_ended = threads_.size() < kMostThreads;
  if (!old.has_ended) return id;
  ThreadId& slot = slot_of(old);
  return slot = add({old.part, old.tid, old.inner_to, old.generation + 1, id});
}

// Two traces of one machine may take turns with a number, so an earlier thread can come back.
ThreadId ThreadTable::in_process(ThreadId holder, const Thread& author) {
  const ThreadInfo& latest = threads_[holder];
  const std::int32_t pid = author.pid;
  if (pid == kNoThread || latest.pid == kNoThread || (latest.is_scheduled && !latest.has_ended)) {
    return holder;
  }
  for (ThreadId id = holder; id != kNoThreadId; id = threads_[id].earlier) {
    if (threads_[id].pid == pid && threads_[id].reused_at >= author.reused_at) return id;
  }
  return renew(holder);
}

void ThreadTable::introduce(Known& known, const Stream& stream, const Thread& author) {
  const bool is_one_thread = author.shown_tid() > 0;
  known.id = is_one_thread ? in_process(*known.slot, author) : *known.slot;
  known.holder = *known.slot;
  if (!is_one_thread) return;
  ThreadInfo& thread = threads_[known.id];
  thread.has_written = true;
  thread.reused_at = std::max(thread.reused_at, author.reused_at);
  if (author.pid != kNoThread) thread.pid = author.pid;
  if (author.vpid != kNoThread) thread.vpid = author.vpid;
  // A kernel's list of names is from the end of the trace, and its switches are of their time.
  const bool is_better = stream.domain != Domain::kernel || !thread.is_scheduled;
  if (!author.comm.empty() && (is_better || thread.comm.empty())) thread.comm = author.comm;
  if (on_change) on_change(known.id);
}

[[gnu::noinline]] void ThreadTable::rename(ThreadId id, std::string_view comm) {
  if (comm.empty()) return;
  threads_[id].comm = comm;
  if (on_change) on_change(id);
}

void ThreadTable::put_in_process(ThreadId id, std::int32_t pid) {
  if (pid <= 0) return;
  threads_[id].pid = pid;
  if (on_change) on_change(id);
}

}  // namespace weft
