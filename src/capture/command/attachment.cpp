#include "capture/command/attachment.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/error.h"
#include "base/in_root.h"
#include "base/text.h"
#include "capture/segment/stale_segments.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

using Requests = ControlPage::Requests;

// The names of the segments in a process's memory map.
std::vector<std::string> find_segments(const std::string& maps) {
  std::vector<std::string> names;
  for (const std::string_view line : split(maps, '\n')) {
    const std::string_view name = line.substr(line.rfind('/') + 1);
    if (name.starts_with(ring::kSegmentPrefix) && !name.ends_with(kRemovedMark))
      names.emplace_back(name);
  }
  return names;
}

// A container's links must resolve inside the container.
Fd open_shared_directory_of(pid_t pid) {
  const File root(fmt::format("/proc/{}/root", pid), O_PATH | O_DIRECTORY);
  Fd directory = find_in_root(root.fd(), ring::kSharedDirectory);
  if (!directory) fail_errno("cannot open the {} of process {}", ring::kSharedDirectory, pid);
  return directory;
}

bool is_same_file(int fd, const std::string& path) {
  struct stat a {};
  struct stat b {};
  return ::fstat(fd, &a) == 0 && ::stat(path.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

// The processes with weft in them, by user.
std::map<uid_t, std::vector<pid_t>> traceable_processes() {
  std::map<uid_t, std::vector<pid_t>> by_user;
  for (const pid_t pid : list_pids()) {
    if (!has_libweft(pid)) continue;
    if (const long uid = status_number(read_proc(pid, "status"), "Uid", 1); uid >= 0)
      by_user[static_cast<uid_t>(uid)].push_back(pid);
  }
  return by_user;
}

// Rings are never shared between users. This is `preferred`, unless weft is root and only other
// users run programs with weft in them: then it is the one who runs the most. Says in `left_out`
// whose programs that leaves.
uid_t choose_user_to_attach(uid_t preferred, std::vector<std::string>& left_out) {
  if (::geteuid() != 0) return preferred;
  const auto by_user = traceable_processes();
  uid_t chosen = preferred;
  if (!by_user.empty() && !by_user.contains(preferred)) {
    chosen = std::max_element(by_user.begin(), by_user.end(), [](const auto& a, const auto& b) {
               return a.second.size() < b.second.size();
             })->first;
  }
  for (const auto& [uid, pids] : by_user) {
    if (uid == chosen) continue;
    left_out.push_back(fmt::format(
        "left out: the programs of user {}, as those of user {} are recorded\nFor them, name the "
        "peer once more, with --attach {}.",
        uid, chosen, pids[0]));
  }
  return chosen;
}

}  // namespace

bool has_libweft(pid_t pid) {
  return !find_control_pages(read_proc(pid, "maps")).empty();
}

Attachment::Attachment(const RecordOptions& options, const Account& account) {
  if (options.attach_any) {
    add_all(choose_user_to_attach(account.uid, left_out_), true);
  } else if (options.attach_all) {
    add_all(account.uid, false);
  } else {
    uid_ = account.uid;
    public_directory_ = ring::kSharedDirectory;
    for (const pid_t pid : options.attach)
      add_process(pid, options.program.watches || !options.kernel.usdt.empty());
  }
}

Attachment::~Attachment() {
  try {
    withdraw();
  } catch (const Error&) {
    // A request whose segment is gone does nothing, and the next attach clears it.
  }
}

std::string Attachment::shared_directory() const {
  return shares_our_directory() ? public_directory_
                                : fmt::format("/proc/self/fd/{}", directory_.get());
}

Attachment::Page& Attachment::add_page(ControlPage control) {
  for (Page& page : pages_) {
    if (page.control.is(control)) return page;
  }
  return pages_.emplace_back(Page{std::move(control)});
}

void Attachment::add_process(pid_t pid, bool takes_outsiders) {
  const std::optional<std::string> status = try_read_file(fmt::format("/proc/{}/status", pid));
  if (!status && pid > 0 && (::kill(pid, 0) == 0 || errno == EPERM)) {
    fail(
        "--attach: /proc does not show process {}\nAttach as its user, or without the mount option "
        "hidepid, which is systemd's ProtectProc=.",
        pid);
  }
  if (!status) fail("--attach: there is no process {}", pid);
  if (const long process = status_number(*status, "Tgid"); process != pid) {
    fail("--attach: {} is a thread\nAttach to its process, {}.", pid, process);
  }
  const std::string name = fmt::format("process {} ({})", pid, trim(read_proc(pid, "comm")));
  const std::optional<std::string> maps = try_read_file(fmt::format("/proc/{}/maps", pid));
  if (!maps) fail("--attach: you may not inspect {}\nAttach as its user, or as root.", name);
  if (status->find("\nState:\tZ") != std::string::npos && status_number(*status, "Threads") == 1)
    fail("--attach: {} has ended", name);
  const std::vector<ControlMapping> mappings = find_control_pages(*maps);
  targets_.push_back({pid, Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)))});
  has_outsiders_ |= mappings.empty();
  if (mappings.empty() && takes_outsiders) return;
  if (mappings.empty()) {
    fail(
        "{} has no weft in it, so it has no events\nIt needs tracepoints, libweft, and a writable "
        "{} when it starts. `weft record` finds its turns, unless you give --events-only.",
        name, ring::kSharedDirectory);
  }

  Fd directory = open_shared_directory_of(pid);
  const auto uid = static_cast<uid_t>(status_number(*status, "Uid", 1));
  if (first_to_join_ == 0) {
    first_to_join_ = pid;
    const bool ours = is_same_file(directory.get(), ring::kSharedDirectory);
    public_directory_ =
        ours ? ring::kSharedDirectory : fmt::format("/proc/{}/root{}", pid, ring::kSharedDirectory);
    directory_ = std::move(directory);
    uid_ = uid;
  } else if (uid != uid_ || !is_same_file(directory.get(), shared_directory())) {
    fail(
        "{} and process {} have different users or containers, and cannot share rings\nRecord them "
        "side by side; `weft report` merges the recordings.",
        name, first_to_join_);
  }

  const long inner_pid = status_number(*status, "NSpid");
  const ring::AttachRequest request{
      .pid_namespace = namespace_of(pid, "pid"),
      .vpid = static_cast<std::uint32_t>(inner_pid > 0 ? inner_pid : pid)};
  for (const std::string& segment : find_segments(*maps)) check_not_recorded(pid, segment);
  for (const ControlMapping& mapping : mappings) {
    Page& page = add_page({pid, mapping, shared_directory()});
    // An idle process has not yet answered the requests of other recorders.
    Requests others{};
    page.control.read(others);
    for (const ring::AttachRequest& other : others) {
      if (other.token != 0 && (other.vpid == 0 || (other.vpid == request.vpid &&
                                                   other.pid_namespace == request.pid_namespace))) {
        check_not_recorded(pid, segment_name(other.token));
      }
    }
    page.requests.push_back(request);
  }
}

