#include "preload/traffic.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>
#include <weft/detail/draft.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "preload/descriptors.h"
#include "preload/helper.h"
#include "probe/process.h"
#include "ring/unix_peer.h"

namespace weft::preload {
namespace {

// The low bits of a stream's number.
constexpr std::uint64_t kDirection = 1, kLocal = 2, kClient = 4, kServer = 8;
constexpr std::uint64_t kNotCounted = 1;           // in place of a number
constexpr std::uint64_t kIsCounting = 1ULL << 63;  // in a ByteCount

struct Channel {
  std::atomic<std::uint64_t> stream;  // that it sends on; 0 until that is asked
  ByteCount sent;
  ByteCount received;
  std::atomic<std::uint64_t> described_at;  // 0 unless it is TCP

  std::uint64_t incoming() const { return stream.load(std::memory_order_relaxed) ^ kDirection; }
};
constinit Channel channels[1 << 16]{};

constinit weft_site_ send_site{};
constinit weft_site_ receive_site{};
constinit weft_site_ endpoints_site{};

std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

std::uint64_t stream_number(std::uint64_t hash, std::uint64_t flags) {
  return (mixed(hash, 0) | 1) << 4 | flags;
}

// An IPv6 address, as which an IPv4 one is mapped, and a port. Both are in network order.
using Endpoint = std::array<std::uint8_t, 18>;

bool read_endpoint(long ask, int fd, Endpoint& endpoint) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (syscall(ask, fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) return false;
  endpoint = {};
  if (address.sin6_family == AF_INET) {
    endpoint[10] = endpoint[11] = 0xff;
    std::memcpy(&endpoint[12], reinterpret_cast<char*>(&address) + offsetof(sockaddr_in, sin_addr),
                4);
  } else {
    std::memcpy(endpoint.data(), &address.sin6_addr, 16);
  }
  std::memcpy(&endpoint[16], &address.sin6_port, 2);
  return true;
}

template <class Value>
Value socket_option(int fd, int level, int name) {
  Value value{};
  socklen_t size = sizeof value;
  syscall(SYS_getsockopt, fd, level, name, &value, &size);
  return value;
}

// 0 while it is not connected.
std::uint64_t tcp_stream(int fd) {
  constexpr int kNamespaceCookie = 71;
  Endpoint own;
  Endpoint other;
  if (!read_endpoint(SYS_getsockname, fd, own) || !read_endpoint(SYS_getpeername, fd, other))
    return 0;
  const bool is_local = std::equal(own.begin(), own.end() - 2, other.begin()) ||
                        (other[11] == 0xff && other[12] == IN_LOOPBACKNET && other[0] == 0);
  // Every network namespace has the same loopback addresses.
  std::uint64_t hash =
      is_local ? socket_option<std::uint64_t>(fd, SOL_SOCKET, kNamespaceCookie) : 0;
  for (const Endpoint* end : {&std::min(own, other), &std::max(own, other)}) {
    for (const std::uint8_t byte : *end) hash = mixed(hash, byte);
  }
  return stream_number(hash, (own < other ? 0 : kDirection) | (is_local ? kLocal : 0) |
                                 (is_outgoing(fd) ? kClient : kServer));
}

// It goes by the inode of the end that connected, since the other has none until it is accepted.
std::uint64_t unix_stream(int fd, std::uint32_t inode) {
  const auto has_name = [fd](long ask) {
    sockaddr_un address{};
    socklen_t size = sizeof address;
    return syscall(ask, fd, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
           size > sizeof(sa_family_t);
  };
  const bool is_named = has_name(SYS_getsockname);
  if (is_outgoing(fd) || (!is_named && has_name(SYS_getpeername)))
    return stream_number(inode, kLocal | kClient);
  const std::uint32_t peer = ring::unix_peer_of(inode);
  if (peer == 0) return kNotCounted;
  if (is_named) return stream_number(peer, kLocal | kServer | kDirection);
  return stream_number(std::min(inode, peer), kLocal | (inode < peer ? 0 : kDirection));
}

void describe_endpoints(int fd, Channel& channel) {
  const probe::ErrnoKeeper keeper;
  channel.described_at.store(now(), std::memory_order_relaxed);
  Endpoint own;
  Endpoint other;
  if (weft_is_on_(&endpoints_site, "iweft:endpoints stream own other") == 0 ||
      !read_endpoint(SYS_getsockname, fd, own) || !read_endpoint(SYS_getpeername, fd, other)) {
    return;
  }
  weft_piece_ pieces[3];
  weft_draft_ draft{.pieces = pieces};
  weft_add_scalar_(&draft, WEFT_U64_, channel.stream.load(std::memory_order_relaxed));
  weft_add_bytes_(&draft, WEFT_RAW_BYTES_, {own.data(), own.size()});
  weft_add_bytes_(&draft, WEFT_RAW_BYTES_, {other.data(), other.size()});
  weft_send_(&endpoints_site, &draft);
}

std::uint64_t identify(int fd, Channel& channel, bool sends) {
  struct stat status {};
  if (syscall(SYS_fstat, fd, &status) != 0) return 0;
  // A pipe has one stream, so a reader's number is that of the way back, which does not exist.
  if (S_ISFIFO(status.st_mode))
    return stream_number(mixed(status.st_dev, 1) + status.st_ino,
                         kLocal | (sends ? 0 : kDirection));
  if (!S_ISSOCK(status.st_mode) || socket_option<int>(fd, SOL_SOCKET, SO_TYPE) != SOCK_STREAM)
    return kNotCounted;
  const int protocol = socket_option<int>(fd, SOL_SOCKET, SO_PROTOCOL);
  if (protocol == 0) return unix_stream(fd, status.st_ino);
  if (protocol != IPPROTO_TCP) return kNotCounted;
  const std::uint64_t stream = tcp_stream(fd);
  if (stream != 0) channel.described_at.store(1, std::memory_order_relaxed);
  return stream;
}

// The connection may have been used by another process, or before the recording.
std::uint64_t tcp_bytes_so_far(int fd, bool sends) {
  constexpr unsigned kStatesAfterFin = 1 << 7 | 1 << 8 | 1 << 9 | 1 << 11;
  auto info = socket_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
  if (sends) return info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
  int unread = 0;
  for (int tries = 0; tries < 8; ++tries) {
    const std::uint64_t before = info.tcpi_bytes_received;
    syscall(SYS_ioctl, fd, SIOCINQ, &unread);
    info = socket_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
    if (info.tcpi_bytes_received == before) break;
  }
  const std::uint64_t read = info.tcpi_bytes_received - unread;
  return read - (read != 0 ? kStatesAfterFin >> info.tcpi_state & 1 : 0);
}

// Every thread passes the exchange before its own call, so the first to get there saw none.
[[gnu::noinline]] bool start_counting(int fd, Channel& channel, bool sends, std::uint64_t moved) {
  const probe::ErrnoKeeper keeper;
  if (probe::is_vfork_child()) return false;
  if (channel.stream.load() == 0) channel.stream.store(identify(fd, channel, sends));
  if (channel.stream.load() <= kNotCounted) return false;
  ByteCount& count = sends ? channel.sent : channel.received;
  std::uint64_t seen = count.load();
  if ((seen & kIsCounting) != 0) return true;
  const bool is_tcp = channel.described_at.load() != 0;
  const auto start = static_cast<std::uint32_t>(is_tcp ? tcp_bytes_so_far(fd, sends) - moved : 0);
  count.compare_exchange_strong(seen, kIsCounting | start);
  return true;
}

[[gnu::always_inline]] inline ByteCount* count_of(int fd, bool sends, std::uint64_t moved = 0) {
  if (static_cast<unsigned>(fd) >= std::size(channels) || !is_active()) return nullptr;
  Channel& channel = channels[fd];
  ByteCount& count = sends ? channel.sent : channel.received;
  if ((count.load(std::memory_order_acquire) & kIsCounting) != 0) [[likely]]
    return &count;
  if (channel.stream.load(std::memory_order_relaxed) == kNotCounted) return nullptr;
  return start_counting(fd, channel, sends, moved) ? &count : nullptr;
}

// A reader sees only the events near its subject, so the endpoints are repeated every second.
[[gnu::always_inline]] inline void keep_described(int fd, std::uint64_t time) {
  const std::uint64_t last = channels[fd].described_at.load(std::memory_order_relaxed);
  if (last != 0 && time > last && (last == 1 || time - last > 1000 * helper.ticks_per_ms))
      [[unlikely]]
    describe_endpoints(fd, channels[fd]);
}

}  // namespace

ByteCount* note_sending(int fd) {
  ByteCount* count = count_of(fd, true);
  if (count == nullptr || weft_is_on_(&send_site, "iweft:send stream offset") == 0) return count;
  const auto offset = static_cast<std::uint32_t>(count->load(std::memory_order_relaxed));
  keep_described(fd, weft_write_small_(&send_site, channels[fd].stream.load(), offset, 12,
                                       WEFT_U64_ | WEFT_U32_ << 8));
  return count;
}

ByteCount* prepare_receiving(int fd) {
  return count_of(fd, false);
}

void note_received(int fd, ByteCount* count, std::uint64_t size) {
  if (count == nullptr) count = count_of(fd, false, size);
  if (count == nullptr) return;
  const std::uint64_t before = count->fetch_add(size, std::memory_order_relaxed);
  if ((before & kIsCounting) == 0 || !is_active() ||
      weft_is_on_(&receive_site, "iweft:receive stream offset size") == 0) {
    return;
  }
  keep_described(fd, weft_write_small_(&receive_site, channels[fd].incoming(),
                                       static_cast<std::uint32_t>(before) | size << 32, 16,
                                       WEFT_U64_ | WEFT_U32_ << 8 | WEFT_U32_ << 16));
}

void forget_traffic(int fd) {
  if (static_cast<unsigned>(fd) >= std::size(channels)) return;
  Channel& channel = channels[fd];
  // The child of a vfork shares the table, and not the descriptors.
  if (channel.stream.load(std::memory_order_relaxed) == 0 || !is_active() ||
      probe::is_vfork_child()) {
    return;
  }
  for (ByteCount* word : {&channel.sent, &channel.received, &channel.described_at, &channel.stream})
    word->store(0, std::memory_order_relaxed);
}

}  // namespace weft::preload
