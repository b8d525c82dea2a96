// The machine code between a trampoline and calls.cpp, and the return stubs.
//
// A stub *calls* the function, so the processor predicts both returns. Values that must outlast the
// restoring of the registers lie in the red zone, which a signal leaves alone.
//
// To an unwinder a stub is two frames. Its own has the stack pointer of the real caller, which
// LLVM's unwinder would take for the frame that catches if it had a personality routine. So it
// hands the place of the real address in %r11 to a second frame, which has the routine. libgcc
// tells frames apart by their CFA, so both get one that no real frame has, and rules for %rsp put
// that right. libunwind 1.6 ignores such rules. With S for the real caller's stack pointer:
//
//                     the stub's CFA   the second's %rsp   its CFA   the caller's %rsp
//   by the rules          S + 2              S + 6          S + 4            S
//   without them          S + 2              S + 2            S              S

#include "preload/functions/calls.h"

namespace weft::preload {

static_assert(kStubBits == 15 && ring::ReturnStub::kSize == 16 && ring::ReturnStub::kJumpAt == 10 &&
              ring::ReturnStub::kDistanceAt == 6 && ring::ReturnStub::kFrameSize == 2);

extern "C" {
constinit std::atomic<std::uintptr_t> weft_return_addresses[1 << kStubBits] = {};
constinit std::uint64_t weft_vectors_size = 0;
}

asm(R"(
  .pushsection .text.weft_stubs, "ax", @progbits

  .macro weft_function name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
  .cfi_startproc
  .endm

  .macro weft_end name
  .cfi_endproc
  .size \name, . - \name
  .endm

  .macro weft_save_registers cfa
  push %rbp
  .cfi_def_cfa_offset \cfa
  .cfi_offset %rbp, -\cfa
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  push %rax; push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11
  sub $8, %rsp
  and $-16, %rsp
  .endm

  .macro weft_restore_registers cfa
  mov -8(%rbp), %rax; mov -16(%rbp), %rcx; mov -24(%rbp), %rdx
  mov -32(%rbp), %rsi; mov -40(%rbp), %rdi; mov -48(%rbp), %r8
  mov -56(%rbp), %r9; mov -64(%rbp), %r10; mov -72(%rbp), %r11
  leave
  .cfi_def_cfa %rsp, \cfa - 8
  .cfi_restore %rbp
  .endm

  # The bytes of DWARF expressions that give the address of the stub that pc is in, plus the
  # distance that is stored at an offset in it.
  .macro weft_stub_plus_distance offset
  .cfi_escape 0x80, 0, 0x09, 0xf0, 0x1a, 0x12, 0x23, \offset, 0x94, 4, 0x22
  .endm

  .balign 16
  weft_function weft_return_stubs
  # CFA = %rsp + 2 + (pc % 16 >= 10) * 8
  .cfi_escape 0x0f, 11, 0x77, 2, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22
  # %rsp = CFA + 4
  .cfi_escape 0x16, 7, 2, 0x23, 4
  # %r11 = the address of the word that the stub pushes
  .cfi_escape 0x16, 11, 13
  weft_stub_plus_distance 6
  .cfi_escape 0x23, 10
  # pc = one less than where the stub jumps
  .cfi_escape 0x16, 16, 13
  weft_stub_plus_distance 11
  .cfi_escape 0x23, 14
  .set weft_stub_number, 0
  .rept 1 << 15
  call *-16(%rsp)
  push weft_return_addresses + 8 * weft_stub_number(%rip)
  .byte 0xe9
  .long .Lweft_call_exit - . - 4
  int3
  .set weft_stub_number, weft_stub_number + 1
  .endr
  weft_end weft_return_stubs

  .skip 14, 0xcc
  weft_function weft_unwound_call
  .cfi_personality 0x1b, weft_unwind_call
  # CFA = %rsp - 2
  .cfi_escape 0x0f, 2, 0x77, 0x7e
  # pc lies in the slot, (%rsp & -8) - 8, if the routine has put it back there, and else at %r11.
  # libunwind writes the address of a handler to that place.
  .cfi_escape 0x10, 16, 19, 0x77, 0x78, 0x09, 0xf8, 0x1a, 0x12, 0x06, 0x7b, 0, 0x06, 0x29
  .cfi_escape 0x16, 0x7b, 0, 0x1c, 0x1e, 0x7b, 0, 0x22
  # %rsp -= 6
  .cfi_escape 0x16, 7, 2, 0x77, 0x7a
  nop
  nop
  weft_end weft_unwound_call

.Lweft_call_exit:
  weft_function weft_call_exit
  weft_save_registers 16
  lea 8(%rbp), %rdi
  call weft_leave_call
  weft_restore_registers 16
  ret
  weft_end weft_call_exit

  .balign 16
  weft_function weft_call_entry
  .cfi_def_cfa_offset 16
  weft_save_registers 24
  lea 16(%rbp), %rdi
  call weft_enter_call
  mov %rax, -80(%rbp)
  test %rax, %rax
  weft_restore_registers 24
  jz 1f
  .cfi_remember_state
  lea 16(%rsp), %rsp
  .cfi_def_cfa_offset 0
  jmp *-104(%rsp)
  .cfi_restore_state
1:
  lea 8(%rsp), %rsp
  .cfi_def_cfa_offset 8
  jmp *-8(%rsp)
  weft_end weft_call_entry

  # The mask has SSE, AVX and AVX-512. Nothing that the library calls uses the x87.
  weft_function weft_with_vectors_saved
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdi, %r11
  mov %rsi, %rdi
  mov weft_vectors_size(%rip), %rax
  test %rax, %rax
  jz 2f
  sub %rax, %rsp
  and $-64, %rsp
  xor %edx, %edx
  .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
  mov %rdx, \offset(%rsp)
  .endr
  mov $0xe6, %eax
  xsave (%rsp)
  call *%r11
  xor %edx, %edx
  mov $0xe6, %eax
  xrstor (%rsp)
  jmp 3f
2:
  sub $512, %rsp
  and $-16, %rsp
  fxsave (%rsp)
  call *%r11
  fxrstor (%rsp)
3:
  leave
  .cfi_def_cfa %rsp, 8
  ret
  weft_end weft_with_vectors_saved

  .popsection
)");

}  // namespace weft::preload
