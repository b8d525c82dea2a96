// Asks the recorder for the plan of each file that is loaded, and applies it.
//
// No thread can be inside the bytes that change. The files that a program starts with are patched
// before it has a second thread. A later one is patched from the loader's hook for debuggers, when
// it is mapped and none of its code has run. The loader's lock is held then, and so guards all
// here.

#include <cpuid.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "preload/functions/calls.h"
#include "preload/functions/functions.h"
#include "preload/helper.h"
#include "probe/door.h"
#include "probe/process.h"

namespace weft::preload {
namespace {

using ring::Patch;
using ring::Trampoline;
using ring::Untimed;
using Failure = std::optional<Untimed>;

constexpr std::uintptr_t kPage = 4096;
constexpr std::uint8_t kJump = 0xe9;

// Beside CallTables::files.
struct FileState {
  std::uintptr_t bias;
  std::span<const Elf64_Phdr> segments;
  const char* path;
  bool is_new;
  bool is_seen;
  // The plan outlasts its file, since a call that was left may point into it. It serves again when
  // that file is loaded again.
  std::uint64_t plan_number;
  std::span<Patch> patches;
  std::span<Trampoline> trampolines;
};
constinit FileState* states = nullptr;

constinit std::atomic<bool> has_tried{false};

template <class Type>
Type* at_address(std::uintptr_t address) {
  return reinterpret_cast<Type*>(address);
}

std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

bool is_near(std::uintptr_t from, std::uintptr_t to) {
  constexpr std::uintptr_t kReach = 0x7fff0000;
  return to - from + kReach < 2 * kReach;
}

// No handler runs meanwhile. The code stays executable, since it may be libc's.
class Unprotected {
 public:
  Unprotected(std::uintptr_t start, std::uintptr_t end, int protection)
      : start_(at_address<void>(start - start % kPage)),
        size_(end - address_of(start_)),
        protection_(protection),
        is_writable_(mprotect(start_, size_, protection | PROT_WRITE) == 0) {
    sigset_t all{};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask_);
  }
  Unprotected(const Unprotected&) = delete;
  ~Unprotected() {
    mprotect(start_, size_, protection_);
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }
  explicit operator bool() const { return is_writable_; }

 private:
  void* const start_;
  const std::size_t size_;
  const int protection_;
  const bool is_writable_;
  sigset_t mask_{};
};

// By plain stores, since libc's memcpy may be the function.
void write_jump(std::uintptr_t at, std::uintptr_t target) {
  auto* bytes = at_address<volatile std::uint8_t>(at);
  const std::uintptr_t distance = target - (at + ring::kJumpSize);
  for (std::size_t i = 1; i < ring::kJumpSize; ++i) bytes[i] = distance >> 8 * (i - 1) & 0xff;
  bytes[0] = kJump;
}

// Within reach of all of the file. Never just above it, where a program's heap grows.
void* map_near(const LoadedFile& file, std::size_t size) {
  constexpr std::uintptr_t kLowest = 1 << 20;
  const std::uintptr_t start = file.start.load() - file.start.load() % kPage;
  for (std::uintptr_t gap = size + kPage; gap >> 31 == 0; gap *= 2) {
    const std::uintptr_t hint = start > kLowest + gap ? start - gap : start + (1 << 30) + gap;
    void* found = mmap(at_address<void>(hint - hint % kPage), size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (found == MAP_FAILED) break;
    if (is_near(address_of(found), file.end.load()) && is_near(start, address_of(found) + size))
      return found;
    munmap(found, size);
  }
  return nullptr;
}

void fill(Trampoline& trampoline, Patch& patch, std::uintptr_t patched) {
  trampoline = patch.trampoline;
  trampoline.to_patched = static_cast<std::int32_t>(patched - address_of(&trampoline));
  trampoline.patch = address_of(&patch);
  trampoline.entry = reinterpret_cast<std::uintptr_t>(weft_call_entry);
  for (const std::uint8_t at : std::span(patch.distances_at, patch.distance_count)) {
    std::uint32_t distance = 0;
    std::memcpy(&distance, trampoline.code + at, sizeof distance);
    distance += trampoline.to_patched;
    std::memcpy(trampoline.code + at, &distance, sizeof distance);
  }
  timed_in(patch).body = address_of(trampoline.code + Trampoline::kBodyAt);
}

Failure apply(const LoadedFile& file, FileState& state) {
  const std::size_t count = state.patches.size();
  void* room = map_near(file, count * sizeof(Trampoline));
  if (room == nullptr) return Untimed::no_room;
  state.trampolines = {static_cast<Trampoline*>(room), count};
  for (std::size_t i = 0; i < count; ++i)
    fill(state.trampolines[i], state.patches[i], state.bias + state.patches[i].address);
  if (mprotect(room, state.trampolines.size_bytes(), PROT_READ | PROT_EXEC) != 0)
    return Untimed::not_writable;

  std::size_t done = 0;
  for (const Elf64_Phdr& segment : state.segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const std::uintptr_t start = state.bias + segment.p_vaddr;
    const std::uintptr_t end = start + segment.p_filesz;
    const Unprotected code(
        start, end, PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0));
    if (!code) return Untimed::not_writable;
    for (std::size_t i = 0; i < count; ++i) {
      const Patch& patch = state.patches[i];
      const std::uintptr_t at = state.bias + patch.address;
      // A debugger's breakpoint makes a difference too.
      if (at < start || at + patch.original_size > end ||
          std::memcmp(at_address<void>(at), patch.original, patch.original_size) != 0) {
        continue;
      }
      write_jump(at, address_of(&state.trampolines[i]));
      ++done;
    }
  }
  return done != count ? Failure(Untimed::other_code) : std::nullopt;
}

bool send_file(int connection, int file) {
  char byte = 0;
  iovec data{&byte, sizeof byte};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
  const msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  return syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL) == sizeof byte;
}

