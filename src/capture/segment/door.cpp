#include "capture/segment/door.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/units.h"
#include "capture/segment/absences.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

using ring::Absence;
using Kinship = Family::Kinship;

constexpr std::size_t kMostConnections = 256;

Fd open_socket() {
  return Fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// A name that starts with NUL is abstract.
sockaddr_un address_of(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Without it, a caller leaves a link.
Fd listen_at(const std::string& name) {
  Fd fd = open_socket();
  const sockaddr_un address = address_of(name);
  if (::bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(fd.get(), SOMAXCONN) != 0) {
    return {};
  }
  // Anyone may call, whatever the umask. Who gets in is decided by the caller's credentials.
  if (name[0] != '\0') ::fchmodat(AT_FDCWD, name.c_str(), 0666, AT_SYMLINK_NOFOLLOW);
  return fd;
}

void answer(const Fd& connection, ring::Answer content, int segment = -1) {
  send_answer(connection, &content, sizeof content, segment);
}

}  // namespace

void send_answer(const Fd& connection, const void* content, std::size_t size, int file) {
  iovec data{const_cast<void*>(content), size};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (file >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof file);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  }
  // A caller that has given up reports that itself.
  ::sendmsg(connection.get(), &message, MSG_NOSIGNAL);
}

bool is_open_door(const std::string& path) {
  const sockaddr_un address = address_of(path);
  return ::connect(open_socket().get(), reinterpret_cast<const sockaddr*>(&address),
                   sizeof address) == 0;
}

Door::Door(LiveSegment& segment, Family& family, PatchPlanner* planner)
    : segment_(segment), family_(family) {
  if (planner != nullptr) patch_desk_.emplace(*planner);
  listeners_.push_back(listen_at(segment->path() + ring::kDoorSuffix));
  listeners_.push_back(
      listen_at(fmt::format("{}{}/{}{}", '\0', ring::kSharedDirectory,
                            segment_name(segment->layout().token), ring::kDoorSuffix)));
  thread_ = std::thread([this] { serve(); });
}

Door::~Door() {
  close();
}

void Door::close() {
  if (!thread_.joinable()) return;
  closing_.raise();
  thread_.join();
  patch_desk_.reset();
}

void Door::serve() {
  std::int64_t next_look = monotonic_ns();
  while (!closing_.is_raised()) {
    take_calls(Family::kLookInterval / kMillisecond);
    if (monotonic_ns() < next_look || closing_.is_raised()) continue;
    next_look = monotonic_ns() + Family::kLookInterval;
    collect_absences(*segment_);
    for (const Family::Process& process : family_.newly_cut_off())
      note_absence(*segment_, Absence::other_shared_directory, process.pid, process.comm);
    for (const Family::Process& process : family_.newly_with_real_lttng())
      note_absence(*segment_, Absence::real_lttng, process.pid, process.comm);
  }
  take_calls(0);
  listeners_.clear();
  connections_.clear();
  collect_absences(*segment_);
}

void Door::take_calls(int timeout_ms) {
  std::vector<pollfd> awaited{{closing_.fd(), POLLIN, 0}};
  for (const Fd& fd : listeners_) awaited.push_back({fd.get(), POLLIN, 0});
  for (const Fd& fd : connections_) awaited.push_back({fd.get(), POLLIN, 0});
  ::poll(awaited.data(), awaited.size(), timeout_ms);
  connections_.remove_if([this](const Fd& connection) { return take_call(connection); });
  for (const Fd& listener : listeners_) {
    for (int count = 0; count <= SOMAXCONN; ++count) {
      Fd connection(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!connection) break;
      if (take_call(connection)) continue;
      if (connections_.size() == kMostConnections) connections_.pop_front();
      connections_.push_back(std::move(connection));
    }
  }
}

bool Door::take_call(const Fd& connection) {
  ring::Call call{};
  const ssize_t size = ::recv(connection.get(), &call, sizeof call, 0);
  if (size < 0 && errno == EAGAIN) return false;
  ucred caller{};
  socklen_t caller_size = sizeof caller;
  if (size != sizeof call ||
      ::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &caller, &caller_size) != 0) {
    return true;
  }
  // The segment's owner could open it anyway.
  Kinship kinship = call.is_sure != 0 && caller.uid == segment_->owner()
                        ? Kinship::member
                        : family_.kinship_of(caller.pid);
  if (kinship == Kinship::unknown && call.is_sure != 0) kinship = Kinship::member;

  if (kinship == Kinship::stranger) {
    answer(connection, {});
  } else if (call.absence != Absence::none) {
    note_absence(*segment_, call.absence, caller.pid, {call.comm, strnlen(call.comm, 15)});
  } else if (call.room == ring::kCallForPatches) {
    if (patch_desk_ && kinship == Kinship::member) patch_desk_->take(connection);
  } else {
    const Absence refusal = kinship == Kinship::member
                                ? give_rings(connection, caller.uid, call.room)
                                : Absence::unknown;
    if (refusal != Absence::none) answer(connection, {.refusal = refusal});
  }
  return true;
}

Absence Door::give_rings(const Fd& connection, uid_t user, std::uint64_t room) {
  if (user != segment_->owner() && ::geteuid() != 0) return Absence::other_user;
  try {
    const SegmentFile& rings = segment_.rings_for(user, room);
    if (segment_->parts().size() > annex_doorbells_.size() + 1) {
      annex_doorbells_.emplace_back(rings.header(), [this] {
        segment_->gather_from_annexes();
        segment_->header().ring_doorbell();
      });
    }
    // The program's lock on it must be on an open file of its own.
    const File file(fmt::format("/proc/self/fd/{}", rings.file().fd()), O_RDWR);
    answer(connection, {.annex = rings.annex_number()}, file.fd());
    return Absence::none;
  } catch (const std::exception&) {
    return Absence::no_memory;
  }
}

}  // namespace weft
