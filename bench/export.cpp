// export EVENTS [PACE]: writes about EVENTS events on two threads, as a busy server would: nested
// spans with fields, spans with ids, instants and counters. PACE makes its requests slower.

#include <weft/trace.h>

#include <cstdint>
#include <cstdlib>
#include <random>
#include <string_view>
#include <thread>

namespace {

constexpr long kThreads = 2;
constexpr long kEventsInRequest = 8;

void work(std::uint64_t steps) {
  for (std::uint64_t i = 0; i < steps; ++i) asm volatile("");
}

void serve(std::uint64_t first_id, long requests, long pace) {
  constexpr std::string_view kPaths[] = {"/", "/cart", "/search/suggestions", "/users/profile"};
  std::minstd_rand random(first_id + 1);
  for (std::uint64_t id = first_id; id < first_id + requests; ++id) {
    WEFT_SPAN("http:request", (id, id), (path, kPaths[random() % std::size(kPaths)]));
    WEFT_BEGIN("db:query", id, (table, "users"));
    {
      WEFT_SPAN("cache:lookup");
      WEFT_EVENT("cache:miss", (key, random()), (size, static_cast<int>(random() % 4096)));
      work(pace * (random() % 1000));
    }
    WEFT_END("db:query", id);
    WEFT_COUNTER("pool:busy", static_cast<int>(random() % 16));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const long requests = std::strtol(argv[1], nullptr, 10) / kEventsInRequest / kThreads;
  const long pace = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0;
  const std::jthread other(serve, requests, requests, pace);
  serve(0, requests, pace);
}
