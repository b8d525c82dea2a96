#include "capture/watcher/waits.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <seccomp.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <set>

#include "base/lines.h"
#include "base/numbers.h"
#include "base/text.h"
#include "ring/unix_peer.h"

namespace weft {
namespace {

constexpr std::string_view kCallsOnDescriptors[] = {
    "read",      "readv",     "pread64",    "preadv",         "preadv2",
    "write",     "writev",    "pwrite64",   "pwritev",        "pwritev2",
    "recvfrom",  "recvmsg",   "recvmmsg",   "sendto",         "sendmsg",
    "sendmmsg",  "accept",    "accept4",    "connect",        "fsync",
    "fdatasync", "syncfs",    "flock",      "fcntl",          "sync_file_range",
    "ioctl",     "sendfile",  "splice",     "fstat",          "close",
    "ftruncate", "fallocate", "getdents64", "copy_file_range"};

// "0100007F:1F90": 32-bit words as the machine holds them, and a port.
std::string endpoint(std::string_view text) {
  const std::size_t words = text.find(':') / 8;
  if (words != 1 && words != 4) return "";
  std::uint32_t address[4] = {};
  for (std::size_t i = 0; i < words; ++i)
    address[i] = leading_number<std::uint32_t>(text.substr(8 * i, 8), 16).value_or(0);
  char shown[INET6_ADDRSTRLEN] = {};
  // The two ends of an IPv4 connection must agree, though one may be an IPv6 socket.
  const bool is_v4 =
      words == 1 || (address[0] == 0 && address[1] == 0 && address[2] == htonl(0xffff));
  ::inet_ntop(is_v4 ? AF_INET : AF_INET6, &address[is_v4 ? words - 1 : 0], shown, sizeof shown);
  const unsigned port = leading_number<unsigned>(text.substr(text.find(':') + 1), 16).value_or(0);
  return is_v4 ? fmt::format("{}:{}", shown, port) : fmt::format("[{}]:{}", shown, port);
}

constexpr std::size_t kInetInodeColumn = 9;

std::vector<std::string_view> columns_of(std::string_view line) {
  std::vector<std::string_view> words = split(line, ' ');
  std::erase(words, "");
  return words;
}

// The words of the table's line that has `inode` in `column`.
std::vector<std::string_view> line_with(std::string_view table, std::string_view inode,
                                        std::size_t column) {
  while (!table.empty()) {
    const std::string_view line = take_line(table);
    if (line.find(inode) == std::string_view::npos) continue;
    std::vector<std::string_view> words = columns_of(line);
    if (words.size() > column && words[column] == inode) return words;
  }
  return {};
}

std::string protocol_of(const std::string& path) {
  char name[32] = {};
  ::getxattr(path.c_str(), "system.sockprotoname", name, sizeof name - 1);
  return name;
}

void name_tcp_ends(std::string_view table, FarEnds& ends) {
  while (!table.empty()) {
    const std::vector<std::string_view> words = columns_of(take_line(table));
    if (words.size() <= kInetInodeColumn || words[2].ends_with(":0000")) continue;
    const auto end = ends.find(fmt::format("socket:[{}]", words[kInetInodeColumn]));
    if (end != ends.end())
      end->second = fmt::format("TCP {} to {}", endpoint(words[2]), endpoint(words[1]));
  }
}

LockWait mutex_at(pid_t tid, std::uint64_t address, std::uint32_t awaited, bool has_tid_in_lock) {
  constexpr int kKindBits = 0x3ff;
  pthread_mutex_t mutex{};
  if (read_memory(tid, address, &mutex, sizeof mutex) != sizeof mutex) return {};
  const auto& data = mutex.__data;
  const auto lock = static_cast<std::uint32_t>(data.__lock);
  if (has_tid_in_lock)
    return {Activity::Reason::mutex, static_cast<std::int32_t>(lock & FUTEX_TID_MASK)};
  const bool is_mutex = awaited == 2 && (lock == 1 || lock == 2) && data.__nusers != 0 &&
                        (data.__kind & ~kKindBits) == 0 && data.__list.__next == nullptr;
  return is_mutex ? LockWait{Activity::Reason::mutex, data.__owner} : LockWait{};
}

// Readers wait on one of its words, and writers on that or the next.
LockWait rwlock_at(pid_t tid, std::uint64_t address) {
  constexpr unsigned kHeldByWriter = 3;
  pthread_rwlock_t lock{};
  const std::uint64_t start = address / 8 * 8 - offsetof(pthread_rwlock_t, __data.__wrphase_futex);
  if (read_memory(tid, start, &lock, sizeof lock) != sizeof lock) return {};
  const auto& data = lock.__data;
  const bool is_held = (data.__readers & kHeldByWriter) == kHeldByWriter && data.__pad3 == 0 &&
                       data.__pad4 == 0 && (data.__wrphase_futex | 2) == 3 &&
                       (data.__writers_futex | 2) == 3;
  return is_held ? LockWait{Activity::Reason::rwlock, data.__cur_writer} : LockWait{};
}

}  // namespace

std::string name_of_call(const ThreadFiles::Call& call) {
  const std::uint32_t own = ::seccomp_arch_native();
  const std::uint32_t narrow = own == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM;
  const std::unique_ptr<char, decltype(&std::free)> found(
      ::seccomp_syscall_resolve_num_arch(call.is_32_bit ? narrow : own,
                                         static_cast<int>(call.number)),
      std::free);
  if (!found) return fmt::format("syscall {}", call.number);
  // A 32-bit program's calls go by their usual names.
  const std::string name = found.get();
  return name == "_newselect" ? "select" : name.substr(0, name.find("_time64"));
}

int descriptor_of(const ThreadFiles& thread, const ThreadFiles::Call& call,
                  const std::string& name) {
  if (std::ranges::count(kCallsOnDescriptors, name) != 0)
    return static_cast<int>(call.arguments[0]);
  pollfd only{-1};
  if ((name == "poll" || name == "ppoll") && call.arguments[1] == 1)
    read_memory(thread.tid(), call.arguments[0], &only, sizeof only);
  return only.fd;
}

std::string describe_socket(const ThreadFiles& thread, int descriptor, const std::string& link) {
  constexpr std::size_t kUnixInodeColumn = 6;
  const std::string inode = link.substr(link.find('[') + 1, link.find(']') - link.find('[') - 1);
  const std::string protocol = protocol_of(fmt::format("/proc/{}/fd/{}", thread.tid(), descriptor));
  if (protocol.starts_with("UNIX")) {
    const std::string table = thread.text_of("net/unix");
    const std::vector<std::string_view> words = line_with(table, inode, kUnixInodeColumn);
    return words.size() > kUnixInodeColumn + 1
               ? fmt::format("Unix socket {}", words[kUnixInodeColumn + 1])
               : "Unix " + link;
  }
  if (!protocol.starts_with("TCP") && !protocol.starts_with("UDP")) return link;
  const std::string path = fmt::format("net/{}{}", protocol.starts_with("TCP") ? "tcp" : "udp",
                                       protocol.ends_with("v6") ? "6" : "");
  const std::string table = thread.text_of(path.c_str());
  const std::vector<std::string_view> words = line_with(table, inode, kInetInodeColumn);
  if (words.empty()) return fmt::format("{} {}", protocol.substr(0, 3), link);
  const std::string remote = endpoint(words[2]);
  return fmt::format("{} {}{}", protocol.substr(0, 3), endpoint(words[1]),
                     remote.ends_with(":0") ? "" : " to " + remote);
}

FarEnds find_far_ends(const ThreadFiles& thread, const FarEnds& known) {
  namespace fs = std::filesystem;
  constexpr std::size_t kMostListed = 1024;
  FarEnds ends;
  std::set<std::string> tables;
  std::error_code error;
  fs::directory_iterator entry(fmt::format("/proc/{}/fd", thread.tid()), error);
  for (std::size_t count = 0; entry != fs::directory_iterator() && count < kMostListed;
       ++count, entry.increment(error)) {
    const std::string link = fs::read_symlink(entry->path(), error);
    if (link.starts_with("pipe:")) {
      const fs::perms mode = fs::symlink_status(entry->path(), error).permissions();
      if ((mode & fs::perms::owner_write) != fs::perms::none) ends[link] = link;
    } else if (const auto old = known.find(link); old != known.end()) {
      ends.insert(*old);
    } else if (link.starts_with("socket:[")) {
      const std::string protocol = protocol_of(entry->path());
      if (protocol.starts_with("TCP")) tables.insert(protocol == "TCP" ? "net/tcp" : "net/tcp6");
      const auto inode = leading_number<std::uint32_t>(link.substr(link.find('[') + 1));
      const std::uint32_t peer =
          protocol.starts_with("UNIX") ? ring::unix_peer_of(inode.value_or(0)) : 0;
      ends[link] = peer != 0 ? fmt::format("Unix socket:[{}]", peer) : "";
    }
  }
  for (const std::string& table : tables) name_tcp_ends(thread.text_of(table.c_str()), ends);
  return ends;
}

LockWait lock_at(pid_t tid, const ThreadFiles::Call& call) {
  constexpr std::uint64_t kLockPi2 = 13;
  const std::uint64_t address = call.arguments[0];
  const std::uint64_t operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
  const auto awaited = static_cast<std::uint32_t>(call.arguments[2]);
  const bool is_shared = (call.arguments[1] & FUTEX_PRIVATE_FLAG) == 0;
  if (operation == FUTEX_LOCK_PI || operation == kLockPi2) return mutex_at(tid, address, 0, true);
  if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) return {};
  // A robust mutex has its owner in the futex, and so has the word that pthread_join waits on.
  if (is_shared && (awaited & FUTEX_WAITERS) != 0) return mutex_at(tid, address, awaited, true);
  if (awaited > 3) {
    std::uint64_t robust_list[3] = {};
    read_memory(tid, address, robust_list, sizeof robust_list);
    // In glibc's description of a thread, its id comes before the head of its robust mutexes.
    const bool is_thread =
        is_shared && (robust_list[1] - address <= 16 || robust_list[2] - address <= 16);
    return is_thread ? LockWait{Activity::Reason::join, static_cast<std::int32_t>(awaited)}
                     : LockWait{};
  }
  const LockWait mutex = mutex_at(tid, address, awaited, false);
  return mutex.holder != 0 ? mutex : rwlock_at(tid, address);
}

}  // namespace weft
