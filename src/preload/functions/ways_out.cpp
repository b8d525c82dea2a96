// The ways to leave a call without returning: exceptions, longjmp, fork, and the end of a thread.
// Only spans depend on what happens here. A call that is left unseen has a span with no end.

#include <alloca.h>
#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <utility>

#include "preload/functions/calls.h"
#include "preload/functions/functions.h"
#include "preload/helper.h"
#include "preload/stand_in.h"
#include "preload/turns.h"
#include "probe/innermost_span.h"
#include "probe/path.h"
#include "probe/process.h"
#include "probe/stack_bounds.h"

#pragma weak _Unwind_GetCFA

namespace weft::preload {
namespace {

constinit pthread_key_t end_of_thread{};
constinit bool has_end_of_thread = false;

bool is_on_own_stack(std::uintptr_t address) {
  static constinit thread_local probe::StackBounds bounds{};
  if (bounds.high == 0 && !helper.is_confined.load()) bounds = probe::own_stack_bounds();
  return address >= bounds.low && address < bounds.high;
}

bool is_in_running_handler(std::uintptr_t address) {
  stack_t stack{};
  return !helper.is_confined.load() && syscall(SYS_sigaltstack, nullptr, &stack) == 0 &&
         (stack.ss_flags & SS_ONSTACK) != 0 &&
         address - reinterpret_cast<std::uintptr_t>(stack.ss_sp) < stack.ss_size;
}

// Closes the thread's calls below `limit` on its own stack. A fiber's may yet go on.
void close_calls_below(std::uintptr_t limit, void (*close)(std::uintptr_t)) {
  constexpr int kMostOfFibers = 64;  // their links may form a circle
  std::uintptr_t slot = calling_thread.innermost_slot;
  for (int skipped = 0; slot != 0 && skipped != kMostOfFibers;) {
    const OpenCall* call = find_call(slot);
    if (call == nullptr || (slot >= limit && is_on_own_stack(slot))) break;
    const std::uintptr_t inner = std::exchange(slot, call->outer_slot);
    if (is_on_own_stack(inner) || is_in_running_handler(inner)) {
      close(inner);
    } else {
      ++skipped;
    }
  }
}

void before_longjmp(long buffer) {
  note_longjmp();
  if (call_tables == nullptr) return;
  calling_thread.slow_depth = 0;
  if (calling_thread.innermost_slot == 0) return;
  const probe::ErrnoKeeper keeper;
  // glibc keeps the stack pointer scrambled with a secret of the thread's.
  constexpr int kStackPointerAt = 6;
  std::uintptr_t secret = 0;
  asm("mov %%fs:0x30, %0" : "=r"(secret));
  const std::uintptr_t target =
      std::rotr(as<const std::uintptr_t*>(buffer)[kStackPointerAt], 17) ^ secret;
  if (is_on_own_stack(target)) close_calls_below(target, end_call);
}

// Only the unwinder that is at work, which `caller` is in, can read its context. If that is not
// the one that this library can call, the slot is that of the first call above this frame.
std::uintptr_t slot_being_unwound(_Unwind_Context* context, std::uintptr_t caller) {
  constexpr std::uintptr_t kFarthest = 256 << 10;
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (const LoadedFile* unwinder = file_at(reinterpret_cast<std::uintptr_t>(&_Unwind_GetCFA));
      unwinder != nullptr && unwinder == file_at(caller)) {
    return _Unwind_GetCFA(context) / sizeof frame * sizeof frame - sizeof frame;
  }
  const std::uintptr_t innermost = calling_thread.innermost_slot;
  if (innermost > frame && is_on_own_stack(frame) && is_on_own_stack(innermost)) return innermost;
  for (std::uintptr_t slot = frame; slot != frame + kFarthest; slot += sizeof slot) {
    if (find_call(slot) != nullptr) return slot;
  }
  return 0;
}

// Without the two frames of each stub, and this function's own.
[[gnu::always_inline]] inline long plain_backtrace(const Call& call) {
  constexpr int kMostOnStack = 1024;
  const int wanted = as<int>(call.b);
  if (wanted <= 0) return 0;
  const int room = wanted <= kMostOnStack ? std::min(3 * wanted + 1, wanted + 257) : wanted;
  auto* result = as<std::uintptr_t*>(call.a);
  auto* all = room != wanted ? static_cast<std::uintptr_t*>(alloca(room * sizeof *result)) : result;
  const int count = as<int>(Call{call.next, reinterpret_cast<long>(all), room}());
  int kept = 0;
  for (int i = 1; i < count && kept < wanted; ++i) {
    if (is_return_stub(all[i])) {
      ++i;
    } else {
      result[kept++] = all[i];
    }
  }
  return kept;
}

[[gnu::noinline]] long backtrace_for(Next& next, long buffer, long size) {
  return plain_backtrace({next, buffer, size});
}

}  // namespace

void start_ways_out() {
  has_end_of_thread = pthread_key_create(&end_of_thread, [](void*) { end_open_calls(); }) == 0;
  // The parent's spans are not the child's to end.
  pthread_atfork(nullptr, nullptr, [] { close_calls_below(UINTPTR_MAX, drop_call); });
}

// glibc may cut the unwinding short at a stub, before the stub's routine has run.
void watch_for_end_of_thread() {
  // The value of a later key needs memory.
  constexpr pthread_key_t kKeysInThread = 32;
  if (has_end_of_thread && end_of_thread < kKeysInThread)
    pthread_setspecific(end_of_thread, &end_of_thread);
}

void end_open_calls() {
  close_calls_below(UINTPTR_MAX, end_call);
}

void forget_left_calls(const void* frame) {
  constexpr int kDeepest = 1024;
  if (calling_thread.innermost_slot == 0) return;
  const OpenCall* call = find_call(calling_thread.innermost_slot);
  if (call == nullptr || (call->tails == 0 && call->began != probe::innermost_began)) return;
  std::uintptr_t slot = calling_thread.innermost_slot;
  for (int depth = 0; call != nullptr && call->outer_slot != 0 && depth != kDeepest; ++depth) {
    slot = call->outer_slot;
    call = find_call(slot);
  }
  const probe::ErrnoKeeper keeper;
  if (call != nullptr && slot > reinterpret_cast<std::uintptr_t>(frame) &&
      (!is_on_own_stack(slot) || is_return_stub(*reinterpret_cast<std::uintptr_t*>(slot)))) {
    return;
  }
  calling_thread.innermost_slot = 0;
  probe::innermost_began = 0;
}

// The personality routine of the stubs.
extern "C" [[gnu::used]] _Unwind_Reason_Code weft_unwind_call(int, _Unwind_Action actions,
                                                              _Unwind_Exception_Class,
                                                              _Unwind_Exception*,
                                                              _Unwind_Context* context) {
  if ((actions & _UA_CLEANUP_PHASE) == 0) return _URC_CONTINUE_UNWIND;
  const probe::ErrnoKeeper keeper;
  const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  if (const std::uintptr_t slot = slot_being_unwound(context, caller)) {
    end_call(slot);
    std::uintptr_t& address = *reinterpret_cast<std::uintptr_t*>(slot);
    if (is_return_stub(address)) address = real_address_of(address);
  }
  return _URC_CONTINUE_UNWIND;
}

bool is_stub(const void* address) {
  return is_return_stub(reinterpret_cast<std::uintptr_t>(address));
}

WEFT_STAND_IN(longjmp, (before_longjmp(a), call()))
WEFT_STAND_IN(_longjmp, (before_longjmp(a), call()))
WEFT_STAND_IN(siglongjmp, (before_longjmp(a), call()))
WEFT_STAND_IN(__longjmp_chk, (before_longjmp(a), call()))

WEFT_NEXT(vfork, nullptr);

extern "C" [[gnu::used]] void* weft_before_vfork() {
  calling_thread.has_vforked = true;
  return reinterpret_cast<void*>(next_vfork.as<void()>());
}

// The child would return through any frame that this left.
asm(R"(
  .pushsection .text
  .globl vfork
  .type vfork, @function
vfork:
  .cfi_startproc
  endbr64
  push %rax
  .cfi_adjust_cfa_offset 8
  call weft_before_vfork
  pop %rcx
  .cfi_adjust_cfa_offset -8
  jmp *%rax
  .cfi_endproc
  .size vfork, . - vfork
  .popsection
)");

// Both ways end in a jump, so this is on no stack.
WEFT_STAND_IN(backtrace, call_tables == nullptr ? call() : backtrace_for(call.next, a, b))

}  // namespace weft::preload