std::span<Patch> take_plan(const ring::PlanHead& head, int content) {
  for (std::size_t i = 0; i < call_tables->file_count.load(); ++i) {
    if (states[i].plan_number == head.number && call_tables->files[i].end.load() == 0) {
      states[i].plan_number = 0;
      return states[i].patches;
    }
  }
  void* plan = mmap(nullptr, head.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, content, 0);
  if (plan == MAP_FAILED) return {};
  const std::span patches(static_cast<Patch*>(plan), head.patch_count);
  for (Patch& patch : patches) {
    weft_site_& site = timed_in(patch).site.begin;
    site.text = static_cast<const char*>(plan) + patch.text;
    site.seen = UINT64_MAX / 2;  // neither on nor off
  }
  return patches;
}

Failure patch_file(probe::DoorCall& door, LoadedFile& file, FileState& state) {
  // The recorder may have to read the symbols of a very large program.
  constexpr std::uint64_t kSeconds = 60;
  const probe::Descriptor own(
      probe::open_file(*state.path != '\0' ? state.path : "/proc/self/exe", O_RDONLY));
  ring::PlanHead head{};
  int received = -1;
  if (!send_file(door.fd(), own.fd) ||
      door.receive(&head, sizeof head, received, kSeconds) != ring::Absence::none) {
    return Untimed::no_answer;
  }
  const probe::Descriptor content(received);
  file.generated_start.store(state.bias + head.generated_start);
  file.generated_size.store(head.generated_size);
  if (head.patch_count == 0) return std::nullopt;
  state.patches = take_plan(head, content.fd);
  if (state.patches.empty()) return Untimed::no_room;
  state.plan_number = head.number;
  return apply(file, state);
}

const char* name_of(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : *path != '\0' ? path : program_invocation_short_name;
}

