#include "capture/segment/absences.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include "capture/session/machine.h"
#include "ring/counter.h"
#include "ring/event_header.h"

namespace weft {
namespace {

using ring::Absence;

std::string_view explanation_of(Absence cause) {
  switch (cause) {
    case Absence::other_shared_directory:
      return "could not join the recording from a /dev/shm of its own, so events are missing\n"
             "Share /dev/shm with it, or record it with --attach, as root.";
    case Absence::no_descriptor:
      return "had no free file descriptor to join the recording with, so events are missing\n"
             "Raise its limit (ulimit -n).";
    case Absence::no_addresses:
      return "could not map the rings, so events are missing\nRaise its limit on address space "
             "(ulimit -v).";
    case Absence::other_user:
      return "ran as another user, so events are missing\nRun weft as root to record several "
             "users.";
    case Absence::no_memory:
      return "needed rings of its own, and weft could make no more, so events are missing\nLower "
             "--memory, or make /dev/shm larger.";
    case Absence::no_answer:
      return "had to ask weft for rings and got no answer, so events are missing";
    case Absence::outlives:
      return "outlived the recording, so later events are missing\nWith --duration, weft follows "
             "what the command leaves behind. Or keep it in the foreground, or use --attach.";
    case Absence::ignores_end:
      return "did not end when told to, and runs on unrecorded";
    case Absence::real_lttng:
      return "uses LTTng's own library, so its tracepoints are missing\n--lttng needs a program "
             "that loads LTTng-UST 2.13 as a shared library, and that keeps LD_LIBRARY_PATH.";
    default:
      return "could not join the recording, so events are missing";
  }
}

void collect_link(const SegmentFile& segment, const std::string& path, std::string_view comm) {
  struct stat status {};
  // Root's link in a user's recording cannot be removed, so its process is noted once by name.
  std::uint32_t seen = 0;
  if (::lstat(path.c_str(), &status) != 0 ||
      (::geteuid() != 0 && status.st_uid != 0 && status.st_uid != ::geteuid())) {
    return;
  }
  std::error_code ignored;
  std::istringstream words(std::filesystem::read_symlink(path, ignored));
  if (::unlink(path.c_str()) != 0) {
    for (const AbsentProcess& known : absences_after(segment, seen)) {
      if (known.who.comm == comm) return;
    }
  }
  std::uint32_t cause = 0;
  std::uint32_t pid = 0;
  std::uint64_t pid_namespace = 0;
  if (!(words >> std::hex >> cause >> pid >> pid_namespace)) return;
  const std::uint32_t index = segment.header().index_of_namespace(pid_namespace);
  note_absence(segment, Absence{cause}, ring::thread_word(index, ring::vtid_in(pid)), comm);
}

}  // namespace

void note_absence(const SegmentFile& segment, Absence cause, std::uint32_t key,
                  std::string_view comm) {
  ring::Absences::Process process{read_machine_clock(segment.layout().clock), key, cause};
  comm.copy(process.comm, sizeof process.comm - 1);
  segment.add_absence(process);
}

void collect_absences(const SegmentFile& segment) {
  constexpr std::uint32_t kMostErrno = 4095;  // anything else is a stray write
  for (const SegmentFile* part : segment.parts()) {
    if (part->header().join_errno.exchange(0) - 1 < kMostErrno)
      note_absence(segment, Absence::unknown, 0, "");
  }
  const std::string prefix = segment.path() + ring::kAbsentSuffix;
  for (const std::string& path : paths_beside(segment.path())) {
    if (path.starts_with(prefix)) collect_link(segment, path, path.substr(prefix.size()));
  }
}

std::vector<AbsentProcess> absences_after(const SegmentFile& segment, std::uint32_t& seen) {
  const ring::Absences list = segment.absences();
  std::vector<AbsentProcess> found;
  if (list.count - seen > std::size(list.latest)) {
    seen = list.count - std::size(list.latest);
    found.push_back({.cause = Absence::none, .count = seen});
  }
  while (seen != list.count) {
    const ring::Absences::Process& slot = list.latest[seen++ % std::size(list.latest)];
    ThreadRecord who{.from = Ticks{slot.time},
                     .key = slot.thread,
                     .comm = {slot.comm, strnlen(slot.comm, sizeof slot.comm)}};
    who.vpid = who.vtid();
    if (!who.in_other_namespace()) who.pid = who.tid = who.vpid;
    found.push_back({who, slot.cause, seen});
  }
  return found;
}

void add_names_of_absent(const SegmentFile& segment, std::uint32_t& seen,
                         std::vector<ThreadRecord>& records) {
  for (const AbsentProcess& process : absences_after(segment, seen)) {
    if (process.who.key != 0) records.push_back(process.who);
  }
}

std::vector<std::string> remarks_on_absences(const SegmentFile& segment) {
  std::uint32_t count = 0;
  std::map<Absence, std::vector<ThreadRecord>> by_cause;
  for (const AbsentProcess& process : absences_after(segment, count))
    by_cause[process.cause].push_back(process.who);
  const bool has_more = by_cause.erase(Absence::none) != 0;

  std::vector<std::string> remarks;
  for (const auto& [cause, processes] : by_cause) {
    std::set<std::string> names;
    for (const ThreadRecord& who : processes) {
      if (names.size() == 4) break;
      if (who.key != 0) names.insert(fmt::format("{} (pid {})", who.comm, who.vpid));
    }
    if (names.empty()) names.emplace("a process");
    remarks.push_back(fmt::format("{}{} {}", fmt::join(names, ", "),
                                  processes.size() > names.size() ? " and others" : "",
                                  explanation_of(cause)));
  }
  if (has_more) remarks.push_back(fmt::format("in all, {} processes are missing", count));
  return remarks;
}

}  // namespace weft
