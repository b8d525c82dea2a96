#pragma once

#include <atomic>
#include <cstdint>

// Tells which bytes of a TCP socket, a Unix socket or a pipe each call moved, and never what they
// were. Both ends work out the same number for a stream and count its bytes, so a reader can pair
// them. See docs/internals/format.md.
namespace weft::preload {

using ByteCount = std::atomic<std::uint64_t>;

// Before the call, since its reader may run before it returns. Null if the bytes are not counted.
ByteCount* note_sending(int fd);
ByteCount* prepare_receiving(int fd);
// `count` is null if the call began before the recording did.
void note_received(int fd, ByteCount* count, std::uint64_t size);

// The number is about to mean something else.
void forget_traffic(int fd);

template <class Function>
[[gnu::always_inline]] inline long counting_sent(int fd, const Function& call) {
  ByteCount* count = note_sending(fd);
  const long result = call();
  if (count != nullptr && result > 0) count->fetch_add(result, std::memory_order_relaxed);
  return result;
}

}  // namespace weft::preload
