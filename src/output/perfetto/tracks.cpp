#include "output/perfetto/tracks.h"

namespace weft::perfetto {

void Tracks::learn_from(const Part& part) {
  for (const ThreadRecord& record : part.threads) {
    if (record.tid == 0) continue;
    if (record.pid != 0) listed_pids_[record.tid] = record.pid;
    if (!record.comm.empty()) listed_names_[record.tid] = record.comm;
  }
  listed_pids_.insert(part.trace->groups.begin(), part.trace->groups.end());
  listed_names_.insert(part.trace->comms.begin(), part.trace->comms.end());
}

SliceName Tracks::name_of(std::string_view text) {
  const std::size_t colon = text.find(':');
  return {sequence_.intern(InternedData::event_names, text),
          colon == std::string_view::npos
              ? 0
              : sequence_.intern(InternedData::event_categories, text.substr(0, colon))};
}

Track& Tracks::make(std::string_view name, const Track* parent, bool is_counter) {
  Track& track = others_.emplace_back(Track{sequence_.file().new_uuid()});
  sequence_.write_packet([&](Message& packet) {
    Message descriptor(packet, TracePacket::track_descriptor);
    descriptor.add_integer(TrackDescriptor::uuid, track.uuid);
    if (parent != nullptr) descriptor.add_integer(TrackDescriptor::parent_uuid, parent->uuid);
    descriptor.add_text(TrackDescriptor::name, name);
    if (is_counter) descriptor.add_bytes(TrackDescriptor::counter, "");
  });
  return track;
}

Track& Tracks::of_counter(const Thread& thread, const Event& event, SliceName name) {
  const Place& place = place_of(thread, event.ts);
  return *counters_.get(place.key_of(name),
                        [&] { return &make(event.type->name, place.process, true); });
}

Track& Tracks::take_lane(const Thread& thread, const Event& event, SliceName name) {
  const Place& place = place_of(thread, event.ts);
  auto& pool = free_lanes_.get(place.key_of(name), [] { return std::vector<Track*>(); });
  if (pool.empty()) pool.push_back(&make(event.type->name, place.process));
  Track& lane = *pool.back();
  pool.pop_back();
  lane.pool = &pool;
  return lane;
}

// Perfetto has one set of numbers a machine, so a namespace's go above any that a kernel gives.
std::int32_t Tracks::stand_in_for(std::int32_t inner_id, const Thread& thread) {
  constexpr std::int32_t kStride = 10'000'000;
  constexpr std::size_t kMostNamespaces = INT32_MAX / kStride - 1;
  const std::size_t next = namespaces_.size() % kMostNamespaces + 1;
  return namespaces_.try_emplace(thread.process >> 32, next).first->second * kStride +
         inner_id % kStride;
}

std::int32_t Tracks::process_of(const Thread& thread) const {
  if (thread.is_inner && thread.tid != kNoThread) return kNoThread;
  if (thread.pid != kNoThread || thread.tid == kNoThread) return thread.pid;
  const auto listed = listed_pids_.find(thread.tid);
  return listed != listed_pids_.end() ? listed->second : kNoThread;
}

bool Tracks::introduce(const Thread& thread, std::int64_t ts) {
  if (process_of(thread) <= 0) return false;
  place_of(thread, ts);
  return true;
}

Tracks::Place Tracks::make_place(const Thread& thread, std::int64_t ts) {
  if (thread.shown_tid() <= 0) {
    if (anonymous_ == nullptr) anonymous_ = &make("Events");
    return {anonymous_, nullptr};
  }
  const std::int32_t tid = thread.is_inner ? stand_in_for(thread.vtid, thread) : thread.tid;
  std::int32_t pid = process_of(thread);
  if (pid <= 0) pid = thread.vpid > 0 ? stand_in_for(thread.vpid, thread) : tid;
  const std::uint64_t time = sequence_.file().time_of(ts);
  Track& process = describe_process(pid, tid, thread, time);
  return {&describe_thread(pid, tid, thread, time), &process};
}

// Returns whether the track must be described, or described again.
bool Tracks::rename(Named& named, const std::string& name) {
  if (named.track.uuid != 0 && (name.empty() || name == named.name)) return false;
  if (named.track.uuid == 0) named.track.uuid = sequence_.file().new_uuid();
  named.name = name;
  return true;
}

Track& Tracks::describe_process(std::int32_t pid, std::int32_t tid, const Thread& member,
                                std::uint64_t time) {
  Named& process = processes_[pid];
  std::string name = member.comm;
  if (tid != pid) {
    if (process.track.uuid != 0) return process.track;
    if (const auto leader = listed_names_.find(pid); leader != listed_names_.end())
      name = leader->second;
  }
  if (!rename(process, name)) return process.track;
  // The importer skips a process without a command line.
  if (name.empty()) name = std::to_string(pid);
  sequence_.write(TracePacket::process_tree, time, [&](Message& tree) {
    Message entry(tree, ProcessTree::processes);
    entry.add_integer(TreeProcess::pid, pid);
    entry.add_text(TreeProcess::cmdline, name);
  });
  sequence_.write(TracePacket::track_descriptor, time, [&](Message& descriptor) {
    descriptor.add_integer(TrackDescriptor::uuid, process.track.uuid);
    Message entry(descriptor, TrackDescriptor::process);
    entry.add_integer(ProcessDescriptor::pid, pid);
    entry.add_text(ProcessDescriptor::process_name, name);
  });
  return process.track;
}

Track& Tracks::describe_thread(std::int32_t pid, std::int32_t tid, const Thread& thread,
                               std::uint64_t time) {
  Named& named = threads_[{pid, tid}];
  if (!rename(named, thread.comm)) return named.track;
  sequence_.write(TracePacket::process_tree, time, [&](Message& tree) {
    Message entry(tree, ProcessTree::threads);
    entry.add_integer(TreeThread::tid, tid);
    if (!thread.comm.empty()) entry.add_text(TreeThread::name, thread.comm);
    entry.add_integer(TreeThread::tgid, pid);
  });
  sequence_.write(TracePacket::track_descriptor, time, [&](Message& descriptor) {
    descriptor.add_integer(TrackDescriptor::uuid, named.track.uuid);
    // System calls would share the track, where a span's end closes whichever slice is innermost.
    descriptor.add_integer(TrackDescriptor::disallow_merging_with_system_tracks, 1);
    Message entry(descriptor, TrackDescriptor::thread);
    entry.add_integer(ThreadDescriptor::pid, pid);
    entry.add_integer(ThreadDescriptor::tid, tid);
    if (!thread.comm.empty()) entry.add_text(ThreadDescriptor::thread_name, thread.comm);
  });
  return named.track;
}

}  // namespace weft::perfetto