void Attachment::add_all(uid_t uid, bool may_be_none) {
  uid_ = uid;
  public_directory_ = ring::kSharedDirectory;
  for (const pid_t pid : list_pids()) {
    if (status_number(read_proc(pid, "status"), "Uid", 1) != uid) continue;
    const std::string maps = read_proc(pid, "maps");
    const std::vector<ControlMapping> mappings = find_control_pages(maps);
    if (mappings.empty()) continue;
    try {
      if (!is_same_file(open_shared_directory_of(pid).get(), ring::kSharedDirectory)) {
        fail("process {} is in a container\nName it with --attach {}.", pid, pid);
      }
      for (const std::string& segment : find_segments(maps)) check_not_recorded(pid, segment);
      for (const ControlMapping& mapping : mappings)
        add_page({pid, mapping, shared_directory()}).requests.assign(1, {});
    } catch (const Error& error) {
      left_out_.push_back(fmt::format("left out: {}", error.what()));
      if (!may_be_none) tell_user(left_out_.back());
    }
  }
  if (may_be_none || !pages_.empty()) {
    for (ControlPage& control : ControlPage::of_user(uid))
      add_page(std::move(control)).requests.assign(1, {});
  }
  if (pages_.empty())
    fail("--attach all: no running process of user {} has weft in it and is free to record", uid);
  for (const Page& page : pages_) {
    Requests others{};
    page.control.read(others);
    for (const ring::AttachRequest& other : others) {
      if (other.token != 0 && other.vpid == 0) check_not_recorded(0, segment_name(other.token));
    }
  }
}

void Attachment::check_not_recorded(pid_t pid, const std::string& segment_name) const {
  const std::string path = shared_directory() + "/" + segment_name;
  std::unique_ptr<SegmentFile> segment;
  try {
    segment = SegmentFile::open(path);
  } catch (const Error&) {
    return;
  }
  if (!segment->is_open()) return;
  const std::string who = pid != 0 ? fmt::format("process {}", pid) : "every process of this user";
  if (!segment->try_lock()) {
    fail("{} is already being recorded, into {}\nA process is in one recording at a time.", who,
         segment->recording());
  }
  if (!shares_our_directory() || uid_ != ::geteuid()) {
    fail("{} is still in a recording whose recorder was killed\nRun `weft recover {}` first.", who,
         segment->recording());
  }
  retire_segment(*segment);
}

std::vector<int> Attachment::cpus() const {
  std::vector<int> cpus = targets_.empty() ? allowed_cpus(0) : std::vector<int>{};
  for (const Target& target : targets_) {
    for (const std::string& tid : list_directory(fmt::format("/proc/{}/task", target.pid))) {
      for (const int cpu : allowed_cpus(std::atoi(tid.c_str()))) {
        if (std::find(cpus.begin(), cpus.end(), cpu) == cpus.end()) cpus.push_back(cpu);
      }
    }
  }
  std::sort(cpus.begin(), cpus.end());
  return cpus;
}

void Attachment::request(std::uint64_t token) {
  token_ = token;
  for (const Page& page : pages_) {
    page.control.edit([&](Requests& slots) {
      auto wanted = page.requests.begin();
      for (ring::AttachRequest& slot : slots) {
        if (slot.token != 0 && !path_exists(shared_directory() + "/" + segment_name(slot.token)))
          slot = {};
        if (slot.token != 0 || wanted == page.requests.end()) continue;
        slot = *wanted++;
        slot.token = token;
        slot.version = ring::kLayoutVersion;
      }
      if (wanted != page.requests.end()) {
        fail("a user can have {} processes attached by pid at once\nUse --attach all.",
             ring::ControlPage::kRequests);
      }
    });
  }
}

void Attachment::withdraw() {
  const std::uint64_t token = std::exchange(token_, 0);
  if (token == 0) return;
  for (const Page& page : pages_) {
    page.control.edit([token](Requests& slots) {
      for (ring::AttachRequest& slot : slots) {
        if (slot.token == token) slot = {};
      }
    });
  }
}

bool Attachment::all_ended() const {
  return !targets_.empty() &&
         std::all_of(targets_.begin(), targets_.end(), [](const Target& target) {
           pollfd exit{target.pidfd.get(), POLLIN, 0};
           return target.pidfd ? ::poll(&exit, 1, 0) > 0
                               : !path_exists(fmt::format("/proc/{}", target.pid));
         });
}

}  // namespace weft
