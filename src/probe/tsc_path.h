#pragma once

#include "probe/rseq_x86_64.h"
#include "probe/thread.h"
#include "ring/event_header.h"

// The fast path for the TSC, as one restartable sequence. With the clock read inside it, neither
// the cursor nor the floor needs a second look, and an event takes fewer instructions: that is
// what counts when the core's other hyperthread is busy.
namespace weft::probe {

static_assert(offsetof(ring::Ring, commit) == 0 && ring::kCompactHeaderSize == 8);

// clang-format off
// Leaves the event's time in %rdx, or 0 with nothing changed. The fields go to 8(%[to]).
#define WEFT_CYCLES_SEQUENCE(store_fields)                                    \
  WEFT_RSEQ_DESCRIPTOR                                                        \
  "mov %[rseq], %[ring]\n"                                                    \
  "lea 3b(%%rip), %%rax\n"                                                    \
  "mov %%rax, %%fs:8(%[ring])\n"                                              \
  "jmp 5f\n"                                                                  \
  "1:\n"                                /* a pool ring, if we own it */       \
  "mov %c[owner](%[ring]), %%eax\n"                                           \
  "cmp %[thread], %%eax\n"                                                    \
  "je 6f\n"                                                                   \
  "jmp 4f\n"                                                                  \
  "7: cmp %[most_ids], %%rax\n"         /* the header with a 16-bit id */     \
  "jae 4f\n"                                                                  \
  "mov %%ax, 4(%[to])\n"                                                      \
  "or %[wide_form], %k[lane]\n"                                               \
  "mov %k[lane], (%[to])\n"                                                   \
  "add $2, %[to]\n"                                                           \
  "add $2 << 16, %[cursor]\n"                                                 \
  "jmp 8f\n"                                                                  \
  "5: mov %[epoch], %%rax\n"            /* the sequence is entered here */    \
  "mov (%%rax), %%rax\n"                                                      \
  "cmp %[thread_epoch], %%rax\n"                                              \
  "jne 4f\n"                                                                  \
  "mov %%fs:4(%[ring]), %%eax\n"                                              \
  "mov %c[lane_ring](%[lane]), %[ring]\n"                                     \
  "cmp %c[lane_cpu](%[lane]), %%eax\n"                                        \
  "jne 1b\n"                                                                  \
  "6: mov (%[ring]), %[cursor]\n"       /* is there room? */                  \
  "mov %[cursor], %%rax\n"                                                    \
  "shr $16, %%rax\n"                                                          \
  "cmp %c[lane_size](%[lane]), %%eax\n"                                       \
  "jae 4f\n"                                                                  \
  "mov %%eax, %k[to]\n"                                                       \
  "add %c[lane_data](%[lane]), %[to]\n"                                       \
  "and %c[lane_mask](%[lane]), %%eax\n"                                       \
  "lea %c[room](%%rax,%[size]), %%eax\n"                                      \
  "cmp %c[lane_mask](%[lane]), %%eax\n"                                       \
  "ja 4f\n"                                                                   \
  "rdtsc\n"                             /* is the last event near? */         \
  "shl $32, %%rdx\n"                                                          \
  "or %%rax, %%rdx\n"                                                         \
  "mov %%rdx, %%rax\n"                                                        \
  "sub %c[last_time](%[ring]), %%rax\n"                                       \
  "shr %[time_bits], %%rax\n"                                                 \
  "jnz 4f\n"                                                                  \
  "mov %[site_id], %%rax\n"             /* the header */                      \
  "sub %c[lane_first_id](%[lane]), %%rax\n"                                   \
  "mov %%edx, %k[lane]\n"                                                     \
  "shl $5, %k[lane]\n"                                                        \
  "cmp %[compact_ids], %%rax\n"                                               \
  "jae 7b\n"                                                                  \
  "or %k[lane], %%eax\n"                                                      \
  "mov %%eax, (%[to])\n"                                                      \
  "8: mov %[thread], %%eax\n"                                                 \
  "mov %%eax, 4(%[to])\n"                                                     \
  store_fields                                                                \
  "mov %[size], %%rax\n"                /* the commit */                      \
  "shl $16, %%rax\n"                                                          \
  "lea (8 << 16) + 1(%[cursor],%%rax), %%rax\n"                               \
  "mov %%rax, (%[ring])\n"                                                    \
  "2: mov %%rdx, %c[last_time](%[ring])\n"                                    \
  "9: mov %[rseq], %%rax\n"                                                   \
  "movq $0, %%fs:8(%%rax)\n"                                                  \
  WEFT_RSEQ_ABORT("xor %%edx, %%edx\n" "jmp 9b\n")

#define WEFT_CYCLES_INPUTS                                                    \
  [rseq] "m"(rseq_offset), [epoch] "m"(current_epoch), [size] "r"(size),      \
  [thread] "m"(this_thread.word), [thread_epoch] "m"(this_thread.epoch),      \
  [site_id] "m"(site_id),  [most_ids] "i"(ring::Descriptions::kIdLimit),      \
  [compact_ids] "i"(ring::kCompactIds), [wide_form] "i"(ring::kWideIdForm),   \
  [time_bits] "i"(ring::kTimeBits),                                           \
  [room] "i"(ring::kWideHeaderSize + ring::kSlack),                           \
  [owner] "i"(offsetof(ring::Ring, owner)),                                   \
  [last_time] "i"(offsetof(ring::Ring, last_time)),                           \
  [lane_ring] "i"(offsetof(Lane, view.ring)),                                 \
  [lane_data] "i"(offsetof(Lane, view.data)),                                 \
  [lane_size] "i"(offsetof(Lane, view.size)),                                 \
  [lane_mask] "i"(offsetof(Lane, view.mask)),                                 \
  [lane_cpu] "i"(offsetof(Lane, cpu)),                                        \
  [lane_first_id] "i"(offsetof(Lane, first_id))

[[gnu::always_inline]] inline std::uint64_t write_by_cycles(const Lane* lane,
                                                            const std::uint64_t& site_id,
                                                            SmallFields fields, std::size_t size) {
  std::uint64_t time, control, cursor, to;
  asm volatile(WEFT_CYCLES_SEQUENCE("movups %[fields], 8(%[to])\n")
      : "=&d"(time), [lane] "+&r"(lane), [ring] "=&r"(control), [cursor] "=&r"(cursor),
        [to] "=&r"(to)
      : WEFT_CYCLES_INPUTS, [fields] "x"(fields)
      : "rax", "cc", "memory");
  return time;
}

[[gnu::always_inline]] inline std::uint64_t write_by_cycles(const Lane* lane,
                                                            const std::uint64_t& site_id,
                                                            Pieces fields, std::size_t size) {
  std::uint64_t time, control, cursor, to;
  asm volatile(WEFT_CYCLES_SEQUENCE("add $8, %%rdi\n"
                                    "mov %%rdx, %[lane]\n"
                                    WEFT_STORE_PIECES
                                    "mov %[lane], %%rdx\n")
      : "=&d"(time), [lane] "+&r"(lane), [ring] "=&r"(control), [cursor] "=&r"(cursor),
        [to] "=&D"(to)
      : WEFT_CYCLES_INPUTS, [begin] "rm"(fields.begin), [end] "rm"(fields.end)
      : "rax", "rcx", "rsi", "xmm0", "cc", "memory");
  return time;
}
// clang-format on

}  // namespace weft::probe
