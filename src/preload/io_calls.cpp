// The calls that wait on descriptors, or sleep.

#include <poll.h>
#include <sys/select.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "preload/descriptors.h"
#include "preload/stand_in.h"
#include "preload/traffic.h"
#include "preload/turns.h"
#include "probe/process.h"

namespace weft::preload {
namespace {

constexpr int kMany = -1;

bool brings_input(int fd, DescriptorKind kind) {
  return kind.is_stream && !(kind.is_outgoing && awaits_reply(fd));
}

template <class Function>
[[gnu::always_inline]] inline long reading_from(int fd, const char* name, const Function& call,
                                                long flags = 0) {
  const DescriptorKind kind = kind_of(fd);
  if (kind.blocks && (flags & MSG_DONTWAIT) == 0 && brings_input(fd, kind)) {
    const long result = between_turns(Awaited::input, name, fd, call);
    // Another process can change the flags too.
    if (result < 0 && errno == EAGAIN) doubt(fd);
    return result;
  }
  return kind.is_stream && !kind.blocks ? call() : timed(name, fd, call);
}

template <class Function>
[[gnu::always_inline]] inline long receiving(int fd, const char* name, const Function& call,
                                             long flags) {
  ByteCount* count = kind_of(fd).is_stream ? prepare_receiving(fd) : nullptr;
  const long result = reading_from(fd, name, call, flags);
  if (result > 0 && (flags & (MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == 0 &&
      (count != nullptr || kind_of(fd).is_stream)) {
    note_received(fd, count, result);
    if (const DescriptorKind kind = kind_of(fd); kind.is_socket && !kind.is_outgoing)
      note_question(fd, kind.blocks && (flags & MSG_DONTWAIT) == 0);
  }
  return result;
}

[[gnu::always_inline]] inline long reading(const char* name, const Call& call, long flags = 0) {
  return receiving(as<int>(call.a), name, call, flags);
}

[[gnu::always_inline]] inline long writing(const char* name, const Call& call) {
  const int fd = as<int>(call.a);
  const DescriptorKind kind = kind_of(fd);
  kind.is_outgoing ? note_request(fd) : note_answer(fd);
  if (!kind.is_stream) return timed(name, fd, call);
  return counting_sent(fd, [&] { return kind.blocks ? timed(name, fd, call) : call(); });
}

long sending_file(const Call& call) {
  const int fd = as<int>(call.a);
  note_answer(fd);
  const auto send = [&] { return timed("sendfile", fd, call); };
  return kind_of(fd).is_stream ? counting_sent(fd, send) : send();
}

long splicing(const Call& call) {
  const int from = as<int>(call.a);
  const int to = as<int>(call.c);
  note_answer(to);
  ByteCount* count = kind_of(from).is_stream ? prepare_receiving(from) : nullptr;
  const long result = kind_of(to).is_stream ? counting_sent(to, call) : call();
  if (count != nullptr && result > 0) note_received(from, count, result);
  return result;
}

long on_file(const char* name, const Call& call) {
  return timed(name, as<int>(call.a), call);
}

long accepting(const char* name, const Call& call) {
  return kind_of(as<int>(call.a)).blocks ? between_turns(Awaited::input, name, kMany, call)
                                         : call();
}

// `ms` gives its length, and is called only if that matters.
template <class Length>
long sleeping(const char* name, const Call& call, Length ms) {
  return is_in_turn() && is_idle_sleep(ms()) ? between_turns(Awaited::nothing, name, -1, call)
                                             : timed(name, -1, call, true);
}

long sleeping_ms(const char* name, const Call& call, std::int64_t ms) {
  return sleeping(name, call, [ms] { return ms; });
}

// Of a timespec or a timeval.
std::int64_t ms_in(long time, std::int64_t parts_in_ms = 1'000'000) {
  if (!is_readable(time)) return 0;
  const auto* given = as<const timespec*>(time);
  return std::clamp<std::int64_t>(given->tv_sec, 0, INT64_MAX / 2000) * 1000 +
         given->tv_nsec / parts_in_ms % 1000;
}

long sleeping_by_clock(const Call& call) {
  return sleeping("clock_nanosleep", call, [&] {
    const probe::ErrnoKeeper keeper;
    timespec start{};
    if ((call.b & TIMER_ABSTIME) != 0 && is_active()) clock_gettime(as<clockid_t>(call.a), &start);
    return ms_in(call.c) - start.tv_sec * 1000 - start.tv_nsec / 1'000'000;
  });
}

long waiting_on(const char* name, int fd, const Call& call) {
  const long result = between_turns(Awaited::input, name, fd, call);
  if (as<int>(result) == 0) note_timeout();
  return result;
}

// A poll of one descriptor comes before a read or a write of it, and is the same kind of wait.
long polling(const char* name, const Call& call, bool has_timespec) {
  constexpr unsigned long kLowestAddress = 4096;
  if (call.b == 0)
    return sleeping(name, call, [&] { return has_timespec ? ms_in(call.c) : as<int>(call.c); });
  if (call.b > 1) return waiting_on(name, kMany, call);
  if ((!has_timespec && as<int>(call.c) == 0) || as<unsigned long>(call.a) < kLowestAddress)
    return call();
  const auto* one = as<const pollfd*>(call.a);
  return (one->events & POLLOUT) == 0 && brings_input(one->fd, kind_of(one->fd))
             ? waiting_on(name, one->fd, call)
             : timed(name, one->fd, call);
}

long selecting(const Call& call, std::int64_t parts_in_ms) {
  if (as<int>(call.a) == 0)
    return sleeping("pselect6", call, [&] { return ms_in(call.e, parts_in_ms); });
  return call.b != 0 ? waiting_on("pselect6", kMany, call) : timed("pselect6", -1, call);
}

// libc reads a stream's descriptor without calling read(). So the stream's own functions count as
// reads, if its buffer cannot satisfy them.
std::string_view buffer_of(const FILE* stream) {
  const char* start = stream->_IO_read_ptr;
  const char* end = stream->_IO_read_end;
  return start != nullptr && start < end && start >= stream->_IO_buf_base &&
                 end <= stream->_IO_buf_end
             ? std::string_view(start, end - start)
             : std::string_view();
}

template <class Function>
long filling(const FILE* stream, bool is_satisfied, const Function& call) {
  return is_satisfied ? call() : reading_from(stream->_fileno, "read", call);
}

long reading_line(long stream, long delimiter, const Call& call) {
  const auto* file = as<const FILE*>(stream);
  return filling(file, buffer_of(file).find(as<char>(delimiter)) != std::string_view::npos, call);
}

long reading_bytes(long stream, std::size_t size, const Call& call) {
  const auto* file = as<const FILE*>(stream);
  return filling(file, size == 0 || buffer_of(file).size() >= size, call);
}

using Scan = int(FILE*, const char*, va_list);

int scanning(Next& next, FILE* stream, const char* format, va_list arguments) {
  const bool has_word = buffer_of(stream).find_first_not_of(" \t\r\n") != std::string_view::npos;
  return as<int>(filling(stream, has_word,
                         [&]() -> long { return next.as<Scan>()(stream, format, arguments); }));
}

std::size_t product(long size, long count) {
  return as<std::size_t>(size) * as<std::size_t>(count);
}

}  // namespace

WEFT_STAND_IN(epoll_wait, between_turns(Awaited::input, "epoll_wait", kMany, call))
WEFT_STAND_IN(epoll_pwait, between_turns(Awaited::input, "epoll_pwait", kMany, call))
#if __GLIBC_PREREQ(2, 35)
WEFT_STAND_IN(epoll_pwait2, between_turns(Awaited::input, "epoll_pwait2", kMany, call))
#endif
WEFT_STAND_IN(poll, polling("poll", call, false))
WEFT_STAND_IN(__poll_chk, polling("poll", call, false))
WEFT_STAND_IN(ppoll, polling("ppoll", call, true))
WEFT_STAND_IN(__ppoll_chk, polling("ppoll", call, true))
WEFT_STAND_IN(select, selecting(call, 1000))
WEFT_STAND_IN(pselect, selecting(call, 1'000'000))
WEFT_STAND_IN(accept, accepting("accept", call))
WEFT_STAND_IN(accept4, accepting("accept4", call))
WEFT_STAND_IN(msgrcv, between_turns(Awaited::input, "msgrcv", kMany, call))
WEFT_STAND_IN(mq_receive, between_turns(Awaited::input, "mq_timedreceive", kMany, call))
WEFT_STAND_IN(mq_timedreceive, between_turns(Awaited::input, "mq_timedreceive", kMany, call))

WEFT_STAND_IN(read, reading("read", call))
WEFT_STAND_IN(__read_chk, reading("read", call))
WEFT_STAND_IN(readv, reading("readv", call))
WEFT_STAND_IN(eventfd_read, reading_from(as<int>(a), "read", call))
WEFT_STAND_IN(recv, reading("recvfrom", call, d))
WEFT_STAND_IN(__recv_chk, reading("recvfrom", call, e))
WEFT_STAND_IN(recvfrom, reading("recvfrom", call, d))
WEFT_STAND_IN(recvmsg, reading("recvmsg", call, c))
WEFT_STAND_IN(recvmmsg, reading_from(as<int>(a), "recvmmsg", call, d))

WEFT_NEXT(__recvfrom_chk, nullptr);
WEFT_EXPORT_AS(__recvfrom_chk, long, long a, long b, long c, long d, long e, long f, long g) {
  auto* next = next___recvfrom_chk.as<long(long, long, long, long, long, long, long)>();
  return receiving(
      as<int>(a), "recvfrom", [&] { return next(a, b, c, d, e, f, g); }, e);
}

WEFT_STAND_IN(write, writing("write", call))
WEFT_STAND_IN(writev, writing("writev", call))
WEFT_STAND_IN(send, writing("sendto", call))
WEFT_STAND_IN(sendto, writing("sendto", call))
WEFT_STAND_IN(sendmsg, writing("sendmsg", call))
WEFT_STAND_IN(sendfile, sending_file(call))
WEFT_STAND_IN(sendfile64, sending_file(call))
WEFT_STAND_IN(splice, splicing(call))

WEFT_STAND_IN(pread, on_file("pread64", call))
WEFT_STAND_IN(pread64, on_file("pread64", call))
WEFT_STAND_IN(pwrite, on_file("pwrite64", call))
WEFT_STAND_IN(pwrite64, on_file("pwrite64", call))
WEFT_STAND_IN(fsync, on_file("fsync", call))
WEFT_STAND_IN(fdatasync, on_file("fdatasync", call))
WEFT_STAND_IN(flock, on_file("flock", call))
WEFT_STAND_IN(open, timed("openat", -1, call))
WEFT_STAND_IN(open64, timed("openat", -1, call))
WEFT_STAND_IN(openat, timed("openat", -1, call))
WEFT_STAND_IN(openat64, timed("openat", -1, call))

WEFT_STAND_IN(nanosleep, sleeping("clock_nanosleep", call, [a] { return ms_in(a); }))
WEFT_STAND_IN(clock_nanosleep, sleeping_by_clock(call))
WEFT_STAND_IN(usleep, sleeping_ms("clock_nanosleep", call, as<unsigned>(a) / 1000))
WEFT_STAND_IN(sleep, sleeping_ms("clock_nanosleep", call, as<unsigned>(a) * 1000L))

WEFT_STAND_IN(fgets, reading_line(c, '\n', call))
WEFT_STAND_IN(fgets_unlocked, reading_line(c, '\n', call))
WEFT_STAND_IN(__fgets_chk, reading_line(d, '\n', call))
WEFT_STAND_IN(getline, reading_line(c, '\n', call))
WEFT_STAND_IN(getdelim, reading_line(d, c, call))
WEFT_STAND_IN(__getdelim, reading_line(d, c, call))
WEFT_STAND_IN(fread, reading_bytes(d, product(b, c), call))
WEFT_STAND_IN(fread_unlocked, reading_bytes(d, product(b, c), call))
WEFT_STAND_IN(__fread_chk, reading_bytes(e, product(c, d), call))
WEFT_STAND_IN(fgetc, reading_bytes(a, 1, call))
WEFT_STAND_IN(getc, reading_bytes(a, 1, call))
WEFT_STAND_IN(getchar, reading_bytes(reinterpret_cast<long>(stdin), 1, call))
WEFT_STAND_IN(__uflow, reading_bytes(a, 1, call))

#define WEFT_STAND_IN_FOR_SCANF(prefix)                                            \
  WEFT_NEXT(prefix##vfscanf, nullptr);                                             \
  WEFT_EXPORT_AS(prefix##fscanf, int, FILE* stream, const char* format, ...) {     \
    va_list arguments;                                                             \
    va_start(arguments, format);                                                   \
    const int count = scanning(next_##prefix##vfscanf, stream, format, arguments); \
    va_end(arguments);                                                             \
    return count;                                                                  \
  }                                                                                \
  WEFT_EXPORT_AS(prefix##scanf, int, const char* format, ...) {                    \
    va_list arguments;                                                             \
    va_start(arguments, format);                                                   \
    const int count = scanning(next_##prefix##vfscanf, stdin, format, arguments);  \
    va_end(arguments);                                                             \
    return count;                                                                  \
  }

WEFT_STAND_IN_FOR_SCANF(__isoc99_)
#if __GLIBC_PREREQ(2, 38)
WEFT_STAND_IN_FOR_SCANF(__isoc23_)
#endif

}  // namespace weft::preload
