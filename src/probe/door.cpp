#include "probe/door.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "probe/line_reader.h"
#include "probe/process.h"

namespace weft::probe {
namespace {

using ring::Absence;

ring::Call make_call(Absence absence, bool is_sure, std::uint64_t room) {
  ring::Call call{absence, is_sure, room};
  syscall(SYS_prctl, PR_GET_NAME, call.comm, 0, 0, 0);
  return call;
}

int open_socket() {
  return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

bool send_call(int fd, const char* segment, const ring::Call& call) {
  Path path;
  path << segment << ring::kDoorSuffix;
  for (const std::size_t abstract : {0, 1}) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::memcpy(address.sun_path + abstract, path.c_str(), path.size());
    if (syscall(SYS_connect, fd, &address, sizeof address) == 0)
      return syscall(SYS_sendto, fd, &call, sizeof call, MSG_NOSIGNAL, nullptr, 0) == sizeof call;
  }
  return false;
}

// Calls is_wanted(text) with /proc/PID/stat from field `number` on, as proc(5) counts them.
template <class Predicate>
bool stat_field_is(const char* path, int number, Predicate&& is_wanted) {
  LineReader stat(path);
  const char* field = nullptr;
  int count = 2;
  // The name, which is field 2, may hold spaces and brackets.
  for (const char* at = stat.next(); at != nullptr && *at != '\0'; ++at) {
    if (*at == ')') count = 2;
    if (*at == ' ' && ++count == number) field = at + 1;
  }
  return field != nullptr && is_wanted(field);
}

bool is_stopped(pid_t pid) {
  Path path;
  path << "/proc/" << static_cast<std::uint32_t>(pid) << "/stat";
  return stat_field_is(path.c_str(), 3, [](const char* at) { return *at == 'T' || *at == 't'; });
}

bool await_answer(int fd, pid_t recorder, std::uint64_t seconds) {
  const std::uint64_t until = ring::read_clock(CLOCK_MONOTONIC) + seconds * 1'000'000'000;
  do {
    pollfd answer{fd, POLLIN, 0};
    timespec slice{0, 10'000'000};
    if (syscall(SYS_ppoll, &answer, 1, &slice, nullptr, 0) > 0) return true;
  } while (ring::read_clock(CLOCK_MONOTONIC) < until && !is_stopped(recorder));
  return false;
}

Reply refused(Absence absence) {
  return {.answer = {.refusal = absence}};
}

}  // namespace

// prctl would tell too, but a seccomp filter may kill a program for it. Every program's start runs
// this, and strtoul would add two page faults.
bool may_be_launched() {
  return stat_field_is("/proc/self/stat", 9, [](const char* digit) {
    unsigned long flags = 0;
    for (; *digit >= '0' && *digit <= '9'; ++digit) flags = flags * 10 + (*digit - '0');
    return (flags & ring::kLaunchedFlag) != 0;
  });
}

DoorCall::DoorCall(const char* segment, std::uint64_t room, bool is_sure) : door_(open_socket()) {
  ucred recorder{};
  socklen_t size = sizeof recorder;
  if (door_.fd < 0) {
    failure_ = errno == EMFILE ? Absence::no_descriptor : Absence::unknown;
  } else if (!send_call(door_.fd, segment, make_call(Absence::none, is_sure, room)) ||
             getsockopt(door_.fd, SOL_SOCKET, SO_PEERCRED, &recorder, &size) != 0) {
    failure_ = Absence::no_answer;
  } else if (recorder.uid != 0 && recorder.uid != geteuid()) {
    failure_ = Absence::other_user;
  }
  recorder_ = recorder.pid;
}

Absence DoorCall::receive(void* answer, std::size_t size, int& file, std::uint64_t seconds) {
  if (failure_ != Absence::none) return failure_;
  iovec data{answer, size};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)];
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (!await_answer(door_.fd, recorder_, seconds) ||
      syscall(SYS_recvmsg, door_.fd, &message, MSG_CMSG_CLOEXEC) != static_cast<long>(size)) {
    return failure_ = Absence::no_answer;
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) return Absence::no_descriptor;
  if (const cmsghdr* first = CMSG_FIRSTHDR(&message))
    std::memcpy(&file, CMSG_DATA(first), sizeof file);
  return Absence::none;
}

// The recorder answers at once, unless it has to allocate rings first.
Reply ask_for_rings(const char* segment, std::uint64_t room, bool is_sure) {
  constexpr std::uint64_t kSeconds = 5;
  Reply reply;
  const Absence failure = DoorCall(segment, room, is_sure)
                              .receive(&reply.answer, sizeof reply.answer, reply.fd, kSeconds);
  return failure != Absence::none ? refused(failure) : reply;
}

bool report_absence(const char* segment, Absence absence, bool is_sure) {
  ring::Call call = make_call(absence, is_sure, 0);
  if (const Descriptor door(open_socket()); send_call(door.fd, segment, call)) return true;
  if (access(segment, F_OK) != 0) return false;
  // A program that is run again and again leaves one link.
  for (char& c : call.comm) c = c == '/' ? '_' : c;
  Path name;
  name << segment << ring::kAbsentSuffix << call.comm;
  Path target;
  target << Hex{static_cast<std::uint32_t>(absence)} << " "
         << Hex{static_cast<std::uint32_t>(getpid())} << " " << Hex{own_pid_namespace()};
  return symlink(target.c_str(), name.c_str()) == 0 || errno == EEXIST;
}

}  // namespace weft::probe
