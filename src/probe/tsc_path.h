#pragma once

#include <type_traits>

#include "probe/rseq_x86_64.h"
#include "probe/thread.h"
#include "ring/event_header.h"

// The fast path for the TSC, as one restartable sequence. With the clock read inside it, neither
// the cursor nor the floor needs a second look, and an event takes fewer instructions: that is
// what counts when the core's other hyperthread is busy. bench/write.py counts them.
namespace weft::probe {

static_assert(offsetof(ring::Ring, commit) == 0 && ring::Cursor{0x10000}.position() == 1);

// Fields with one string or array.
struct AroundSequence {
  SmallFields head;
  std::size_t head_size;
  const void* data;
  std::size_t data_size;
  SmallFields tail;  // its first word
};

// clang-format off
// Leaves the event's time in %rax, or sets the zero flag with nothing changed. %[to] is the Lane at
// first, and then the event's place. `store_fields` must keep %rax.
#define WEFT_CYCLES_SEQUENCE(store_fields)                                    \
  WEFT_RSEQ_DESCRIPTOR                                                        \
  "mov %[rseq], %%rdx\n"                                                      \
  "lea 3b(%%rip), %%rax\n"                                                    \
  "mov %%rax, %%fs:8(%%rdx)\n"                                                \
  "1: mov %[epoch], %%rax\n"                                                  \
  "mov (%%rax), %%rax\n"                                                      \
  "cmp %[thread_epoch], %%rax\n"                                              \
  "jne 4f\n"                                                                  \
  "mov %c[lane_ring](%[to]), %[ring]\n"                                       \
  "mov %%fs:4(%%rdx), %%eax\n"          /* is it this CPU's ring? */          \
  "cmp %c[lane_cpu](%[to]), %%eax\n"                                          \
  "je 5f\n"                                                                   \
  "mov %c[owner](%[ring]), %%eax\n"     /* or a pool ring that we own? */     \
  "cmp %[thread], %%eax\n"                                                    \
  "jne 4f\n"                                                                  \
  "5: mov 2(%[ring]), %%eax\n"          /* is the position in the ring? */    \
  "cmp %c[lane_size](%[to]), %%eax\n"                                         \
  "jae 4f\n"                                                                  \
  "lea %c[room](%%rax,%[size]), %%edx\n" /* the end in its sub-buffer? */     \
  "xor %%eax, %%edx\n"                                                        \
  "cmp %c[lane_mask](%[to]), %%edx\n"                                         \
  "ja 4f\n"                                                                   \
  "mov %c[lane_data](%[to]), %[to]\n"                                         \
  "add %%rax, %[to]\n"                                                        \
  "rdtsc\n"                                                                   \
  "shl $32, %%rdx\n"                                                          \
  "or %%rax, %%rdx\n"                                                         \
  "shl $5, %%eax\n"                                                           \
  "or %%rax, %[id]\n"                                                         \
  "mov %%rdx, %%rax\n"                  /* is the last event near? */         \
  "sub %c[last_time](%[ring]), %%rdx\n"                                       \
  "shr %[time_bits], %%rdx\n"                                                 \
  "jnz 4f\n"                                                                  \
  "mov %[id], (%[to])\n"                /* the header */                      \
  "mov %[thread], %%edx\n"                                                    \
  "mov %%edx, %c[header]-4(%[to])\n"                                          \
  store_fields                                                                \
  "imul $1 << 16, %[size], %%rdx\n"     /* the commit */                      \
  "add $(%c[header] << 16) + 1, %%rdx\n"                                      \
  "add %%rdx, (%[ring])\n"                                                    \
  "2: mov %%rax, %c[last_time](%[ring])\n"                                    \
  "9: mov %[rseq], %%rdx\n"                                                   \
  "movq $0, %%fs:8(%%rdx)\n"                                                  \
  WEFT_RSEQ_ABORT("xor %%eax, %%eax\n" "jmp 9b\n")

// Long events soon reach lines that are in the recorder's cache. Short ones gain nothing from this.
#define WEFT_FETCH_AHEAD "prefetchw 1024(%[to])\n"

#define WEFT_CYCLES_OUTPUTS                                                   \
  "=&a"(time), "=@ccz"(failed), [to] "+&r"(lane), [ring] "=&r"(control), [id] "+&r"(id)

#define WEFT_CYCLES_INPUTS                                                    \
  [rseq] "m"(rseq_offset), [epoch] "m"(current_epoch), [size] "r"(size),      \
  [thread] "m"(this_thread.word), [thread_epoch] "r"(thread_epoch),           \
  [header] "i"(kHeaderSize),                                                  \
  [time_bits] "i"(ring::kTimeBits), [room] "i"(kHeaderSize + ring::kSlack),   \
  [owner] "i"(offsetof(ring::Ring, owner)),                                   \
  [last_time] "i"(offsetof(ring::Ring, last_time)),                           \
  [lane_ring] "i"(offsetof(Lane, view.ring)),                                 \
  [lane_data] "i"(offsetof(Lane, view.data)),                                 \
  [lane_size] "i"(offsetof(Lane, view.size)),                                 \
  [lane_mask] "i"(offsetof(Lane, view.mask)),                                 \
  [lane_cpu] "i"(offsetof(Lane, cpu))

// `id` is the header_start() for time 0. Returns the event's time, or 0 with nothing changed.
template <std::size_t kHeaderSize, class Fields>
[[gnu::always_inline]] inline std::uint64_t write_by_cycles(const Lane* lane, std::uint64_t id,
                                                            std::uint64_t thread_epoch,
                                                            [[maybe_unused]] Fields fields,
                                                            std::size_t size) {
  std::uint64_t time, control;
  bool failed;
  if constexpr (std::is_same_v<Fields, NoFields>) {
    asm volatile(WEFT_CYCLES_SEQUENCE("")
        : WEFT_CYCLES_OUTPUTS
        : WEFT_CYCLES_INPUTS
        : "rdx", "memory");
  } else if constexpr (std::is_same_v<Fields, Pieces>) {
    const weft_piece_* piece = fields.begin;
    const weft_piece_* const end = fields.end;
    asm volatile(WEFT_CYCLES_SEQUENCE(WEFT_FETCH_AHEAD
                                      "mov %%rax, %[id]\n"
                                      "add %[header], %[to]\n"
                                      WEFT_STORE_PIECES("%[to]", "%[piece]")
                                      "mov %[id], %%rax\n")
        : WEFT_CYCLES_OUTPUTS, [piece] "+&r"(piece)
        : WEFT_CYCLES_INPUTS, [end] "m"(end)
        : "rcx", "rdx", "xmm0", "memory");
  } else if constexpr (std::is_same_v<Fields, AroundSequence>) {
    const std::size_t to_data = kHeaderSize + fields.head_size;
    asm volatile(WEFT_CYCLES_SEQUENCE(WEFT_FETCH_AHEAD
                                      "mov %%rax, %[id]\n"
                                      "movups %[head], %c[header](%[to])\n"
                                      "add %[to_data], %[to]\n"
                                      "mov %[data], %%rdx\n"
                                      WEFT_COPY_BYTES("%[to]")
                                      "movq %[tail], (%[to])\n"
                                      "mov %[id], %%rax\n")
        : WEFT_CYCLES_OUTPUTS
        : WEFT_CYCLES_INPUTS, [head] "x"(fields.head), [to_data] "m"(to_data),
          [data] "r"(fields.data), "c"(fields.data_size), [tail] "x"(fields.tail)
        : "rdx", "xmm0", "memory");
  } else {
    asm volatile(WEFT_CYCLES_SEQUENCE("movups %[fields], %c[header](%[to])\n")
        : WEFT_CYCLES_OUTPUTS
        : WEFT_CYCLES_INPUTS, [fields] "x"(fields)
        : "rdx", "memory");
  }
  if (failed) [[unlikely]] return 0;
  if (time == 0) __builtin_unreachable();
  return time;
}
// clang-format on

// It makes no call, so its caller has few registers to save.
template <class Fields>
[[gnu::always_inline]] inline std::uint64_t try_by_cycles(std::uint64_t site_id, Fields fields,
                                                          std::size_t size) {
  // First, since a signal handler may move the thread to another recording, whose ids differ.
  const std::uint64_t epoch = this_thread.epoch;
  std::atomic_signal_fence(std::memory_order_acquire);
  const Lane* lane = this_thread.cycles_lane;
  const std::uint64_t id = site_id - lane->first_id;
  if (size > ring::kLargestPayload) [[unlikely]]
    return 0;
  if (id < ring::kCompactIds) [[likely]]
    return write_by_cycles<ring::kCompactHeaderSize>(lane, id, epoch, fields, size);
  if (id >= ring::Descriptions::kIdLimit) [[unlikely]]
    return 0;
  return write_by_cycles<ring::kWideHeaderSize>(lane, ring::header_start(ring::kWideIdForm, 0, id),
                                                epoch, fields, size);
}

}  // namespace weft::probe
