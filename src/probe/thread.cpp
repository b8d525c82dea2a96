#include "probe/thread.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "probe/path.h"
#include "ring/event_header.h"
#include "ring/time_namespace.h"

namespace weft::probe {
namespace {

std::uint32_t own_namespace_index(const Session& session) {
  if (session.layout.pid_namespace == 0) return 0;
  if (const std::uint64_t inode = own_pid_namespace())
    return session.header().index_of_namespace(inode);
  // Without /proc: only the first process of a namespace has no parent in it. The time stands in
  // for the inode.
  return getppid() == 0 ? session.header().index_of_namespace(session.now())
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
  // A forked child may be in other namespaces than its parent.
  process->clock_offset.store(ring::namespace_offset(session.layout.clock, process->clock_offset));
  const std::uint32_t index = own_namespace_index(session);
  const std::uint32_t word = ring::thread_word(index, getpid());
  if (index != 0) send_pid(session, word);
  process->pid_namespace.store(index);
  identity.store(serial | word);
  return word;
}

// A few are tried, because a writer that was killed may have left one claimed for good.
ring::ThreadNote* try_to_claim_note(const Session& session) {
  ring::Header& header = session.header();
  auto* notes = reinterpret_cast<ring::ThreadNote*>(session.base + session.layout.notes_offset);
  const std::uint32_t count = session.layout.note_count;
  const std::uint32_t between_rings = std::clamp<std::uint32_t>(count / 4, 1, 1024);
  for (int tries = 0; tries < 4; ++tries) {
    // A full table uses up no numbers, so the recorder finds new notes where it left off.
    if (notes[header.next_note.load() % count].state.load() == ring::ThreadNote::ready) continue;
    const std::uint32_t number = header.next_note.fetch_add(1);
    if ((number + 1) % between_rings == 0) header.ring_doorbell();
    ring::ThreadNote& note = notes[number % count];
    std::uint32_t state = ring::ThreadNote::free;
    if (note.state.compare_exchange_strong(state, ring::ThreadNote::claimed)) return &note;
  }
  header.ring_doorbell();
  return nullptr;
}

ring::ThreadNote* claim_note(const Session& session) {
  for (;;) {
    ring::ThreadNote* note = try_to_claim_note(session);
    if (note != nullptr || !may_block(session) || !session.is_open()) return note;
    ring::futex_wait(std::atomic<std::uint32_t>{0}, 0, 1);
  }
}

// Says that the thread's name is not known from now on.
void raise_doubt(const Session& session, std::uint32_t thread) {
  ring::Extras* extras = ring::Extras::in(session.base, session.layout);
  if (extras == nullptr) return;
  ring::NameDoubt& doubt = extras->doubts()[ring::vtid_in(thread) % session.layout.doubt_count];
  const std::uint64_t now = session.now();
  for (std::uint64_t old = doubt.until.load();
       old < now && !doubt.until.compare_exchange_weak(old, now);) {
  }
  for (std::atomic<std::uint64_t>* start : {&doubt.first, &doubt.from}) {
    for (std::uint64_t old = start->load();
         (old == 0 || old > now) && !start->compare_exchange_weak(old, now);) {
    }
  }
  extras->lost_names.fetch_add(1);
}

// Without a `name`, the note has the calling thread's. Fails only if the recorder has left a whole
// table of notes unread.
bool post_note(const Session& session, std::uint32_t thread, const char* name) {
  ring::Header& header = session.header();
  ring::ThreadNote* claimed = claim_note(session);
  if (claimed == nullptr) return false;
  ring::ThreadNote& note = *claimed;
  note.thread = thread;
  // Before the name is read: if another thread changes that meanwhile, its note is the later one.
  note.time = session.now();
  note.vpid = ring::vtid_in(process_word(session));
  std::memset(note.comm, 0, sizeof note.comm);
  if (name != nullptr) {
    std::memcpy(note.comm, name, strnlen(name, sizeof note.comm - 1));
  } else {
    syscall(SYS_prctl, PR_GET_NAME, note.comm, 0, 0, 0);
  }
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
    thread.announced = post_note(*session, thread.word, nullptr);
    if (!thread.announced && !thread.in_doubt) raise_doubt(*session, thread.word);
    thread.in_doubt = !thread.announced;
  }
  return thread;
}

void note_rename(int tid, const char* name) {
  const ErrnoKeeper keeper;
  const SessionUse session;
  if (!session || !session->is_open()) return;
  const std::uint32_t word = ring::thread_word(ring::namespace_in(process_word(*session)), tid);
  if (post_note(*session, word, name)) return;
  raise_doubt(*session, word);
  // Its next events try again. The recorder looks up the name of any other thread in /proc.
  if (Thread& thread = this_thread; thread.word == word) {
    thread.in_doubt = true;
    thread.announced = false;
    thread.use(nullptr);
  }
}

}  // namespace weft::probe
