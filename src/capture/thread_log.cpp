#include "capture/thread_log.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <span>

#include "base/error.h"
#include "capture/machine.h"
#include "ring/counter.h"

namespace weft {
namespace {

std::span<ring::ThreadNote> notes_of(const SegmentFile& segment) {
  return {reinterpret_cast<ring::ThreadNote*>(segment.at(segment.layout().notes_offset)),
          segment.layout().note_count};
}

ThreadRecord record_of(const ring::ThreadNote& note) {
  char comm[sizeof note.comm];
  std::memcpy(comm, note.comm, sizeof comm);
  ThreadRecord record{.from = Ticks{note.time},
                      .key = note.thread,
                      .vpid = static_cast<std::int32_t>(note.vpid & 0xffffff),
                      .comm = {comm, strnlen(comm, sizeof comm - 1)}};
  if (!record.in_other_namespace()) {
    record.pid = record.vpid;
    record.tid = record.vtid();
  }
  return record;
}

// Without the socket, threads in other namespaces only lack their outer ids.
Fd listen_for_pids(const SegmentFile& segment) {
  const std::string path = segment.path() + ring::kPidSocketSuffix;
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  struct stat owner {};
  // A socket's file takes the socket's mode.
  const bool ready = fd && ::fchmod(fd.get(), 0600) == 0 &&
                     ::setsockopt(fd.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
                     ::bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
                     ::fstat(segment.file().fd(), &owner) == 0 &&
                     ::lchown(path.c_str(), owner.st_uid, -1) == 0;
  return ready ? std::move(fd) : Fd();
}

bool proc_is_ours() {
  char link[16] = {};
  return ::readlink("/proc/self", link, sizeof link - 1) > 0 && link == std::to_string(::getpid());
}

bool has_ended(const ThreadRecord& thread) {
  return thread.tid <= 0 || (::tgkill(thread.pid, thread.tid, 0) != 0 && errno != EPERM);
}

}  // namespace

ThreadLog::ThreadLog(const SegmentFile& segment, std::size_t history)
    : segment_(segment),
      history_(history),
      proc_is_ours_(proc_is_ours()),
      socket_(listen_for_pids(segment)) {}

std::vector<ThreadRecord> ThreadLog::update(bool look) {
  std::vector<ThreadRecord> records;
  take_notes(records);
  if (look) look_at_threads(records);
  free_rings_of_ended();
  if (history_ != 0) {
    recent_.insert(recent_.end(), records.begin(), records.end());
    if (recent_.size() > history_ + 2 * live_.size()) trim();
  }
  return records;
}

void ThreadLog::take_notes(std::vector<ThreadRecord>& records) {
  const std::uint32_t ready = segment_.header().ready_notes.load();
  if (std::exchange(notes_seen_, ready) == ready) return;
  std::vector<ThreadRecord> taken;
  for (ring::ThreadNote& note : notes_of(segment_)) {
    if (note.state.load(std::memory_order_acquire) != ring::ThreadNote::ready) continue;
    taken.push_back(record_of(note));
    note.state.store(ring::ThreadNote::free, std::memory_order_release);
  }
  // A process sends its pid before its first note.
  receive_pids();
  std::stable_sort(taken.begin(), taken.end(),
                   [](const ThreadRecord& a, const ThreadRecord& b) { return a.from < b.from; });
  for (ThreadRecord& record : taken) {
    if (record.in_other_namespace()) translate(record);
    live_[record.key] = record;
    records.push_back(std::move(record));
  }
  // Looking at more threads than arrive keeps `live_` from growing.
  looks_owed_ += 2 * taken.size();
}

void ThreadLog::receive_pids() {
  for (int count = 0; socket_ && count < 10'000; ++count) {
    std::uint32_t word = 0;
    iovec data{&word, sizeof word};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred))];
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control,
                   .msg_controllen = sizeof control};
    if (::recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC) < 0) return;
    const cmsghdr* first = CMSG_FIRSTHDR(&message);
    if (first == nullptr || first->cmsg_type != SCM_CREDENTIALS) continue;
    ucred sender{};
    std::memcpy(&sender, CMSG_DATA(first), sizeof sender);
    outer_pids_[word] = sender.pid;
  }
}

