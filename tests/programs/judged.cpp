// judged values SEED: events and spans with fields of every type, the same for the same seed.
// judged resumes: spans 0 to 3 with an id, each resumed and ended by another thread.
// judged open COUNT: that many spans with an id that are open at once.
// judged start THREADS NAMES TICKS: each thread says NAMES things once, and then ticks.

#include <sys/wait.h>
#include <unistd.h>
#include <weft/trace.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr std::int64_t kNumbers[] = {0,     1,      2,         7,         -1,        -2,
                                     127,   128,    -128,      255,       4096,      32767,
                                     65535, -32768, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
constexpr double kReals[] = {0, 0.1, 2.5, -1, 7, 1e30, NAN};
constexpr const char* kTexts[] = {"",    "a",    "ab",   "AB",       "abab",   "/api/a", "/API/b1",
                                  "b/a", "a\nb", "a*b$", "\303\251", "(null)", nullptr};

// `i64` straddles the two words of a small event.
#define SMALL                                                                                \
  (n, n), (i8, static_cast<std::int8_t>(a)), (i64, b), (u16, static_cast<std::uint16_t>(c)), \
      (flag, c % 2 == 0), (i16, static_cast<std::int16_t>(c))
#define BIG                                                                                      \
  (n, n), (text, text), (u8, static_cast<std::uint8_t>(a)), (i32, static_cast<std::int32_t>(b)), \
      (view, view), (u64, static_cast<std::uint64_t>(c)), (f32, static_cast<float>(real)),       \
      (f64, real), (pointer, reinterpret_cast<void*>(a)), (bytes, WEFT_BYTES("ab", 2))
#define WITH(macro, ...) macro(__VA_ARGS__)

void write_values(long seed) {
  std::mt19937 random(seed);
  const auto pick = [&](const auto& values) { return values[random() % std::size(values)]; };
  for (std::uint16_t n = 0; n < 120; ++n) {
    const std::int64_t a = pick(kNumbers), b = pick(kNumbers), c = pick(kNumbers);
    const double real = pick(kReals);
    const char* const text = pick(kTexts);
    const char* const other = pick(kTexts);
    const std::string view = other != nullptr ? other : std::string("a\0b", 3);
    WITH(WEFT_SPAN, "small:scope", SMALL);
    WITH(WEFT_EVENT, "small:event", SMALL);
    WITH(WEFT_BEGIN, "small:job", n % 4, SMALL);
    WITH(WEFT_SPAN, "big:scope", BIG);
    WITH(WEFT_EVENT, "big:event", BIG);
    WITH(WEFT_BEGIN, "big:job", n % 4, BIG);
    WEFT_COUNTER("other:level", a);
    WEFT_PRINTF("round %d", n);
    // Some never end, and their ids are used again.
    if (random() % 8 != 0) WEFT_END("small:job", n % 4, (ended, n));
    std::thread([n] { WEFT_END("big:job", n % 4, (ended, n)); }).join();
  }
}

void write_resumes() {
  for (int id = 0; id < 4; ++id) WEFT_BEGIN("test:job", id, (size, 10 * id));
  // Its spans have the same ids, and the opposite sizes.
  if (const pid_t child = fork(); child == 0) {
    for (int id = 0; id < 4; ++id) WEFT_BEGIN("test:job", id, (size, 30 - 10 * id));
    for (int id = 0; id < 4; ++id) WEFT_END("test:job", id, (status, 1));
    _exit(0);
  } else {
    waitpid(child, nullptr, 0);
  }
  std::thread([] {
    for (int id = 0; id < 4; ++id) {
      { WEFT_RESUME("test:job", id); }
      WEFT_END("test:job", id, (status, 0));
    }
  }).join();
}

void write_open(long count) {
  for (long id = 0; id < count; ++id) WEFT_BEGIN("test:open", id, (odd, id % 2));
  for (long id = 0; id < count; ++id) WEFT_END("test:open", id);
}

void write_start(long threads, long names, long ticks) {
  std::vector<std::jthread> writers;
  writers.reserve(threads);
  for (long writer = 0; writer < threads; ++writer) {
    writers.emplace_back([=] {
      {
        WEFT_SPAN("init:all");
        for (long n = 0; n < names; ++n)
          WEFT_EVENT("init:name", (writer, writer), (n, n), (name, n % 2 != 0 ? "node" : ""));
      }
      for (long n = 0; n < ticks; ++n) WEFT_EVENT("test:tick", (writer, writer), (n, n));
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  const auto number = [&](int i) { return i < argc ? std::strtol(argv[i], nullptr, 10) : 0; };
  const std::string_view what = argc > 1 ? argv[1] : "";
  if (what == "values") write_values(number(2));
  if (what == "resumes") write_resumes();
  if (what == "open") write_open(number(2));
  if (what == "start") write_start(number(2), number(3), number(4));
}
