#include "probe/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/detail/abi.h>

#include <cstdlib>
#include <cstring>

#include "probe/control_file.h"
#include "probe/earlier_copy.h"
#include "probe/path.h"
#include "probe/rseq.h"
#include "probe/thread.h"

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

constinit const std::uint64_t* weft_generation_ = &ask_again;

namespace weft::probe {
namespace {

// Copies of the library share a Process if this agrees. A release that changes Process, or Session
// or Lane, which it leads to, must change the tag.
constexpr std::uint64_t kProcessMagic =
    0x7765667400000000 | sizeof(Process) << 8 | ring::kLayoutVersion;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

constinit const std::atomic<std::uint64_t> no_epoch{0};
enum class Stage : std::uint8_t { unstarted, starting, started };
constinit std::atomic<Stage> stage{Stage::unstarted};

std::uint8_t* map_anonymous(std::size_t size, int protection, void* at = nullptr) {
  void* address = mmap(at, size, protection, kAnonymous | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  return address == MAP_FAILED ? nullptr : static_cast<std::uint8_t*>(address);
}

std::size_t whole_pages(std::size_t size) {
  const std::size_t page = getauxval(AT_PAGESZ);
  return (size + page - 1) / page * page;
}

void watch(const void* generation) {
  __atomic_store_n(&weft_generation_, static_cast<const std::uint64_t*>(generation),
                   __ATOMIC_RELAXED);
}

// Picks the Session to fill, and addresses for it.
Session* make_room(std::size_t size, bool attached) {
  Process& self = *process;
  if (!attached) {
    self.sessions[0].base = map_anonymous(size, PROT_NONE);
    return self.sessions[0].base != nullptr ? &self.sessions[0] : nullptr;
  }
  // A thread stopped inside a tracepoint for a whole recording still holds the older slot.
  if (self.wiped->users[1 + self.attachments % 2].load() != 0) ++self.attachments;
  const std::uint32_t turn = self.attachments++ % 2;
  if (self.wiped->users[1 + turn].load() != 0) {
    errno = EBUSY;
    return nullptr;
  }
  if (size > self.reserved_half) {
    std::uint8_t* reserved = map_anonymous(2 * size, PROT_NONE);
    if (reserved == nullptr) return nullptr;
    self.reserved = reserved;
    self.reserved_half = size;
  }
  self.sessions[1 + turn].base = self.reserved + turn * self.reserved_half;
  return &self.sessions[1 + turn];
}

Session* map_segment(int fd, const ring::Layout& layout, bool attached) {
  // Lanes have the same place and room for every layout, so a stale Lane is never ring data.
  const std::size_t lanes_size = whole_pages(sizeof(Lane) * ring::kMostCpus * ring::kTiers);
  const std::size_t size = whole_pages(layout.size);
  Session* session = make_room(lanes_size + size, attached);
  if (session == nullptr) return nullptr;
  session->lanes = reinterpret_cast<Lane*>(session->base);
  session->base += lanes_size;
  if (mprotect(session->lanes, lanes_size, PROT_READ | PROT_WRITE) != 0 ||
      mmap(session->base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
          MAP_FAILED) {
    return nullptr;
  }
  madvise(session->base, size, MADV_DONTDUMP);
  session->mapped_size = size;
  return session;
}

void publish(Session* session) {
  process->session.store(session);
  process->wiped->epoch.store(process->serial.fetch_add(1) + 1);
}

bool join(const char* path, bool attached) {
  const std::size_t path_size = std::strlen(path) + 1;
  if (path_size > sizeof Session::path) return false;
  const Descriptor file(open_file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  ring::Layout layout{};
  if (!is_private(file.fd, S_IFREG, status) ||
      syscall(SYS_pread64, file.fd, &layout, sizeof layout, 0L) != sizeof layout ||
      !layout.is_sound() || layout.size > static_cast<std::uint64_t>(status.st_size)) {
    return false;
  }
  // The mapping keeps the open file, and with it this lock, after the descriptor is closed.
  struct flock lock = {
      .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = ring::kProgramLockByte, .l_len = 1};
  fcntl(file.fd, F_OFD_SETLK, &lock);

  Session* session = map_segment(file.fd, layout, attached);
  if (session == nullptr) {
    const std::uint32_t code = errno;
    syscall(SYS_pwrite64, file.fd, &code, sizeof code, offsetof(ring::Header, join_errno));
    return false;
  }
  session->layout = layout;
  session->first_id = (process->serial.fetch_add(1) + 1) << 16;
  std::memcpy(session->path, path, path_size);
  session->header().joins.fetch_add(1);
  publish(session);
  return true;
}

void leave(Session& session) {
  publish(nullptr);
  if (map_anonymous(session.mapped_size, PROT_READ | PROT_WRITE, session.base) != nullptr) {
    // Another copy of the library may still be watching this word.
    session.header().generation.store(kAskAgain);
  }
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
    if (!join(path.c_str(), true)) continue;
    if (self.session.load()->is_open()) return;
    leave(*self.session.load());
  }
  self.control_generation.store(generation);
}

// Maps the control page, the Process and the Volatile side by side, where a later copy finds them.
Process* make_process() {
  const std::size_t page = whole_pages(1);
  static_assert(sizeof(Process) <= 4096 && sizeof(Volatile) <= 4096);
  std::uint8_t* pages = map_anonymous(3 * page, PROT_READ | PROT_WRITE);
  if (pages == nullptr) return nullptr;
  auto* self = reinterpret_cast<Process*>(pages + page);
  self->magic = kProcessMagic;
  self->wiped = reinterpret_cast<Volatile*>(pages + 2 * page);
  self->kernel_wipes = madvise(self->wiped, page, MADV_WIPEONFORK) == 0;
  if (map_control_file(pages)) self->control = reinterpret_cast<const ring::ControlPage*>(pages);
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
      if (const char* path = getenv(ring::kSegmentVariable)) join(path, false);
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

constinit Process* process = nullptr;
constinit const std::atomic<std::uint64_t>* current_epoch = &no_epoch;

std::uint64_t own_pid_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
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
  for (bool changed = false;; changed = true) {
    const SessionUse session;
    if (session && session->is_open()) {
      watch(&session->header().generation);
      return {true, session->layout.token};
    }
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
  }
}

SessionUse::SessionUse() {
  if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin("", 0);
  if (process == nullptr) return;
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