void ThreadLog::translate(ThreadRecord& record) {
  const auto process = outer_pids_.find((record.key & 0xff000000) | record.vpid);
  if (process == outer_pids_.end()) return;
  record.pid = process->second;
  const auto known = live_.find(record.key);
  if (record.vtid() == record.vpid) {
    record.tid = record.pid;
  } else if (known != live_.end() && known->second.pid == record.pid && !has_ended(known->second)) {
    record.tid = known->second.tid;
  } else if (proc_is_ours_) {
    const std::string tasks = fmt::format("/proc/{}/task", record.pid);
    std::vector<long> tids;
    for (const std::string& name : list_directory(tasks)) tids.push_back(std::atol(name.c_str()));
    // The newest thread is the likeliest.
    std::sort(tids.rbegin(), tids.rend());
    for (const long tid : tids) {
      const std::string status =
          try_read_file(fmt::format("{}/{}/status", tasks, tid)).value_or("");
      if (status_number(status, "NSpid") != record.vtid()) continue;
      record.tid = static_cast<std::int32_t>(tid);
      return;
    }
  }
}

void ThreadLog::look_at_threads(std::vector<ThreadRecord>& records) {
  constexpr std::size_t kLooksWhenIdle = 8;
  std::vector<ThreadRecord> renamed;
  const std::size_t looks = std::min(live_.size(), kLooksWhenIdle + std::exchange(looks_owed_, 0));
  for (std::size_t i = 0; i < looks && !live_.empty(); ++i) {
    auto next = live_.upper_bound(last_looked_at_);
    if (next == live_.end()) next = live_.begin();
    ThreadRecord thread = next->second;
    last_looked_at_ = thread.key;
    if (has_ended(thread)) {
      // A thread whose outer id was never learned may well be alive.
      if (thread.tid > 0 || (thread.pid > 0 && proc_is_ours_)) ended_.push_back(thread.key);
      if (const auto process = outer_pids_.find(thread.key);
          process != outer_pids_.end() && process->second == thread.pid)
        outer_pids_.erase(process);
      live_.erase(next);
      continue;
    }
    if (!proc_is_ours_) continue;
    std::string comm = try_read_file(fmt::format("/proc/{}/task/{}/comm", thread.pid, thread.tid))
                           .value_or(thread.comm + "\n");
    if (!comm.empty()) comm.pop_back();
    if (comm == thread.comm) continue;
    thread.from = Ticks{ring::read_clock(segment_.layout().clock)};
    thread.comm = comm;
    renamed.push_back(std::move(thread));
  }
  if (renamed.empty()) return;

  // A note about the same rename has the exact time, and wins.
  const std::size_t first_new = records.size();
  take_notes(records);
  for (const ThreadRecord& thread : renamed) {
    if (std::any_of(records.begin() + first_new, records.end(),
                    [&](const ThreadRecord& r) { return r.key == thread.key; }))
      continue;
    live_[thread.key] = thread;
    records.push_back(thread);
  }
}

void ThreadLog::free_rings_of_ended() {
  if (ended_.empty()) return;
  const std::set<std::uint32_t> ended(ended_.begin(), ended_.end());
  ended_.clear();
  for (const std::uint32_t ring : segment_.rings_in_use()) {
    std::atomic<std::uint32_t>& owner = segment_.view(ring).ring->owner;
    std::uint32_t word = owner.load();
    const std::uint32_t key = word & ~ring::kBusy;
    if (ended.contains(key) && !live_.contains(key)) owner.compare_exchange_strong(word, 0);
  }
}

void ThreadLog::trim() {
  std::size_t to_drop = (recent_.size() - std::min(recent_.size(), live_.size())) / 2;
  std::erase_if(recent_, [&](const ThreadRecord& record) {
    const auto thread = live_.find(record.key);
    if (to_drop == 0 || (thread != live_.end() && thread->second.from == record.from)) return false;
    --to_drop;
    return true;
  });
  trimmed_ = true;
}

std::vector<ThreadRecord> ThreadLog::left_in(const SegmentFile& segment) {
  std::vector<ThreadRecord> records;
  for (const ring::ThreadNote& note : notes_of(segment)) {
    if (note.thread != 0 && note.state.load() != ring::ThreadNote::claimed)
      records.push_back(record_of(note));
  }
  return records;
}

}  // namespace weft
