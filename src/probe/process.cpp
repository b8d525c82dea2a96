#include "probe/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/detail/abi.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "probe/control_file.h"
#include "probe/door.h"
#include "probe/earlier_copy.h"
#include "probe/line_reader.h"
#include "probe/path.h"
#include "probe/rseq.h"
#include "probe/sampler.h"
#include "probe/thread.h"
#include "ring/event_header.h"
#include "ring/time_namespace.h"

namespace {

// Odd numbers are no generation, so a site that sees this one always asks again.
constexpr std::uint64_t kAskAgain = 3;
constinit std::uint64_t ask_again = kAskAgain;
constinit std::uint64_t never_on = 0;

}  // namespace

// Present in a program that is built with ThreadSanitizer. It would see this library's calls of
// memcpy on the shared memory, but not the atomics that order them, and report races that are none.
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);

// glibc 2.32 and later have it.
extern "C" [[gnu::weak]] char __libc_single_threaded;

constinit const std::uint64_t* weft_generation_ = &ask_again;

namespace weft::probe {
namespace {

using ring::Absence;

// Copies of the library share a Process if this agrees. A release that changes Process, or Session
// or Lane, which it leads to, must change the tag.
constexpr std::uint64_t kProcessMagic =
    0x7765667400000000 | sizeof(Process) << 8 | ring::kLayoutVersion;

constinit const std::atomic<std::uint64_t> no_epoch{0};
enum class Stage : std::uint8_t { unstarted, starting, started };
WEFT_SET_AT_LOAD constinit std::atomic<Stage> stage{Stage::unstarted};

void watch(const void* generation) {
  __atomic_store_n(&weft_generation_, static_cast<const std::uint64_t*>(generation),
                   __ATOMIC_RELAXED);
}

// Rooms at least double, so the list has space for all.
bool give_room(Session& session, std::size_t size, std::size_t most) {
  Process& self = *process;
  if (size <= session.room.segment_size) return true;
  if (self.room_count == std::size(self.rooms)) return false;
  const Room room =
      reserve_room(std::max(size, std::min(most, 2 * session.room.segment_size)), most == SIZE_MAX);
  if (room.start == nullptr) return false;
  session.room = self.rooms[self.room_count] = room;
  ++self.room_count;
  return true;
}

// A Session that nobody can see, or null.
Session* free_session() {
  Process& self = *process;
  if (self.room_count == 0 && stage.load() == Stage::starting) return self.sessions;
  // A thread stopped inside a tracepoint for a whole recording still holds the older one.
  for (int tries = 0; tries < 2; ++tries) {
    const std::uint32_t index = 1 + self.turns++ % 2;
    if (self.wiped->users[index].load() == 0 && &self.sessions[index] != self.session.load())
      return &self.sessions[index];
  }
  return nullptr;
}

void publish(Session* session) {
  process->session.store(session);
  process->wiped->epoch.store(process->serial.fetch_add(1) + 1);
}

bool read_layout(int fd, ring::Layout& layout) {
  struct stat status {};
  return fstat(fd, &status) == 0 &&
         syscall(SYS_pread64, fd, &layout, sizeof layout, 0L) == sizeof layout &&
         layout.is_sound() && layout.size <= static_cast<std::uint64_t>(status.st_size);
}

bool join(Session& session, int fd, const ring::Layout& layout, std::size_t most,
          const char* main_path, std::uint32_t annex) {
  const std::size_t size = whole_pages(layout.size);
  const std::size_t lanes_size = sizeof(Lane) * layout.ring_count();
  const Room& room = session.room;
  if (size > most || !give_room(session, size, most) || lanes_size > room.lanes_size) return false;
  // The mapping keeps the open file, and with it this lock, after the descriptor is closed.
  struct flock lock = {
      .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = ring::kProgramLockByte, .l_len = 1};
  fcntl(fd, F_OFD_SETLK, &lock);
  if (mprotect(room.start, lanes_size, PROT_READ | PROT_WRITE) != 0 ||
      !map_over(room.segment(), size, fd)) {
    return false;
  }
  process->clock_offset.store(ring::namespace_offset(layout.clock));
  session.layout = layout;
  session.lanes = reinterpret_cast<Lane*>(room.start);
  session.base = room.segment();
  session.first_id = (process->serial.fetch_add(1) + 1) << 16;
  session.user = geteuid();
  Path path;
  path << main_path;
  std::memcpy(session.main_path, path.c_str(), sizeof session.main_path);
  if (annex != 0) path << "." << annex;
  std::memcpy(session.path, path.c_str(), sizeof session.path);
  session.header().joins_with_filters.fetch_add(1);
  session.header().joins.fetch_add(1);
  publish(&session);
  return true;
}

struct Entry {
  bool joined = false;
  Absence absence = Absence::none;  // if neither, the recording is over, or not this process's
};

// Joins the recording that has its main segment at `path`: directly if it can, else by the door.
Entry enter(const char* path, bool is_sure) {
  Session* session = free_session();
  if (session == nullptr) return {.absence = Absence::unknown};
  const std::size_t most = std::max(affordable_segment_size(), session->room.segment_size);
  ring::Layout layout{};
  if (is_sure) {
    const Descriptor file(open_file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    // One that is in the recording already has merely changed its root.
    if (file.fd < 0 && errno == ENOENT && process->session.load() == nullptr)
      return {.absence = Absence::other_shared_directory};
    if (struct stat status{}; is_private(file.fd, S_IFREG, status)) {
      // The recorder notices a spoiled header itself.
      if (!read_layout(file.fd, layout)) return {};
      if (join(*session, file.fd, layout, most, path, 0)) return {.joined = true};
    }
  }
  if (most == 0) return {.absence = Absence::no_addresses};
  const Reply reply = ask_for_rings(path, most, is_sure);
  const Descriptor file(reply.fd);
  if (file.fd < 0) return {.absence = reply.answer.refusal};
  if (!read_layout(file.fd, layout)) return {.absence = Absence::unknown};
  if (join(*session, file.fd, layout, most, path, reply.answer.annex)) return {.joined = true};
  return {.absence = Absence::no_addresses};
}

bool is_segment_path(const char* path) {
  Path start;
  start << ring::kSharedDirectory << "/" << ring::kSegmentPrefix;
  return std::strncmp(path, start.c_str(), start.size()) == 0 &&
         std::strlen(path) == start.size() + 16;
}

// A descendant of a recorder's command that has lost the variable asks each recorder in turn. If
// none takes it, those that could not say no are told.
void find_own_recording() {
  struct Failure {
    Path path;
    Absence absence;
  } failures[8];
  std::size_t count = 0;
  bool saw_door = false;
  const auto lets_in = [&](const char* name) {
    const std::size_t size = std::strcspn(name, ".");
    Path path;
    (path << ring::kSharedDirectory << "/").add(name, size);
    if (std::strncmp(name + size, ring::kDoorSuffix, sizeof ring::kDoorSuffix - 1) != 0 ||
        !is_segment_path(path.c_str())) {
      return false;
    }
    saw_door = true;
    const Entry entry = enter(path.c_str(), false);
    if (entry.absence != Absence::none && count < std::size(failures))
      failures[count++] = {path, entry.absence};
    return entry.joined;
  };
  bool joined = any_shared_name(lets_in);
  // With a /dev/shm of its own, it can still find the doors' abstract names.
  if (!saw_door) {
    LineReader sockets("/proc/net/unix");
    for (const char* line = nullptr; !joined && (line = sockets.next()) != nullptr;) {
      const char* name = std::strstr(line, ring::kSegmentPrefix);
      joined = name != nullptr && std::strchr(line, '@') != nullptr && lets_in(name);
    }
  }
  for (std::size_t i = 0; i < count && !joined; ++i)
    report_absence(failures[i].path.c_str(), failures[i].absence, false);
}

void join_launcher() {
  const char* path = getenv(ring::kSegmentVariable);
  if (path != nullptr && is_segment_path(path)) {
    const Entry entry = enter(path, true);
    if (entry.absence != Absence::none) report_absence(path, entry.absence, true);
  } else if ((path == nullptr || *path != '\0') && may_be_launched()) {
    find_own_recording();
  }
}

// Under a limit on address space this is done whether or not a recorder ever comes, so that what
// fits in the program's memory does not depend on one.
void set_rooms_aside() {
  const std::size_t size = affordable_segment_size();
  if (size == SIZE_MAX) return;
  for (const int index : {1, 2}) give_room(process->sessions[index], size, size);
}

// Zeros take the place of the segment's first `size` bytes: a preempted writer may still hold
// their addresses.
void let_go_of(Session& session, std::size_t size) {
  if (map_over(session.base, whole_pages(size), -1)) {
    // Another copy of the library may still be watching this word.
    session.header().generation.store(kAskAgain);
  }
}

void leave(Session& session) {
  publish(nullptr);
  let_go_of(session, session.layout.size);
}

// The new rings are in place before the old ones go, so other threads lose nothing meanwhile.
void replace(Session& old) {
  const Entry entry = old.is_open() ? enter(old.main_path, true) : Entry{};
  if (entry.absence != Absence::none && !report_absence(old.main_path, entry.absence, true))
    old.header().join_errno.store(EACCES);
  if (!entry.joined) publish(nullptr);
  watch(entry.joined ? static_cast<const void*>(&process->session.load()->header().generation)
                     : &ask_again);
}

// A writer without rseq may be about to commit in the old rings. The wait is bounded, since it may
// be the code that this signal handler interrupted.
void await_writers(const Session& old) {
  int waited_ms = 0;
  for (std::uint32_t index = 0; index < old.layout.ring_count(); ++index) {
    const std::atomic<std::uint32_t>& owner = old.layout.view(old.base, index).ring->owner;
    for (std::uint32_t word = owner.load(); (word & ring::kBusy) != 0; word = owner.load()) {
      if (syscall(SYS_tgkill, getpid(), ring::vtid_in(word), 0) != 0 || ++waited_ms > 1000) break;
      ring::futex_wait(std::atomic<std::uint32_t>{0}, 0, 1);
    }
  }
}

struct Pages {
  std::size_t begin, end;
};

Pages ring_descriptors_of(const ring::Layout& layout) {
  return {layout.rings_offset - layout.rings_offset % whole_pages(1),
          whole_pages(layout.rings_offset + sizeof(ring::Ring) * layout.ring_count())};
}

bool is_too_large(const Session& session) {
  return session.base != nullptr && session.base == session.room.segment() &&
         session.room.segment_size > affordable_segment_size();
}

// A stale Lane still leads to its Ring, and another copy of the library to the header, so those
// stay.
void give_up_room(Session& session) {
  const Room room = std::exchange(session.room, {});
  for (Room& listed : process->rooms) {
    if (listed.start == room.start) listed = {};
  }
  const std::size_t lanes_end = whole_pages(sizeof(Lane) * session.layout.ring_count());
  const std::size_t header_end = whole_pages(sizeof(ring::Header));
  const Pages rings = ring_descriptors_of(session.layout);
  munmap(room.start + lanes_end, room.lanes_size - lanes_end);
  munmap(session.base + header_end, rings.begin - header_end);
  munmap(session.base + rings.end, room.segment_size - rings.end);
}

bool is_for_us(const ring::AttachRequest& request) {
  if (request.token == 0 || request.version != ring::kLayoutVersion) return false;
  if (request.vpid == 0) return true;
  if (request.vpid != static_cast<std::uint32_t>(getpid())) return false;
  const std::uint64_t own = own_pid_namespace();
  return own == 0 || own == request.pid_namespace;
}

void answer_requests() {
  Process& self = *process;
  const std::uint64_t generation = self.control->generation.load(std::memory_order_acquire);
  for (const ring::AttachRequest request : self.control->requests) {
    if (!is_for_us(request)) continue;
    Path path;
    path << ring::kSharedDirectory << "/" << ring::kSegmentPrefix << Hex{request.token};
    const Entry entry = enter(path.c_str(), true);
    // A request outlasts a recorder that was killed.
    if (entry.absence != Absence::none && entry.absence != Absence::other_shared_directory)
      report_absence(path.c_str(), entry.absence, true);
    if (!entry.joined) continue;
    if (self.session.load()->is_open()) return;
    leave(*self.session.load());
  }
  self.control_generation.store(generation);
}

// Maps the control page, the Process and the Volatile side by side, where a later copy finds them.
Process* make_process() {
  const std::size_t page = whole_pages(1);
  static_assert(sizeof(Process) <= 4096 && sizeof(Volatile) <= 4096);
  auto* pages = static_cast<std::uint8_t*>(
      mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED) return nullptr;
  auto* self = reinterpret_cast<Process*>(pages + page);
  self->magic = kProcessMagic;
  self->wiped = reinterpret_cast<Volatile*>(pages + 2 * page);
  self->kernel_wipes = madvise(self->wiped, page, MADV_WIPEONFORK) == 0;
  if (!map_control_file(pages)) return self;
  self->control = reinterpret_cast<const ring::ControlPage*>(pages);
  // Usually there is nothing to answer, and then the Volatile's page stays untouched.
  const std::uint64_t generation = self->control->generation.load();
  if (std::ranges::none_of(self->control->requests, is_for_us))
    self->control_generation.store(generation);
  return self;
}

void start() {
  Stage expected = Stage::unstarted;
  if (!stage.compare_exchange_strong(expected, Stage::starting)) return;
  // A set-uid program trusts neither its environment nor its caller's recorder.
  if (getauxval(AT_SECURE) == 0) {
    find_rseq();
    process = find_earlier_copy(kProcessMagic);
    if (process == nullptr && (process = make_process()) != nullptr) {
      set_rooms_aside();
      join_launcher();
    }
    if (process != nullptr) current_epoch = &process->wiped->epoch;
    // Sandboxes and emulators may lack MADV_WIPEONFORK. A handler sees all but a raw clone.
    if (process != nullptr && !process->kernel_wipes) {
      pthread_atfork(nullptr, nullptr,
                     [] { std::memset(static_cast<void*>(process->wiped), 0, sizeof(Volatile)); });
    }
  }
  stage.store(Stage::started);
}

// Joining here, and meeting the main thread, leaves no system call for after a chroot or seccomp.
__attribute__((constructor(101))) void start_at_load() {
  const ErrnoKeeper keeper;
  follow_recorders();
  if (const SessionUse session{}) meet_thread(session);
}

}  // namespace

constinit bool sees_user_changes = false;
WEFT_SET_AT_LOAD constinit Process* process = nullptr;
constinit const std::atomic<std::uint64_t>* current_epoch = &no_epoch;

std::uint64_t own_pid_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

// It shares its parent's memory, and with it libc's note of the thread's id.
bool is_vfork_child() {
  return tid_of(pthread_self()) != syscall(SYS_gettid);
}

bool is_single_threaded() {
  return &__libc_single_threaded != nullptr && __libc_single_threaded != 0;
}

// The id of a thread's CPU clock is made from its tid.
int tid_of(pthread_t thread) {
  clockid_t clock = 0;
  return pthread_getcpuclockid(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

const Lane& Session::lane(std::uint32_t index, std::int32_t cpu) const {
  Lane& lane = lanes[index];
  // Threads that race here store the same values.
  if (__atomic_load_n(&lane.first_id, __ATOMIC_ACQUIRE) != first_id) {
    lane.view = layout.view(base, index);
    lane.cpu = cpu;
    lane.clock = layout.clock;
    lane.index = index;
    __atomic_store_n(&lane.first_id, first_id, __ATOMIC_RELEASE);
  }
  return lane;
}

Standing follow_recorders() {
  if (stage.load() != Stage::started) start();
  if (stage.load() != Stage::started) return {};
  if (process == nullptr) {
    watch(&never_on);
    return {true, 0};
  }
  Process& self = *process;
  for (bool changed = false;;) {
    const SessionUse session;
    if (session && session->is_open()) {
      watch(&session->header().generation);
      return {true, session->layout.token};
    }
    if (session && !session.is_current()) continue;
    const std::uint64_t generation = self.control != nullptr ? self.control->generation.load() : 0;
    if (!session && generation == self.control_generation.load()) {
      watch(self.control != nullptr ? static_cast<const void*>(&self.control->generation)
                                    : &never_on);
      return {true, generation};
    }
    // While another thread joins, the recording has not yet begun for this process.
    if (changed || self.wiped->changing.exchange(true)) return {};
    if (Session* current = self.session.load(); current != nullptr && !current->is_open())
      leave(*current);
    if (self.session.load() == nullptr && self.control != nullptr) answer_requests();
    self.wiped->changing.store(false);
    changed = true;
  }
}

void follow_user() {
  const ErrnoKeeper keeper;
  if (process == nullptr || process->session.load() == nullptr ||
      process->wiped->changing.exchange(true)) {
    return;
  }
  Session* session = process->session.load();
  uid_t ids[3] = {};
  if (session != nullptr && getresuid(&ids[0], &ids[1], &ids[2]) == 0 &&
      std::count(ids, ids + 3, session->user) == 0 && !is_vfork_child()) {
    replace(*session);
    await_writers(*session);
    let_go_of(*session, session->layout.size);
  }
  process->wiped->changing.store(false);
}

bool may_miss_user_changes() {
  const Session* session = process != nullptr ? process->session.load() : nullptr;
  return session != nullptr && session->user == 0 && !sees_user_changes;
}

// Only with a single thread can no writer be inside the old rings.
void follow_address_limit() {
  const ErrnoKeeper keeper;
  if (process == nullptr || !is_single_threaded() || is_vfork_child()) return;
  if (affordable_segment_size() != SIZE_MAX) stop_sampling();
  sigset_t all{};
  sigset_t mask{};
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &mask);
  Session* const current = process->session.load();
  const bool moves = current != nullptr && is_too_large(*current);
  for (Session& session : process->sessions) {
    if (is_too_large(session)) give_up_room(session);
  }
  if (moves) {
    replace(*current);
    const Pages rings = ring_descriptors_of(current->layout);
    map_over(current->base + rings.begin, rings.end - rings.begin, -1);
    let_go_of(*current, sizeof(ring::Header));
  }
  sigprocmask(SIG_SETMASK, &mask, nullptr);
}

SessionUse::SessionUse() {
  if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin("", 0);
  // A program that is not recorded never touches the Volatile's page.
  if (process == nullptr || process->session.load() == nullptr) return;
  Volatile& wiped = *process->wiped;
  for (;;) {
    epoch_ = wiped.epoch.load();
    if (epoch_ == 0) {
      wiped.epoch.compare_exchange_strong(epoch_, process->serial.fetch_add(1) + 1);
      continue;
    }
    session_ = process->session.load();
    // The launcher's addresses are never reused, so they need no count.
    if (session_ == nullptr || session_ == process->sessions) return;
    users_ = &wiped.users[session_ - process->sessions];
    users_->fetch_add(1);
    if (process->session.load() == session_ && wiped.epoch.load() == epoch_) return;
    users_->fetch_sub(1);
    users_ = nullptr;
  }
}

SessionUse::~SessionUse() {
  if (AnnotateIgnoreWritesEnd != nullptr) AnnotateIgnoreWritesEnd("", 0);
  if (users_ != nullptr) users_->fetch_sub(1);
}

}  // namespace weft::probe
