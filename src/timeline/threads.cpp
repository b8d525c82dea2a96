#include "timeline/threads.h"

#include <algorithm>
#include <array>

#include "event/time_range.h"
#include "timeline/derived_spans.h"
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
         type.find_field("prev_tid") != nullptr && type.find_field("prev_comm") != nullptr &&
         type.find_field("next_tid") != nullptr && type.find_field("next_comm") != nullptr;
}

bool has_switches_without_authors(const Part& part) {
  return std::ranges::any_of(part.trace->types(),
                             [](const EventType* type) { return is_switch_without_author(*type); });
}

bool has_kernel_ids(const Part& part) {
  return part.trace->traits.has_kernel_tasks() ||
         std::ranges::any_of(part.trace->types(), [](const EventType* type) {
           return type->name.ends_with("sched_switch");
         });
}

// LTTng gives a namespace's inode, which for the first is fixed. weft numbers the others from 1.
std::uint32_t other_namespace(std::int32_t pid_ns) {
  constexpr std::uint32_t kFirstNamespace = 0xeffffffc;
  const auto number = static_cast<std::uint32_t>(pid_ns);
  return pid_ns == kNoThread || number == kFirstNamespace ? 0 : number;
}

}  // namespace

bool has_threads_only_in_switches(const Timeline& timeline) {
  return std::ranges::any_of(timeline.parts, has_switches_without_authors);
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
  for (const Field* field : {rule.pid, rule.comm, rule.vpid, rule.vtid, rule.pid_ns}) {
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
  if (is_derived(type)) return {.part = &timeline_.part_of(event.stream()), .has_contexts = true};
  Rule rule{.part = &timeline_.part_of(event.stream()),
            .pid = type.find_field(Field::Role::pid),
            .comm = type.find_field(Field::Role::comm)};
  if (!rule.part->trace->traits.has_kernel_tasks()) {
    if (timeline_.input_of(*rule.part).manifest) return rule;
    rule.vpid = find_context(type, "vpid");
    rule.pid_ns = find_context(type, "pid_ns");
    rule.has_outer_pid = rule.pid != nullptr && rule.pid->name != "vpid";
    rule.has_outer_tid = find_context(type, "tid") != nullptr;
    // Otherwise the vtid is Event::tid, and nothing tells it from the kernel's number.
    if (rule.has_outer_tid || rule.pid_ns != nullptr || event.tid == kNoThread) {
      rule.vtid = find_context(type, "vtid");
    }
    rule.is_beside_kernel =
        rule.vtid != nullptr && std::ranges::any_of(timeline_.parts, [&](const Part& other) {
          return other.machine == rule.part->machine && has_kernel_ids(other);
        });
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
  thread.reused_at = record.reused_at;
  if (record.in_other_namespace() || record.tid != record.vtid()) {
    thread.vpid = known(record.vpid);
    thread.vtid = record.vtid();
    thread.is_inner = thread.tid == kNoThread;
  }
  return intern(std::move(thread));
}

[[gnu::noinline]] const Thread* ThreadDirectory::intern(Thread thread) {
  const auto identity = [](const Thread& of) {
    return Identity(of.tid, of.pid, of.vtid, of.vpid, of.process, of.comm, of.reused_at);
  };
  if (const auto found = by_identity_.find(identity(thread)); found != by_identity_.end()) {
    return found->second;
  }
  thread.index = static_cast<std::uint32_t>(threads_.size());
  const Thread& stored = threads_.emplace_back(std::move(thread));
  by_identity_.emplace(identity(stored), &stored);
  return &stored;
}

Thread ThreadDirectory::numbers_in(const Event& event, const Rule& rule) {
  const std::int32_t pid = read_id(event, rule.pid, scratch_);
  Thread thread{.pid = pid, .tid = event.tid, .process = static_cast<std::uint32_t>(pid)};
  if (rule.vtid == nullptr && rule.vpid == nullptr) return thread;
  const std::uint32_t pid_ns = other_namespace(read_id(event, rule.pid_ns, scratch_));
  const std::int32_t vtid = read_id(event, rule.vtid, scratch_);
  std::int32_t vpid = rule.has_outer_pid ? read_id(event, rule.vpid, scratch_) : pid;
  // An export puts the namespace above a number that is only that namespace's.
  const auto is_tagged = [&](std::int32_t id) {
    return vtid != kNoThread && id != kNoThread && id >> 24 != 0;
  };
  if (is_tagged(pid)) vpid = pid & 0xffffff;
  thread.is_inner = vtid != kNoThread && (event.tid == kNoThread || is_tagged(event.tid) ||
                                          (pid_ns != 0 && !rule.has_outer_tid));
  const bool is_same =
      (vtid == kNoThread || vtid == event.tid) && (vpid == kNoThread || vpid == pid);
  if (is_same && pid_ns == 0) return thread;
  if (!is_same || thread.is_inner) {
    thread.vpid = vpid;
    thread.vtid = vtid;
  }
  if (!rule.has_outer_pid || is_tagged(pid)) {
    thread.process = std::uint64_t{pid_ns} << 32 | static_cast<std::uint32_t>(vpid);
    thread.vpid = vpid;
    thread.pid = kNoThread;
  }
  if (!thread.is_inner) return thread;
  if (rule.is_beside_kernel || rule.has_outer_tid) {
    thread.tid = kNoThread;
  } else {
    thread.pid = pid;
  }
  return thread;
}

[[gnu::noinline]] void ThreadDirectory::read_contexts(const Event& event, const Rule& rule,
                                                      Entry& entry) {
  const bool has_window = rule.window.end <= event.size;
  entry.window = has_window ? rule.window : Window{};
  if (has_window) entry.contexts = rule.window.words_of(event);
  // Only a derived event has contexts that are no fields.
  if (rule.pid == nullptr && rule.comm == nullptr && rule.vtid == nullptr) {
    const Thread& author = derived_author(event);
    if (std::exchange(entry.derived, &author) != &author) entry.thread = intern(author);
    return;
  }
  Thread thread = numbers_in(event, rule);
  const std::string_view comm =
      rule.comm != nullptr ? event.type->read(event, *rule.comm, scratch_).text : "";
  const Thread& known = *entry.thread;
  const auto numbers = [](const Thread& of) {
    return std::tie(of.pid, of.tid, of.vpid, of.vtid, of.process);
  };
  if (numbers(known) == numbers(thread) && known.comm == comm) return;
  thread.comm = comm;
  entry.thread = intern(std::move(thread));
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

ThreadDirectory::Occupant& ThreadDirectory::occupant_of(const Stream& stream) {
  return occupants_.get(key_of(timeline_.part_of(stream), stream.cpu), [] { return Occupant(); });
}

// Notes the stream's switches and losses before `ts`. Returns whether its CPU has a switch since
// `from`, in this stream or another.
bool ThreadDirectory::look_back(Source& source, std::int64_t from, std::int64_t ts) {
  constexpr std::size_t kLookBackBatch = 256;
  source.seek(from);
  Occupant* occupant = nullptr;
  for (Batch batch; source.read(batch, kLookBackBatch);) {
    occupant = &occupant_of(batch.events[0].stream());
    for (const Event& event : batch.events) {
      if (event.ts >= ts) return occupant->switched_at >= from;
      if (event.type->kind == Kind::lost) {
        occupant->gap_until = std::max(occupant->gap_until, end_of_gap(event));
      } else if (const Rule& rule = rule_for(event);
                 rule.entering.tid != nullptr && event.ts >= occupant->switched_at) {
        occupant->thread = mentioned(event, rule.entering);
        occupant->switched_at = event.ts;
      }
      if (occupant->switched_at <= occupant->gap_until) occupant->thread = nullptr;
    }
  }
  return occupant == nullptr || occupant->switched_at >= from;
}

// Finds who had each CPU just before `ts`, in ever longer stretches before it.
void ThreadDirectory::look_back(const Part& part, std::int64_t ts) {
  constexpr std::uint64_t kFirstLead = 1'000'000;
  constexpr std::uint64_t kGrowth = 16;
  if (!has_switches_without_authors(part)) return;
  const std::int64_t first = peek_first_time(*part.trace, part.time).value_or(ts);
  if (first >= ts) return;
  const std::uint64_t longest = static_cast<std::uint64_t>(ts) - first;
  std::vector<bool> is_done;
  for (std::uint64_t lead = std::min(kFirstLead, longest);;
       lead = lead < longest / kGrowth ? lead * kGrowth : longest) {
    std::vector<std::unique_ptr<Source>> sources = part.trace->open_sources(part.time);
    is_done.resize(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const std::unique_ptr<Source> source = std::move(sources[i]);
      is_done[i] = is_done[i] || look_back(*source, static_cast<std::int64_t>(ts - lead), ts);
    }
    if (lead == longest || std::ranges::count(is_done, false) == 0) return;
  }
}

[[gnu::noinline]] const Thread& ThreadDirectory::occupant_at(const Event& event,
                                                             const Thread& otherwise) {
  const Stream& stream = event.stream();
  if (stream.domain != Domain::kernel || stream.cpu == kNoCpu) return otherwise;
  // A loss may be read from before the first event that is.
  if (event.type->kind != Kind::lost &&
      !std::exchange(has_looked_back_.get(stream.trace->index, [] { return false; }), true)) {
    look_back(timeline_.part_of(stream), event.ts);
  }
  Occupant& occupant = occupant_of(stream);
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
  both.is_inner = false;
  if (both.vtid == both.tid && both.process >> 32 == 0) {
    if (both.pid == kNoThread) both.pid = both.vpid;
    both.vpid = both.vtid = kNoThread;
  }
  if (both.comm.empty()) both.comm = author->comm;
  return *intern(std::move(both));
}

[[gnu::flatten]] void ThreadDirectory::follow_all(std::span<const Event> events,
                                                  const Thread** authors, bool learns) {
  // The threads whose author no event can change, unless it has contexts.
  struct Fixed {
    const Part* part = nullptr;
    std::int64_t tid = INT64_MIN;
    const Thread* author = nullptr;
  };
  std::array<Fixed, 256> fixed;
  const auto find_fixed = [&](const Part* part, std::int32_t tid) {
    const Fixed& it = fixed[static_cast<std::uint8_t>(tid)];
    return it.tid == tid && it.part == part ? it.author : nullptr;
  };
  // A branch on an event's type cannot be predicted, so learning waits until it could matter.
  std::array<const Event*, 256> lessons;
  const Event** next_lesson = lessons.data();
  const auto catch_up = [&](const Event** end) {
    for (const Event* lesson : std::span(lessons.data(), end)) {
      const Rule& rule = rule_for(*lesson);
      for (const Mention& mention : rule.mentions) {
        if (find_fixed(rule.part, read_id(*lesson, mention.tid, scratch_)) == nullptr)
          learn(*lesson, rule, mention);
      }
    }
    return lessons.data();
  };
  for (const Event& event : events) {
    const Rule& rule = rule_for(event);
    const Thread* author = rule.has_contexts ? nullptr : find_fixed(rule.part, event.tid);
    if (author == nullptr || next_lesson == lessons.data() + lessons.size()) [[unlikely]] {
      if (next_lesson != lessons.data()) next_lesson = catch_up(next_lesson);
      Entry& entry = entry_for(event, rule);
      author = &author_in(entry, event, rule);
      if (event.tid == kNoThread) {
        author = &occupant_at(event, *author);
      } else if (rule.has_contexts) {
        if (Fixed& it = fixed[static_cast<std::uint8_t>(event.tid)]; it.author != nullptr) it = {};
      } else if (rule.part != nullptr && (entry.history.empty() ? !learns || !author->comm.empty()
                                                                : entry.history.size() == 1)) {
        fixed[static_cast<std::uint8_t>(event.tid)] = {rule.part, event.tid, author};
      }
    }
    *authors++ = author;
    *next_lesson = &event;
    next_lesson += static_cast<int>(learns) & static_cast<int>(!rule.mentions.empty());
  }
  catch_up(next_lesson);
}

[[gnu::noinline]] void ThreadDirectory::learn(const Event& event, const Rule& rule,
                                              const Mention& mention) {
  Entry& entry = entry_for(rule.part, read_id(event, mention.tid, scratch_));
  if (!entry.thread->comm.empty() || !entry.history.empty() || entry.thread->tid == kNoThread) {
    return;
  }
  Thread named = *entry.thread;
  named.comm = event.type->read(event, *mention.comm, scratch_).text;
  entry.thread = intern(std::move(named));
}

}  // namespace weft
