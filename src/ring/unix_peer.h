#pragma once

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace weft::ring {

// The inode of the other end of a Unix socket in this network namespace. It is 0 if that is closed
// or not yet accepted. Safe in a signal handler, and calls nothing that the helper stands in for.
inline std::uint32_t unix_peer_of(std::uint32_t inode) {
  const struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
            {AF_UNIX, 0, 0, ~0U, inode, UDIAG_SHOW_PEER, {~0U, ~0U}}};
  struct {
    nlmsghdr header;
    unix_diag_msg body;
    rtattr attribute;
    std::uint32_t peer;
  } reply{};
  const long fd = syscall(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (fd < 0) return 0;
  if (syscall(SYS_sendto, fd, &request, sizeof request, 0, nullptr, 0) > 0)
    syscall(SYS_recvfrom, fd, &reply, sizeof reply, MSG_DONTWAIT, nullptr, nullptr);
  syscall(SYS_close, fd);
  const bool has_peer =
      reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.attribute.rta_type == UNIX_DIAG_PEER;
  return has_peer ? reply.peer : 0;
}

}  // namespace weft::ring
