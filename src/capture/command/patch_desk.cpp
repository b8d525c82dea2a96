#include "capture/command/patch_desk.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "capture/segment/door.h"

namespace weft {

PatchDesk::PatchDesk(PatchPlanner& planner) : planner_(planner), thread_([this] { serve(); }) {}

PatchDesk::~PatchDesk() {
  is_closing_ = true;
  news_.raise();
  thread_.join();
}

void PatchDesk::take(const Fd& connection) {
  Fd copy(::fcntl(connection.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return;
  const std::lock_guard lock(mutex_);
  newcomers_.push_back(std::move(copy));
  news_.raise();
}

void PatchDesk::serve() {
  std::list<Fd> connections;
  while (!is_closing_) {
    std::vector<pollfd> awaited{{news_.fd(), POLLIN, 0}};
    for (const Fd& fd : connections) awaited.push_back({fd.get(), POLLIN, 0});
    ::poll(awaited.data(), awaited.size(), -1);
    if (news_.lower()) {
      const std::lock_guard lock(mutex_);
      connections.splice(connections.end(), newcomers_);
    }
    connections.remove_if([this](const Fd& fd) { return is_closing_ || !answer(fd); });
  }
}

bool PatchDesk::answer(const Fd& connection) {
  char byte = 0;
  iovec data{&byte, sizeof byte};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t size = ::recvmsg(connection.get(), &message, MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (size < 0 || rights == nullptr) return size < 0 && errno == EAGAIN;
  try {
    const PatchPlanner::Plan plan = planner_.plan(Fd(load<int>(CMSG_DATA(rights))));
    send_answer(connection, &plan.head, sizeof plan.head, plan.content.get());
    return true;
  } catch (const std::exception&) {
    // The caller reports that it got no answer.
    return false;
  }
}

}  // namespace weft
