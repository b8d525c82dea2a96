#include "probe/thread.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "probe/path.h"
#include "ring/event_header.h"

namespace weft::probe {
namespace {

// When the table is full, further namespaces share its last index.
std::uint32_t index_of_namespace(ring::Header& header, std::uint64_t inode) {
  if (inode == header.layout.pid_namespace) return 0;
  std::uint32_t index = 1;
  for (; index < ring::kMostNamespaces - 1; ++index) {
    std::uint64_t found = 0;
    if (header.namespaces[index].compare_exchange_strong(found, inode) || found == inode) break;
  }
  return index;
}

std::uint32_t own_namespace_index(const Session& session) {
  if (session.layout.pid_namespace == 0) return 0;
  if (const std::uint64_t inode = own_pid_namespace())
    return index_of_namespace(session.header(), inode);
  // Without /proc: only the first process of a namespace has no parent in it. The time stands in
  // for the inode.
  return getppid() == 0 ? index_of_namespace(session.header(), session.now())
                        : process->pid_namespace.load();
}

void send_pid(const Session& session, std::uint32_t word) {
  Path path;
  path << session.path << ring::kPidSocketSuffix;
  sockaddr_un address{.sun_family = AF_UNIX};
  std::memcpy(address.sun_path, path.c_str(), path.size());
  const Descriptor out(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  syscall(SYS_sendto, out.fd, &word, sizeof word, MSG_NOSIGNAL, &address, sizeof address);
}

// The thread_word of the process's pid.
std::uint32_t process_word(const Session& session) {
  std::atomic<std::uint64_t>& identity = process->wiped->identity;
  const std::uint64_t serial = session.first_id << 16;
  const std::uint64_t known = identity.load();
  if (known >> 32 == serial >> 32) return static_cast<std::uint32_t>(known);
  const std::uint32_t index = own_namespace_index(session);
  const std::uint32_t word = ring::thread_word(index, getpid());
  if (index != 0) send_pid(session, word);
  process->pid_namespace.store(index);
  identity.store(serial | word);
  return word;
}

// A few are tried, because a writer that was killed may have left one claimed for good.
ring::ThreadNote* claim_note(const Session& session) {
  auto* notes = reinterpret_cast<ring::ThreadNote*>(session.base + session.layout.notes_offset);
  for (int tries = 0; tries < 4; ++tries) {
    const std::uint32_t number = session.header().next_note.fetch_add(1);
    if (number % 1024 == 1023) session.header().ring_doorbell();
    ring::ThreadNote& note = notes[number % session.layout.note_count];
    std::uint32_t state = ring::ThreadNote::free;
    if (note.state.compare_exchange_strong(state, ring::ThreadNote::claimed)) return &note;
  }
  return nullptr;
}

// Fails only if the recorder has left a whole table of notes unread.
bool post_note(const Session& session, std::uint32_t thread, const char* name) {
  ring::Header& header = session.header();
  ring::ThreadNote* claimed = claim_note(session);
  if (claimed == nullptr) return false;
  ring::ThreadNote& note = *claimed;
  note.thread = thread;
  note.time = session.now();
  note.vpid = ring::vtid_in(process_word(session));
  std::memset(note.comm, 0, sizeof note.comm);
  std::memcpy(note.comm, name, strnlen(name, sizeof note.comm - 1));
  note.state.store(ring::ThreadNote::ready, std::memory_order_release);
  header.ready_notes.fetch_add(1);
  // The recorder can learn a thread's id outside its namespace only while the thread lives.
  if (ring::namespace_in(thread) != 0) header.ring_doorbell();
  return true;
}

}  // namespace

constinit thread_local Thread this_thread;

Thread& meet_thread(const SessionUse& session) {
  Thread& thread = this_thread;
  if (thread.epoch != session.epoch()) {
    thread = {};
    thread.word =
        ring::thread_word(ring::namespace_in(process_word(*session)), syscall(SYS_gettid));
    std::atomic_signal_fence(std::memory_order_seq_cst);
    thread.epoch = session.epoch();
  }
  if (!thread.announced) {
    char name[16] = {};
    syscall(SYS_prctl, PR_GET_NAME, name, 0, 0, 0);
    thread.announced = post_note(*session, thread.word, name);
  }
  return thread;
}

void note_rename(int tid, const char* name) {
  const ErrnoKeeper keeper;
  if (const SessionUse session{}; session && session->is_open()) {
    post_note(*session, ring::thread_word(ring::namespace_in(process_word(*session)), tid), name);
  }
}

}  // namespace weft::probe
