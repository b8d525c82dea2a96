// The code that the tests of src/symbols unwind and name. Each entry ends up reading a byte from
// `fd`. It includes nothing, so that it compiles at once, and tests find lines by their comments.

extern "C" long read(int, void*, unsigned long);
extern "C" int clock_getres(int, void*);

#ifdef __clang__
#define APART __attribute__((noinline, used))
#else
#define APART __attribute__((noipa))
#endif
#define INLINED inline __attribute__((always_inline))
// After a call, keeps it from becoming a jump.
#define KEEP(value) asm volatile("" : : "r"(value) : "memory")

#pragma GCC visibility push(hidden)

namespace store {

struct Cache {
  APART static long get(int fd);
};

namespace {

template <class Byte>
INLINED long fetch(int fd) {
  Byte byte;
  const long size = read(fd, &byte, 1);  // in fetch
  KEEP(size);
  return size;
}

}  // namespace

long Cache::get(int fd) {
  // In GCC's DWARF 4, an empty range at a unit's first byte would end the inlined call's list.
  asm volatile("nop");
  const long size = fetch<char>(fd);  // in get
  KEEP(size);
  return size;
}

}  // namespace store

namespace {

// Its frame has no fixed size, and keeps what earlier calls left there.
APART long roomy(int fd, int size) {
  KEEP(__builtin_alloca(size));
  KEEP(store::Cache::get(fd));
  return 0;
}

APART long earlier(int fd) {
  char room[256];
  KEEP(room);
  KEEP(roomy(fd, 16));
  return 0;
}

APART long jumper(int fd) {
  return store::Cache::get(fd);
}

APART long recurse(int fd, int depth) {
  KEEP(depth == 0 ? store::Cache::get(fd) : recurse(fd, depth - 1));
  return 0;
}

}  // namespace

#pragma GCC visibility pop

extern "C" {

void plain(int fd) {
  KEEP(store::Cache::get(fd));  // in plain
}

void over_stale_frames(int fd) {
  KEEP(earlier(-1));
  KEEP(roomy(fd, 2048));
}

void by_pointer(int fd) {
  long (*volatile function)(int) = store::Cache::get;
  KEEP(function(fd));
}

void everything(int fd) {
  KEEP(clock_getres(1, nullptr));  // in the vDSO; reading a clock would retry forever when stepped
  KEEP(jumper(fd));
  KEEP(recurse(fd, 2));
  KEEP(earlier(fd));
  KEEP(roomy(fd, 2048));
}
}
