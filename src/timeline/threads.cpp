#include "timeline/threads.h"

#include <algorithm>

#include "timeline/gaps.h"

namespace weft {
namespace {

const Field* find_context(const EventType& type, std::string_view name) {
  for (const Field& field : type.fields) {
    if (field.role == Field::Role::context && field.name == name) return &field;
  }
  return nullptr;
}

inline std::int32_t read_id(const Event& event, const Field* field, std::string& scratch) {
  if (field == nullptr) return kNoThread;
  const Value value = event.type->read(event, *field, scratch);
  return value.type == Value::Type::null ? kNoThread : static_cast<std::int32_t>(value.bits);
}

bool is_switch_without_author(const EventType& type) {
  return type.name == "sched_switch" && find_context(type, "tid") == nullptr &&
         find_context(type, "vtid") == nullptr && type.find_field("prev_tid") != nullptr &&
         type.find_field("prev_comm") != nullptr && type.find_field("next_tid") != nullptr &&
         type.find_field("next_comm") != nullptr;
}

}  // namespace

bool has_threads_only_in_switches(const Timeline& timeline) {
  return std::ranges::any_of(timeline.parts, [](const Part& part) {
    return std::ranges::any_of(
        part.trace->types(), [](const EventType* type) { return is_switch_without_author(*type); });
  });
}

ThreadDirectory::ThreadDirectory(const Timeline& timeline) : timeline_(timeline) {
  for (const Part& part : timeline.parts) {
    for (const ThreadRecord& record : part.threads) add(part, record);
  }
}

void ThreadDirectory::add(const Part& part, const ThreadRecord& record) {
  Entry& entry =
      entries_.get(key_of(part, static_cast<std::int32_t>(record.key)), [] { return Entry(); });
  const Change change{timeline_.time_of(record.from, part), recorded_thread(record)};
  const auto place =
      std::partition_point(entry.history.begin(), entry.history.end(),
                           [&](const Change& other) { return other.from < change.from; });
  if (place != entry.history.end() && place->from == change.from) {
    *place = change;
  } else {
    entry.history.insert(place, change);
  }
  move_to(change.from, entry);
}

const Thread& ThreadDirectory::set_bookmark(const Event& event, Bookmark& mark) {
  const Rule& rule = rule_for(event);
  mark = {rule.has_contexts ? nullptr : &entry_for(rule.part, event.tid), &author_of(event)};
  return *mark.author;
}

ThreadDirectory::Window ThreadDirectory::window_of(const Rule& rule) {
  Window window{UINT32_MAX, 0};
  for (const Field* field : {rule.pid, rule.comm, rule.vpid, rule.vtid}) {
    if (field == nullptr) continue;
    const std::uint32_t size = field->width != 0 ? field->width : field->extent;
    if (size == 0) return {};
    window = {std::min(window.begin, field->offset), std::max(window.end, field->offset + size)};
  }
  const std::size_t size = window.end - window.begin;
  return size >= sizeof(Window::Word) && size <= sizeof(Window::Words) ? window : Window{};
}

ThreadDirectory::Rule ThreadDirectory::make_rule(const Event& event) const {
  const EventType& type = *event.type;
  // All parts share the type of losses.
  if (type.kind == Kind::lost) return {};
  Rule rule{.part = &timeline_.part_of(event.stream()),
            .pid = type.find_field(Field::Role::pid),
            .comm = type.find_field(Field::Role::comm)};
  if (!rule.part->trace->traits.has_kernel_tasks()) {
    if (timeline_.input_of(*rule.part).manifest) return rule;
    rule.vpid = find_context(type, "vpid");
    // Without a tid beside it, the vtid is Event::tid.
    if (find_context(type, "tid") != nullptr) rule.vtid = find_context(type, "vtid");
    rule.has_contexts = rule.pid != nullptr || rule.comm != nullptr || rule.vtid != nullptr;
    rule.window = window_of(rule);
    if (is_switch_without_author(type)) {
      rule.leaving = {type.find_field("prev_tid"), type.find_field("prev_comm")};
      rule.entering = {type.find_field("next_tid"), type.find_field("next_comm")};
    }
    return rule;
  }
  const auto mention = [&](std::string_view tid, std::string_view comm) {
    const Mention found{type.find_field(tid), type.find_field(comm)};
    if (found.tid != nullptr && found.comm != nullptr) rule.mentions.push_back(found);
  };
  if (type.name == "sched:sched_switch") {
    mention("prev_pid", "prev_comm");
    mention("next_pid", "next_comm");
  } else if (type.name == "sched:sched_wakeup" || type.name == "sched:sched_wakeup_new") {
    mention("pid", "comm");
  }
  return rule;
}

const Thread* ThreadDirectory::listed_thread(const Part& part, std::int32_t tid) {
  if (tid == kNoThread) return intern({});
  const Trace& trace = *part.trace;
  if (!trace.traits.has_kernel_tasks() && timeline_.input_of(part).manifest) {
    ThreadRecord unlisted{.key = static_cast<std::uint32_t>(tid)};
    if (!unlisted.in_other_namespace()) unlisted.tid = tid;
    return recorded_thread(unlisted);
  }
  Thread thread{.tid = tid};
  if (const auto comm = trace.comms.find(tid); comm != trace.comms.end())
    thread.comm = comm->second;
  if (tid == 0 && trace.traits.has_kernel_tasks()) thread.comm = "<idle>";
  if (const auto group = trace.groups.find(tid); group != trace.groups.end()) {
    thread.process = thread.pid = group->second;
  }
  return intern(std::move(thread));
}

const Thread* ThreadDirectory::recorded_thread(const ThreadRecord& record) {
  const auto known = [](std::int32_t id) { return id != 0 ? id : kNoThread; };
  Thread thread{.pid = known(record.pid), .tid = known(record.tid), .comm = record.comm};
  thread.process = std::uint64_t{record.key >> 24} << 32 | static_cast<std::uint32_t>(record.vpid);
  if (record.in_other_namespace() || record.tid != record.vtid()) {
    thread.vpid = known(record.vpid);
    thread.vtid = record.vtid();
  }
  return intern(std::move(thread));
}

const Thread* ThreadDirectory::intern(Thread thread) {
  const auto identity = [](const Thread& of) {
    return Identity(of.tid, of.pid, of.vtid, of.vpid, of.process, of.comm);
  };
  if (const auto found = by_identity_.find(identity(thread)); found != by_identity_.end()) {
    return found->second;
  }
  thread.index = static_cast<std::uint32_t>(threads_.size());
  const Thread& stored = threads_.emplace_back(std::move(thread));
  by_identity_.emplace(identity(stored), &stored);
  return &stored;
}

void ThreadDirectory::read_contexts(const Event& event, const Rule& rule, Entry& entry) {
  const bool has_window = rule.window.end <= event.size;
  entry.window = has_window ? rule.window : Window{};
  if (has_window) entry.contexts = rule.window.words_of(event);
  const std::int32_t pid = read_id(event, rule.pid, scratch_);
  std::int32_t vpid = read_id(event, rule.vpid, scratch_);
  std::int32_t vtid = read_id(event, rule.vtid, scratch_);
  if ((vtid == kNoThread || vtid == event.tid) && (vpid == kNoThread || vpid == pid)) {
    vpid = vtid = kNoThread;
  }
  const std::string_view comm =
      rule.comm != nullptr ? event.type->read(event, *rule.comm, scratch_).text : "";
  const Thread& known = *entry.thread;
  if (known.pid == pid && known.vpid == vpid && known.vtid == vtid && known.comm == comm) return;
  entry.thread =
      intern({pid, event.tid, vpid, vtid, std::string(comm), static_cast<std::uint32_t>(pid)});
}

void ThreadDirectory::move_to(std::int64_t ts, Entry& entry) {
  const auto next =
      std::upper_bound(entry.history.begin() + 1, entry.history.end(), ts,
                       [](std::int64_t time, const Change& change) { return time < change.from; });
  entry.thread = next[-1].thread;
  entry.from = next == entry.history.begin() + 1 ? INT64_MIN : next[-1].from;
  entry.last = next == entry.history.end() ? INT64_MAX : next->from - 1;
}

const Thread* ThreadDirectory::mentioned(const Event& event, const Mention& mention) {
  const std::int32_t tid = read_id(event, mention.tid, scratch_);
  const std::string_view comm =
      tid == 0 ? "<idle>" : event.type->read(event, *mention.comm, scratch_).text;
  const auto make = [&] { return intern({.tid = tid, .comm = std::string(comm)}); };
  const Thread*& thread = mentioned_.get(key_of(*rule_for(event).part, tid), make);
  if (thread->comm != comm) thread = make();
  return thread;
}

[[gnu::noinline]] const Thread& ThreadDirectory::occupant_at(const Event& event,
                                                             const Thread& otherwise) {
  const Stream& stream = event.stream();
  if (stream.domain != Domain::kernel || stream.cpu == kNoCpu) return otherwise;
  Occupant& occupant =
      occupants_.get(key_of(timeline_.part_of(stream), stream.cpu), [] { return Occupant(); });
  if (event.type->kind == Kind::lost) {
    occupant = {nullptr, std::max(occupant.gap_until, end_of_gap(event))};
    return otherwise;
  }
  const Rule& rule = rule_for(event);
  const Thread* author = occupant.thread;
  if (rule.leaving.tid != nullptr) {
    author = mentioned(event, rule.leaving);
    occupant.thread = event.ts >= occupant.gap_until ? mentioned(event, rule.entering) : nullptr;
  }
  if (author == nullptr || !rule.has_contexts) return author != nullptr ? *author : otherwise;
  // Contexts may give a process or a name without the thread.
  Thread both = otherwise;
  both.tid = author->tid;
  if (both.comm.empty()) both.comm = author->comm;
  return *intern(std::move(both));
}

void ThreadDirectory::learn(const Event& event, const Mention& mention) {
  Entry& entry =
      entry_for(&timeline_.part_of(event.stream()), read_id(event, mention.tid, scratch_));
  if (!entry.history.empty() || !entry.thread->comm.empty() || entry.thread->tid == kNoThread) {
    return;
  }
  Thread named = *entry.thread;
  named.comm = event.type->read(event, *mention.comm, scratch_).text;
  entry.thread = intern(std::move(named));
}

}  // namespace weft
