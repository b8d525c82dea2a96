#pragma once

#include "probe/rseq_claim.h"

namespace weft::probe {

// clang-format off
// A sequence runs from label 1 to label 2, and is aborted to label 4, which follows the signature
// that glibc registers. The descriptor is cleared afterwards, as it may lie in a plug-in. The commit
// is a release, since other CPUs may otherwise see it before the event.
#define WEFT_RSEQ(stores)                             \
  ".pushsection .data.rel.ro.weft_rseq, \"aw?\"\n"    \
  ".balign 32\n"                                      \
  "3: .long 0, 0\n"                                   \
  ".quad 1f, 2f - 1f, 4f\n"                           \
  ".popsection\n"                                     \
  "adrp x9, 3b\n"                                     \
  "add x9, x9, :lo12:3b\n"                            \
  "str x9, [%[area], 8]\n"                            \
  "1: ldr w9, [%[guard]]\n"                           \
  "cmp w9, %w[guard_value]\n"                         \
  "ldr x9, [%[epoch]]\n"                              \
  "ccmp x9, %[epoch_value], 0, eq\n"                  \
  "ldr x9, [%[commit]]\n"                             \
  "ccmp x9, %[seen], 0, eq\n"                         \
  "ldr x9, [%[commit], %[floor]]\n"                   \
  "ccmp x9, %[time], 2, eq\n" /* if any differed, as if the floor were higher */ \
  "b.hi 4f\n"                                         \
  stores                                              \
  "stlr %[next], [%[commit]]\n"                       \
  "2: str xzr, [%[area], 8]\n"                        \
  "b 5f\n"                                            \
  ".inst 0xd428bc00\n"                                \
  "4: str xzr, [%[area], 8]\n"                        \
  "b %l[aborted]\n"                                   \
  "5:\n"

#define WEFT_RSEQ_INPUTS                                                                     \
  [area] "r"(rseq_area()), [guard] "r"(claim.guard), [guard_value] "r"(claim.guard_value),   \
  [epoch] "r"(current_epoch), [epoch_value] "r"(claim.epoch), [commit] "r"(&ring.commit),    \
  [seen] "r"(seen.word), [next] "r"(next.word), [time] "r"(claim.time), [to] "r"(to),        \
  [floor] "i"(offsetof(ring::Ring, floor) - offsetof(ring::Ring, commit))

#define WEFT_HEADER_INPUTS \
  [size] "i"(kHeaderSize), [first] "r"(header.first), [thread] "r"(header.thread)

#define WEFT_STORE_HEADER                             \
  "str %[first], [%[to]]\n"                           \
  "stur %w[thread], [%[to], %[size] - 4]\n"

// Stores one piece or more at x10. It cannot call memcpy, which lies outside the sequence, and it
// never reads past a piece's data.
#define WEFT_STORE_PIECES                             \
  "mov x11, %[begin]\n"                               \
  "10: ldp x9, x12, [x11]\n"                          \
  "str x9, [x10]\n"                                   \
  "ldrh w9, [x11, 20]\n"                              \
  "add x10, x10, x9\n"                                \
  "ldr w13, [x11, 16]\n"                              \
  "b 12f\n"                                           \
  "11: ldp x9, x14, [x12], 16\n"                      \
  "stp x9, x14, [x10], 16\n"                          \
  "12: subs w13, w13, 16\n"                           \
  "b.hs 11b\n"                                        \
  "tbz w13, 3, 13f\n"       /* the low bits are still the rest's size */ \
  "ldr x9, [x12], 8\n"                                \
  "str x9, [x10], 8\n"                                \
  "13: tbz w13, 2, 14f\n"                             \
  "ldr w9, [x12], 4\n"                                \
  "str w9, [x10], 4\n"                                \
  "14: tbz w13, 1, 15f\n"                             \
  "ldrh w9, [x12], 2\n"                               \
  "strh w9, [x10], 2\n"                               \
  "15: tbz w13, 0, 16f\n"                             \
  "ldrb w9, [x12]\n"                                  \
  "strb w9, [x10], 1\n"                               \
  "16: add x11, x11, 24\n"                            \
  "cmp x11, %[end]\n"                                 \
  "b.lo 10b\n"

#define WEFT_PIECES_CLOBBER "x9", "x10", "x11", "x12", "x13", "x14", "cc", "memory"

template <std::size_t kHeaderSize>
[[gnu::always_inline]] inline bool commit_event(const Claim& claim, ring::Ring& ring,
                                                ring::Cursor seen, ring::Cursor next,
                                                std::uint8_t* to, ShortHeader header,
                                                SmallFields fields) {
  asm volatile goto(WEFT_RSEQ(WEFT_STORE_HEADER "stur %q[fields], [%[to], %[size]]\n")
      :
      : WEFT_RSEQ_INPUTS, WEFT_HEADER_INPUTS, [fields] "w"(fields)
      : "x9", "cc", "memory"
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
  asm volatile goto(WEFT_RSEQ(WEFT_STORE_HEADER "add x10, %[to], %[size]\n" WEFT_STORE_PIECES)
      :
      : WEFT_RSEQ_INPUTS, WEFT_HEADER_INPUTS, [begin] "r"(fields.begin), [end] "r"(fields.end)
      : WEFT_PIECES_CLOBBER
      : aborted);
  return true;
aborted:
  return false;
}

inline bool commit_pieces(const Claim& claim, ring::Ring& ring, ring::Cursor seen,
                          ring::Cursor next, void* to, Pieces pieces) {
  asm volatile goto(WEFT_RSEQ("mov x10, %[to]\n" WEFT_STORE_PIECES)
      :
      : WEFT_RSEQ_INPUTS, [begin] "r"(pieces.begin), [end] "r"(pieces.end)
      : WEFT_PIECES_CLOBBER
      : aborted);
  return true;
aborted:
  return false;
}
// clang-format on

}  // namespace weft::probe
