#include "remote/vsock.h"

// linux/vm_sockets.h needs sys/socket.h first.
// clang-format off
#include <sys/socket.h>
#include <linux/vm_sockets.h>
// clang-format on
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "capture/command/account.h"
#include "capture/session/machine.h"

namespace weft::remote {
namespace {

Fd open_socket() {
  Fd socket(::socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket && errno == EAFNOSUPPORT) {
    fail(
        "this kernel has no vsock\n"
        "Load vhost_vsock on a host, or vmw_vsock_virtio_transport in a guest.");
  }
  if (!socket) fail_errno("cannot open a vsock");
  return socket;
}

sockaddr* generic(sockaddr_vm& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

// A machine without a host has no CID of a guest's. In doubt, it is taken to have one.
bool has_host() {
  const Fd device(::open("/dev/vsock", O_RDONLY | O_CLOEXEC));
  std::uint32_t cid = 0;
  if (!device || ::ioctl(device.get(), IOCTL_VM_SOCKETS_GET_LOCAL_CID, &cid) != 0) return true;
  return cid > VMADDR_CID_HOST && cid != VMADDR_CID_ANY;
}

bool has_connection(pid_t pid, std::uint32_t from, std::uint32_t to) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  for (const std::string& name : list_directory(fmt::format("/proc/{}/fd", pid))) {
    // To copy any other file would flush it, or change its class of traffic.
    char protocol[16] = {};
    ::getxattr(fmt::format("/proc/{}/fd/{}", pid, name).c_str(), "system.sockprotoname", protocol,
               sizeof protocol - 1);
    if (std::string_view(protocol) != "AF_VSOCK") continue;
    const Fd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), std::stoi(name), 0)));
    sockaddr_vm own{};
    sockaddr_vm other{};
    socklen_t size = sizeof own;
    if (::getsockname(copy.get(), generic(own), &size) == 0 &&
        ::getpeername(copy.get(), generic(other), &size) == 0 && own.svm_port == from &&
        other.svm_port == to && other.svm_cid == VMADDR_CID_LOCAL) {
      return true;
    }
  }
  return false;
}

// A vsock has no SO_PEERCRED, so root's agent looks for the process that has the other end.
bool is_trusted_locally(std::uint32_t from, std::uint32_t to) {
  if (::geteuid() != 0) return true;
  const long invoker = Account::find("").uid;
  const std::set<pid_t> pids = list_pids();
  return std::any_of(pids.rbegin(), pids.rend(), [&](pid_t pid) {
    const long user = status_number(read_proc(pid, "status"), "Uid", 0);
    return (user == 0 || user == invoker) && has_connection(pid, from, to);
  });
}

}  // namespace

Fd connect_vsock(std::uint32_t cid, std::uint32_t port, Timeout timeout, int cancel) {
  Fd socket = open_socket();
  // The kernel's own limit is 2 s, which a busy guest can miss.
  const timeval limit{timeout.count() / 1000 + 1, 0};
  ::setsockopt(socket.get(), AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &limit, sizeof limit);
  sockaddr_vm address{.svm_family = AF_VSOCK, .svm_port = port, .svm_cid = cid};
  const int code = connect_within(socket, generic(address), sizeof address, timeout, cancel);
  if (code == 0) return socket;
  if (code == ECONNRESET)
    fail("nothing listens on vsock port {} of CID {}\nRun `weft agent` there.", port, cid);
  if (code == ENODEV || code == EHOSTUNREACH) {
    fail("no guest has CID {}\nWith QEMU, give it one: -device vhost-vsock-pci,guest-cid={}", cid,
         cid);
  }
  throw SystemError(code, fmt::format("cannot connect to vsock port {} of CID {}", port, cid));
}

Fd listen_on_vsock(std::uint32_t port) {
  Fd socket = open_socket();
  sockaddr_vm address{.svm_family = AF_VSOCK,
                      .svm_port = port == 0 ? VMADDR_PORT_ANY : port,
                      .svm_cid = VMADDR_CID_ANY};
  if (::bind(socket.get(), generic(address), sizeof address) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    fail_errno("cannot listen on vsock port {}", port);
  }
  return socket;
}

Fd accept_from_host(const Fd& listener) {
  sockaddr_vm from{};
  socklen_t size = sizeof from;
  Fd socket(::accept4(listener.get(), generic(from), &size, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket || from.svm_cid == VMADDR_CID_HOST ||
      (from.svm_cid == VMADDR_CID_LOCAL && !has_host() &&
       is_trusted_locally(from.svm_port, vsock_port_of(listener))))
    return socket;
  tell_user(
      fmt::format("refused a connection from CID {}: this agent serves only its host, "
                  "or without one, root and the user who started it",
                  from.svm_cid));
  return {};
}

std::uint32_t vsock_port_of(const Fd& socket) {
  sockaddr_vm address{};
  socklen_t size = sizeof address;
  if (::getsockname(socket.get(), generic(address), &size) != 0)
    fail_errno("cannot tell the port of a vsock");
  return address.svm_port;
}

}  // namespace weft::remote
