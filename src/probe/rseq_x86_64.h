#pragma once

#include "probe/rseq_claim.h"

namespace weft::probe {

// clang-format off
// The descriptor is cleared afterwards: left set, it would point into a plug-in that may be
// unloaded, and the kernel would kill the program. 0x53053053 is the signature that glibc registers.
// A sequence runs from label 1 to label 2, and is aborted to label 4.
#define WEFT_RSEQ_DESCRIPTOR                          \
  ".pushsection .data.rel.ro.weft_rseq, \"aw?\"\n"    \
  ".balign 32\n"                                      \
  "3: .long 0, 0\n"                                   \
  ".quad 1f, 2f - 1f, 4f\n"                           \
  ".popsection\n"

#define WEFT_RSEQ_ABORT(handler)                      \
  ".pushsection .text.unlikely.weft_rseq, \"ax?\"\n"  \
  ".byte 0x0f, 0xb9, 0x3d\n"                          \
  ".long 0x53053053\n"                                \
  "4: " handler                                       \
  ".popsection\n"

#define WEFT_RSEQ(stores)                             \
  WEFT_RSEQ_DESCRIPTOR                                \
  "lea 3b(%%rip), %%rax\n"                            \
  "mov %%rax, %%fs:8(%[rseq])\n"                      \
  "1: mov %[guard_value], %%eax\n"                    \
  "cmp %%eax, (%[guard])\n"                           \
  "jne 4f\n"                                          \
  "mov %[epoch], %%rax\n"                             \
  "cmp %[epoch_value], (%%rax)\n"                     \
  "jne 4f\n"                                          \
  "cmp %[seen], (%[commit])\n"                        \
  "jne 4f\n"                                          \
  "cmp %[time], %c[floor](%[commit])\n"               \
  "ja 4f\n"                                           \
  stores                                              \
  "mov %[next], %%rax\n"                              \
  "mov %%rax, (%[commit])\n"                          \
  "2: movq $0, %%fs:8(%[rseq])\n"                     \
  WEFT_RSEQ_ABORT("movq $0, %%fs:8(%[rseq])\n" "jmp %l[aborted]\n")

#define WEFT_RSEQ_INPUTS                                                                    \
  [rseq] "r"(rseq_offset), [guard] "r"(claim.guard), [guard_value] "rm"(claim.guard_value), \
  [epoch] "m"(current_epoch), [epoch_value] "r"(claim.epoch), [commit] "r"(&ring.commit),   \
  [seen] "r"(seen.word), [next] "rm"(next.word), [time] "r"(claim.time),                    \
  [floor] "i"(offsetof(ring::Ring, floor) - offsetof(ring::Ring, commit))

#define WEFT_STORE_HEADER(to)                         \
  "mov %[first], %%rax\n"                             \
  "mov %%rax, (" to ")\n"                             \
  "mov %[thread], %%eax\n"                            \
  "mov %%eax, %c[size]-4(" to ")\n"

// Copies %rcx bytes, one or more, from %rdx to the register `to`, and moves that past them. It cannot
// call memcpy, which lies outside the sequence, and it never reads past the bytes. It changes %rax
// and %xmm0.
#define WEFT_COPY_BYTES(to)                                   \
  "cmp $16, %%ecx\n"                                          \
  "jae 15f\n"                                                 \
  "cmp $4, %%ecx\n"                                           \
  "jb 12f\n"                                                  \
  "cmp $8, %%ecx\n"                                           \
  "jb 11f\n"                                                  \
  "mov (%%rdx), %%rax\n"                /* 8 to 15 bytes */   \
  "mov %%rax, (" to ")\n"                                     \
  "mov -8(%%rdx,%%rcx), %%rax\n"                              \
  "mov %%rax, -8(" to ",%%rcx)\n"                             \
  "jmp 18f\n"                                                 \
  "11: mov (%%rdx), %%eax\n"            /* 4 to 7 */          \
  "mov %%eax, (" to ")\n"                                     \
  "mov -4(%%rdx,%%rcx), %%eax\n"                              \
  "mov %%eax, -4(" to ",%%rcx)\n"                             \
  "jmp 18f\n"                                                 \
  "12: movzbl (%%rdx), %%eax\n"         /* 1 to 3 */          \
  "mov %%al, (" to ")\n"                                      \
  "cmp $1, %%ecx\n"                                           \
  "je 18f\n"                                                  \
  "movzwl -2(%%rdx,%%rcx), %%eax\n"                           \
  "mov %%ax, -2(" to ",%%rcx)\n"                              \
  "jmp 18f\n"                                                 \
  "13: mov $32, %%eax\n"                /* the middle */      \
  "14: movups -16(%%rdx,%%rax), %%xmm0\n"                     \
  "movups %%xmm0, -16(" to ",%%rax)\n"                        \
  "add $16, %%eax\n"                                          \
  "cmp %%ecx, %%eax\n"                                        \
  "jb 14b\n"                                                  \
  "jmp 16f\n"                                                 \
  "15: cmp $32, %%ecx\n"                /* 16 or more */      \
  "ja 13b\n"                                                  \
  "16: movups (%%rdx), %%xmm0\n"                              \
  "movups %%xmm0, (" to ")\n"                                 \
  "movups -16(%%rdx,%%rcx), %%xmm0\n"                         \
  "movups %%xmm0, -16(" to ",%%rcx)\n"                        \
  "18: add %%rcx, " to "\n"

// Stores the pieces from the register `piece` to %[end], one or more, at the register `to`. It changes
// both registers, and %rax, %rcx, %rdx and %xmm0.
#define WEFT_STORE_PIECES(to, piece)                          \
  "10: mov (" piece "), %%rax\n"                              \
  "mov %%rax, (" to ")\n"                                     \
  "movzwl 20(" piece "), %%eax\n"                             \
  "add %%rax, " to "\n"                                       \
  "mov 16(" piece "), %%ecx\n"                                \
  "test %%ecx, %%ecx\n"                                       \
  "jz 19f\n"                                                  \
  "mov 8(" piece "), %%rdx\n"                                 \
  WEFT_COPY_BYTES(to)                                         \
  "19: add $24, " piece "\n"                                  \
  "cmp %[end], " piece "\n"                                   \
  "jb 10b\n"

template <std::size_t kHeaderSize>
[[gnu::always_inline]] inline bool commit_event(const Claim& claim, ring::Ring& ring,
                                                ring::Cursor seen, ring::Cursor next,
                                                std::uint8_t* to, ShortHeader header,
                                                SmallFields fields) {
  asm volatile goto(WEFT_RSEQ(WEFT_STORE_HEADER("%[to]")
                              "movups %[fields], %c[size](%[to])\n")
      :
      : WEFT_RSEQ_INPUTS, [to] "r"(to), [size] "i"(kHeaderSize), [first] "rm"(header.first),
        [thread] "rm"(header.thread), [fields] "x"(fields)
      : "rax", "cc", "memory"
      : aborted);
  return true;
aborted:
  return false;
}

template <std::size_t kHeaderSize>
[[gnu::always_inline]] inline bool commit_event(const Claim& claim, ring::Ring& ring,
                                                ring::Cursor seen, ring::Cursor next,
                                                std::uint8_t* to, ShortHeader header,
                                                Pieces fields) {
  asm volatile goto(WEFT_RSEQ("mov %[to], %%rdi\n" WEFT_STORE_HEADER("%%rdi")
                              "add %[size], %%rdi\n" "mov %[begin], %%rsi\n"
                              WEFT_STORE_PIECES("%%rdi", "%%rsi"))
      :
      : WEFT_RSEQ_INPUTS, [to] "rm"(to), [size] "i"(kHeaderSize), [first] "rm"(header.first),
        [thread] "rm"(header.thread), [begin] "rm"(fields.begin), [end] "rm"(fields.end)
      : "rax", "rcx", "rdx", "rsi", "rdi", "xmm0", "cc", "memory"
      : aborted);
  return true;
aborted:
  return false;
}

inline bool commit_pieces(const Claim& claim, ring::Ring& ring, ring::Cursor seen,
                          ring::Cursor next, void* to, Pieces pieces) {
  asm volatile goto(WEFT_RSEQ("mov %[to], %%rdi\n" "mov %[begin], %%rsi\n"
                              WEFT_STORE_PIECES("%%rdi", "%%rsi"))
      :
      : WEFT_RSEQ_INPUTS, [to] "rm"(to), [begin] "rm"(pieces.begin), [end] "rm"(pieces.end)
      : "rax", "rcx", "rdx", "rsi", "rdi", "xmm0", "cc", "memory"
      : aborted);
  return true;
aborted:
  return false;
}
// clang-format on

}  // namespace weft::probe
