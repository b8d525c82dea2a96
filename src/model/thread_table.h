#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/flat_map.h"
#include "model/saved.h"
#include "timeline/threads.h"

namespace weft {

// One thread from its start to its end, whatever it was called meanwhile. They are dense.
using ThreadId = std::uint32_t;
inline constexpr ThreadId kNoThreadId = UINT32_MAX;

struct ThreadInfo {
  std::uint32_t part = 0;  // the first that had it
  // 0 for a machine's idle tasks, which are one; kNoThread for what stands for no known thread.
  std::int32_t tid = kNoThread;
  // If set, `tid` is only a namespace's number, and means something within this Thread::process.
  std::optional<std::uint64_t> inner_to;
  std::uint32_t generation = 0;    // how many had its number before
  ThreadId earlier = kNoThreadId;  // the last of those
  std::int32_t pid = kNoThread;
  std::int32_t vpid = kNoThread;
  bool is_scheduled = false;  // a scheduler's event has named it
  bool has_written = false;   // an event of its own
  bool has_ended = false;
  std::string comm;  // its latest name; not escaped
  Ticks reused_at{};

  bool operator==(const ThreadInfo&) const = default;
};

// The threads of a timeline. A program's threads and the kernel's meet here, by machine and number.
//
// A number that is used again is a new thread. A scheduler says when. Where none follows a thread,
// it is when the number turns up in another process, or the recorder saw the earlier thread end.
class ThreadTable {
 public:
  // With more, a number that is used again goes on as its earlier thread.
  static constexpr std::size_t kMostThreads = 1 << 18;

  explicit ThreadTable(const Timeline& timeline, const Saved<ThreadInfo>& saved = {});

  // The thread that has this number now, on the part's machine.
  ThreadId holder_of(const Part& part, std::int32_t tid) { return slot_of(part, tid); }

  // The thread that wrote an event, which takes over what its author says. All authors must be from
  // one directory.
  ThreadId id_of(const Stream& stream, const Thread& author) {
    Known& known = authors_.get(std::uint64_t{stream.trace->index} << 32 | author.index,
                                [&] { return Known{&slot_of(stream, author)}; });
    if (known.holder != *known.slot) [[unlikely]] {
      introduce(known, stream, author);
    }
    return known.id;
  }

  const ThreadInfo& operator[](ThreadId id) const { return threads_[id]; }
  const std::vector<ThreadInfo>& all() const { return threads_; }

  // For the scheduler. renew() gives the next thread with the number of `id`.
  ThreadId renew(ThreadId id);
  void end(ThreadId id) { threads_[id].has_ended = true; }
  void name(ThreadId id, std::string_view comm) {
    threads_[id].is_scheduled = true;
    if (threads_[id].comm != comm) rename(id, comm);
  }
  void put_in_process(ThreadId id, std::int32_t pid);

  Saved<ThreadInfo> save() { return saver_.save(threads_); }

  // If set, is told of each thread whose name or process has changed.
  std::function<void(ThreadId)> on_change;

 private:
  struct Known {
    ThreadId* slot;
    ThreadId holder = kNoThreadId;  // what `slot` held when `id` was worked out
    ThreadId id = kNoThreadId;
  };

  static std::uint64_t key_of(const Part& part, std::int32_t tid) {
    return std::uint64_t{part.machine} << 32 | static_cast<std::uint32_t>(tid);
  }
  // A slot holds the latest thread with one number.
  ThreadId& slot_of(const Part& part, std::int32_t tid) {
    return slots_.get(key_of(part, tid), [this, &part, tid] { return add_listed(part, tid); });
  }
  ThreadId& slot_of(const Stream& stream, const Thread& author);
  ThreadId& slot_of(const ThreadInfo& thread);
  ThreadId add(ThreadInfo thread);
  ThreadId add_listed(const Part& part, std::int32_t tid);
  ThreadId in_process(ThreadId holder, const Thread& author);
  void introduce(Known& known, const Stream& stream, const Thread& author);
  void rename(ThreadId id, std::string_view comm);

  const Timeline& timeline_;
  std::vector<ThreadInfo> threads_;
  FlatMap<ThreadId> slots_;
  // By machine, process and number.
  std::map<std::tuple<std::size_t, std::uint64_t, std::int32_t>, ThreadId> inner_slots_;
  FlatMap<Known> authors_;
  Saver<ThreadInfo> saver_;
};

}  // namespace weft
