#include "capture/programs/thread_log.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <span>

#include "base/error.h"
#include "base/units.h"
#include "capture/segment/absences.h"
#include "capture/session/machine.h"
#include "recording/thread_history.h"
#include "ring/counter.h"
#include "ring/event_header.h"

namespace weft {
namespace {

Ticks just_after(Ticks time) {
  return Ticks{static_cast<std::uint64_t>(time) + 1};
}

bool has_ended(const ThreadRecord& thread) {
  return thread.tid <= 0 || (::tgkill(thread.pid, thread.tid, 0) != 0 && errno != EPERM);
}

}  // namespace

std::size_t longest_thread_history(const SegmentFile& segment) {
  return std::max<std::size_t>(100'000, segment.layout().note_count);
}

void ThreadLog::KeySet::set(std::uint32_t key, bool is_in) {
  std::vector<bool>& bits = by_namespace_[ring::namespace_in(key)];
  const std::uint32_t vtid = ring::vtid_in(key);
  if (bits.size() <= vtid) bits.resize(vtid + 1);
  bits[vtid] = is_in;
}

bool ThreadLog::KeySet::contains(std::uint32_t key) const {
  const auto bits = by_namespace_.find(ring::namespace_in(key));
  const std::uint32_t vtid = ring::vtid_in(key);
  return bits != by_namespace_.end() && vtid < bits->second.size() && bits->second[vtid];
}

std::vector<std::uint32_t> ThreadLog::KeySet::keys_in(const ThreadNotes::Doubt& doubt) const {
  std::vector<std::uint32_t> keys;
  for (const auto& [pid_namespace, bits] : by_namespace_) {
    for (std::uint32_t vtid = doubt.first_vtid; vtid < bits.size(); vtid += doubt.step) {
      if (bits[vtid]) keys.push_back(ring::thread_word(pid_namespace, vtid));
    }
  }
  return keys;
}

ThreadLog::ThreadLog(const SegmentFile& segment, std::size_t history)
    : segment_(segment), history_(history), proc_is_ours_(proc_is_ours()) {}

std::vector<ThreadRecord> ThreadLog::update(bool look) {
  std::vector<ThreadRecord> records;
  take_notes(records);
  if (look) look_at_threads(records);
  free_rings_of_ended();
  add_names_of_absent(segment_, absences_seen_, records);
  if (history_ != 0) {
    recent_.insert(recent_.end(), records.begin(), records.end());
    if (recent_.size() > history_ + 2 * live_.size()) trim();
  }
  return records;
}

std::vector<ThreadRecord> ThreadLog::recent() const {
  std::vector<ThreadRecord> records;
  records.reserve(recent_.size());
  KeySet unmarked = forgotten_;
  for (const ThreadRecord& record : recent_) {
    if (unmarked.contains(record.key)) {
      unmarked.set(record.key, false);
      records.push_back(nameless_before(record));
    }
    records.push_back(record);
  }
  return records;
}

std::optional<std::string> ThreadLog::remark_on_forgotten(std::optional<Ticks> oldest) const {
  if (!oldest || forgotten_until_ <= *oldest) return std::nullopt;
  return fmt::format(
      "weft had to forget the oldest {} of the threads' names, so the oldest events lack their "
      "names",
      format_count(forgotten_count_));
}

void ThreadLog::take_notes(std::vector<ThreadRecord>& records) {
  const std::size_t known = records.size();
  const std::vector<const SegmentFile*> parts = segment_.parts();
  for (const SegmentFile* part : std::span(parts).subspan(sources_.size()))
    sources_.push_back({*part, ThreadNotes(*part), {}});
  for (Source& source : sources_) {
    ThreadNotes::News news = source.notes.take();
    // A process sends its pid before its first note.
    if (!news.records.empty()) receive_pids(source.segment);
    for (ThreadRecord& record : news.records) add_note(source, std::move(record), records);
    for (const ThreadNotes::Doubt& doubt : news.doubts) add_doubt(source, doubt, records);
  }
  // Looking at more threads than arrive keeps `live_` from growing.
  looks_owed_ += 2 * (records.size() - known);
}

void ThreadLog::add_note(Source& source, ThreadRecord record, std::vector<ThreadRecord>& records) {
  if (record.in_other_namespace()) translate(record);
  const auto [place, is_new] = live_.try_emplace(record.key);
  Live& thread = place->second;
  // A thread's last note may be taken only after a look has found it gone.
  const bool is_reused = is_new && gone_.contains(record.key) && record.from > looked_at_;
  record.reused_at = is_reused ? record.from : thread.reused_at;
  if (is_new && source.notes.may_have_missed(record)) records.push_back(nameless_before(record));
  // The note was still being written when the earlier name was read from /proc.
  if (thread.is_from_proc) record.from = std::max(record.from, just_after(thread.from));
  if (record.from >= thread.from) thread = {record};
  source.named.set(record.key, true);
  records.push_back(std::move(record));
}

// The names stay unknown until a note or a look at /proc gives new ones.
void ThreadLog::add_doubt(Source& source, const ThreadNotes::Doubt& doubt,
                          std::vector<ThreadRecord>& records) {
  for (const std::uint32_t key : source.named.keys_in(doubt)) {
    const auto place = live_.find(key);
    if (place == live_.end()) {
      ThreadRecord& unknown = records.emplace_back(ThreadRecord{.from = doubt.from, .key = key});
      if (!unknown.in_other_namespace()) unknown.tid = unknown.vtid();
      source.named.set(key, false);
      continue;
    }
    Live& thread = place->second;
    records.push_back(nameless_from(thread, doubt.from));
    if (thread.from > doubt.until) continue;
    if (thread.from >= doubt.from)
      records.push_back(nameless_from(thread, just_after(thread.from)));
    thread = {records.back()};
  }
}

void ThreadLog::receive_pids(const SegmentFile& part) {
  const Fd& socket = part.pid_socket();
  for (int count = 0; socket && count < 10'000; ++count) {
    std::uint32_t word = 0;
    iovec data{&word, sizeof word};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred))];
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control,
                   .msg_controllen = sizeof control};
    if (::recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC) < 0) return;
    const cmsghdr* first = CMSG_FIRSTHDR(&message);
    if (first == nullptr || first->cmsg_type != SCM_CREDENTIALS) continue;
    ucred sender{};
    std::memcpy(&sender, CMSG_DATA(first), sizeof sender);
    outer_pids_[part.key_of(word)] = sender.pid;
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
    record.tid = outer_tid(record.pid, record.vtid());
  }
  segment_.note_outer_tid(record.key, record.tid);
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
      gone_.set(thread.key, thread.tid > 0);
      looked_at_ = Ticks{read_machine_clock(segment_.layout().clock)};
      if (thread.in_other_namespace()) segment_.note_outer_tid(thread.key, 0);
      live_.erase(next);
      continue;
    }
    if (!proc_is_ours_) continue;
    std::string comm = try_read_file(fmt::format("/proc/{}/task/{}/comm", thread.pid, thread.tid))
                           .value_or(thread.comm + "\n");
    if (!comm.empty()) comm.pop_back();
    if (comm == thread.comm) continue;
    thread.from = Ticks{read_machine_clock(segment_.layout().clock)};
    thread.comm = comm;
    renamed.push_back(std::move(thread));
  }
  if (renamed.empty()) return;

  // A note about the same rename has the exact time, and wins.
  const std::size_t first_new = records.size();
  take_notes(records);
  std::set<std::uint32_t> noted;
  for (std::size_t i = first_new; i < records.size(); ++i) noted.insert(records[i].key);
  for (const ThreadRecord& thread : renamed) {
    if (noted.contains(thread.key)) continue;
    live_[thread.key] = {thread, true};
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
    const std::uint32_t key = segment_.part_of(ring).key_of(word & ~ring::kBusy);
    if (ended.contains(key) && !live_.contains(key)) owner.compare_exchange_strong(word, 0);
  }
}

void ThreadLog::trim() {
  std::size_t to_drop = (recent_.size() - std::min(recent_.size(), live_.size())) / 2;
  std::erase_if(recent_, [&](const ThreadRecord& record) {
    const auto thread = live_.find(record.key);
    if (to_drop == 0 || (thread != live_.end() && thread->second.from == record.from)) return false;
    --to_drop;
    forgotten_.set(record.key, true);
    ++forgotten_count_;
    forgotten_until_ = std::max(forgotten_until_, record.from);
    return true;
  });
  trimmed_ = true;
}

}  // namespace weft
