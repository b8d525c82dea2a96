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

// Stores one piece or more at %rdi. It cannot call memcpy, which lies outside the sequence, and it never
// reads past a piece's data.
#define WEFT_STORE_PIECES                             \
  "mov %[begin], %%rsi\n"                             \
  "10: mov (%%rsi), %%rax\n"                          \
  "mov %%rax, (%%rdi)\n"                              \
  "movzwl 20(%%rsi), %%eax\n"                         \
  "add %%rax, %%rdi\n"                                \
  "mov 16(%%rsi), %%ecx\n"                            \
  "test %%ecx, %%ecx\n"                               \
  "jz 19f\n"                                          \
  "mov 8(%%rsi), %%rdx\n"                             \
  "cmp $16, %%ecx\n"                                  \
  "jae 14f\n"                                         \
  "cmp $4, %%ecx\n"                                   \
  "jb 12f\n"                                          \
  "mov %%ecx, %%eax\n"      /* 4 to 15 bytes */       \
  "11: movd -4(%%rdx,%%rax), %%xmm0\n"                \
  "movd %%xmm0, -4(%%rdi,%%rax)\n"                    \
  "sub $4, %%eax\n"                                   \
  "cmp $4, %%eax\n"                                   \
  "ja 11b\n"                                          \
  "mov (%%rdx), %%eax\n"                              \
  "mov %%eax, (%%rdi)\n"                              \
  "jmp 18f\n"                                         \
  "12: movzbl (%%rdx), %%eax\n" /* 1 to 3 bytes */    \
  "mov %%al, (%%rdi)\n"                               \
  "cmp $1, %%ecx\n"                                   \
  "je 18f\n"                                          \
  "movzwl -2(%%rdx,%%rcx), %%eax\n"                   \
  "mov %%ax, -2(%%rdi,%%rcx)\n"                       \
  "jmp 18f\n"                                         \
  "14: mov $16, %%eax\n"    /* 16 bytes or more */    \
  "15: movups -16(%%rdx,%%rax), %%xmm0\n"             \
  "movups %%xmm0, -16(%%rdi,%%rax)\n"                 \
  "add $16, %%eax\n"                                  \
  "cmp %%ecx, %%eax\n"                                \
  "jb 15b\n"                                          \
  "movups -16(%%rdx,%%rcx), %%xmm0\n"                 \
  "movups %%xmm0, -16(%%rdi,%%rcx)\n"                 \
  "18: add %%rcx, %%rdi\n"                            \
  "19: add $24, %%rsi\n"                              \
  "cmp %[end], %%rsi\n"                               \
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
                              "add %[size], %%rdi\n" WEFT_STORE_PIECES)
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
  asm volatile goto(WEFT_RSEQ("mov %[to], %%rdi\n" WEFT_STORE_PIECES)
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