int note_file(dl_phdr_info* info, std::size_t /*size*/, void* /*data*/) {
  const std::size_t count = call_tables->file_count.load();
  std::size_t place = count;
  for (std::size_t i = 0; i < count; ++i) {
    if (call_tables->files[i].end.load() == 0) {
      if (states[i].plan_number == 0) place = i;
    } else if (states[i].segments.data() == info->dlpi_phdr) {
      states[i].is_seen = true;
      return 0;
    }
  }
  if (place == CallTables::kMostFiles)
    return note_untimed(Untimed::no_room, name_of(info->dlpi_name)), 0;
  states[place] = {
      info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}, info->dlpi_name, true, true};
  std::uintptr_t start = UINTPTR_MAX;
  std::uintptr_t end = 0;
  for (const Elf64_Phdr& segment : states[place].segments) {
    if (segment.p_type != PT_LOAD) continue;
    start = std::min(start, info->dlpi_addr + segment.p_vaddr);
    end = std::max(end, info->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  call_tables->files[place].generated_size.store(0);
  call_tables->files[place].start.store(start);
  call_tables->files[place].end.store(end);
  if (place == count) call_tables->file_count.store(count + 1);
  return 0;
}

// This library, the loader, and the kernel's code.
bool is_off_limits(const LoadedFile& file) {
  return std::ranges::any_of(
      std::initializer_list<std::uintptr_t>{address_of(weft_return_stubs), getauxval(AT_BASE),
                                            getauxval(AT_SYSINFO_EHDR)},
      [&](std::uintptr_t one) { return file_at(one) == &file; });
}

void follow_loader() {
  const probe::ErrnoKeeper keeper;
  const probe::SessionUse session;
  if (!session || !session->is_open()) return;
  const std::uint32_t depth = calling_thread.slow_depth++;
  dl_iterate_phdr(note_file, nullptr);
  std::optional<probe::DoorCall> door;
  for (std::size_t i = 0; i < call_tables->file_count.load(); ++i) {
    LoadedFile& file = call_tables->files[i];
    FileState& state = states[i];
    if (!std::exchange(state.is_seen, false)) {
      file.end.store(0);
      const std::span unused = std::exchange(state.trampolines, {});
      if (!unused.empty() && !helper.is_confined.load()) munmap(unused.data(), unused.size_bytes());
    }
    if (!std::exchange(state.is_new, false) || is_off_limits(file)) continue;
    Failure failure = Untimed::confined;
    if (!helper.is_confined.load()) {
      if (!door) door.emplace(session->main_path, ring::kCallForPatches, true);
      failure = patch_file(*door, file, state);
    }
    if (failure) note_untimed(*failure, name_of(state.path));
  }
  calling_thread.slow_depth = depth;
}

// The loader calls an empty function whenever its list of files changes. Unlike a stand-in for
// dlopen, this leaves the caller's search path alone, and comes before the file's constructors.
bool hook_loader() {
  constexpr std::uint8_t kEndbr[] = {0xf3, 0x0f, 0x1e, 0xfa};
  constexpr std::uint8_t kReturn = 0xc3;
  constexpr std::string_view kStartsOfPadding = "\x0f\x66\x90\xcc";
  const auto* code = at_address<const std::uint8_t>(_r_debug.r_brk);
  if (code == nullptr || address_of(code) % 16 != 0) return false;
  if (std::memcmp(code, kEndbr, sizeof kEndbr) == 0) code += sizeof kEndbr;
  const auto hook = reinterpret_cast<std::uintptr_t>(follow_loader);
  if (code[0] != kReturn || std::ranges::count(kStartsOfPadding, static_cast<char>(code[1])) == 0 ||
      !is_near(address_of(code), hook)) {
    return false;
  }
  const Unprotected page(address_of(code), address_of(code) + ring::kJumpSize,
                         PROT_READ | PROT_EXEC);
  if (page) write_jump(address_of(code), hook);
  return static_cast<bool>(page);
}

// Without one, rdssp does nothing.
bool has_shadow_stack() {
  std::uint64_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));
  return pointer != 0;
}

std::uint64_t size_of_vectors() {
  constexpr unsigned kLeast = 576;
  unsigned size = 0, offset = 0, features = 0, unused = 0;
  __cpuid(1, unused, unused, features, unused);
  if ((features & bit_OSXSAVE) == 0) return 0;
  unsigned end = kLeast;
  for (const int part : {2, 5, 6, 7}) {
    __cpuid_count(0xd, part, size, offset, unused, unused);
    end = std::max(end, offset + size);
  }
  return end;
}

ring::FunctionSpans* shared_in(const probe::SessionUse& session) {
  if (!session || !session->is_open()) return nullptr;
  ring::Extras* extras = ring::Extras::in(session->base, session->layout);
  return extras != nullptr && extras->functions.are_wanted != 0 ? &extras->functions : nullptr;
}

Failure start_patching() {
  if (has_shadow_stack()) return Untimed::shadow_stack;
  if (helper.is_confined.load()) return Untimed::confined;
  if (!probe::is_single_threaded()) return Untimed::had_threads;
  states = static_cast<FileState*>(probe::map_private(sizeof(FileState) * CallTables::kMostFiles));
  if (states == nullptr) return Untimed::no_room;
  call_tables = static_cast<CallTables*>(probe::map_private(sizeof(CallTables)));
  if (call_tables == nullptr) return Untimed::no_room;
  weft_vectors_size = size_of_vectors();
  start_ways_out();
  follow_loader();
  return hook_loader() ? std::nullopt : Failure(Untimed::unseen_loads);
}

}  // namespace

void note_untimed(Untimed why, const char* name) {
  const probe::SessionUse session;
  ring::FunctionSpans* shared = shared_in(session);
  if (shared == nullptr) return;
  ring::FunctionSpans::Reason& reason = shared->untimed[static_cast<int>(why)];
  if (reason.count.fetch_add(1) == 0)
    std::memcpy(reason.first, name, strnlen(name, sizeof reason.first - 1));
}

void patch_functions() {
  if (has_tried.load() || has_tried.exchange(true)) return;
  const probe::ErrnoKeeper keeper;
  probe::follow_recorders();
  if (shared_in(probe::SessionUse()) == nullptr) return;
  if (const Failure failure = start_patching()) note_untimed(*failure, name_of(""));
}

}  // namespace weft::preload

// The constructor of another library, which runs before this one's, may make a thread.
extern "C" [[gnu::visibility("default")]] void weft_before_new_thread_() {
  weft::preload::patch_functions();
}
