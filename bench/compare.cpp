// compare CASE REQUESTS SEED: serves requests, with one thing planted for `weft compare` to find.

#include <weft/trace.h>

#include <cstdint>
#include <cstdlib>
#include <random>
#include <string_view>

namespace {

// A unit takes about a microsecond.
[[gnu::always_inline]] inline void work(double units) {
  std::uint64_t state = 1;
  for (auto steps = static_cast<std::uint64_t>(units * 700); steps != 0; --steps) {
    state = state * 0x9e3779b97f4a7c15 + steps;
    asm volatile("" : "+r"(state));
  }
}

}  // namespace

extern "C" [[gnu::noinline]] void parse_request(double units) {
  work(units);
}
extern "C" [[gnu::noinline]] void render_page(double units) {
  work(units + 1);
}
extern "C" [[gnu::noinline]] void planted_function(double units) {
  work(units + 2);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string_view plant = argv[1];
  constexpr std::string_view kRegions[] = {"eu", "us", "asia", "africa"};
  std::mt19937 random(std::atoi(argv[3]));
  std::lognormal_distribution<double> noise(0, 0.15);
  std::lognormal_distribution<double> sizes(7, 1);
  const double pace = plant == "slower" ? 1.25 : 1;
  for (int id = 0; id < std::atoi(argv[2]); ++id) {
    const std::string_view region = kRegions[random() % std::size(kRegions)];
    const int user = static_cast<int>(random() % 16);
    const bool is_report = random() % 10 < (plant == "mix" ? 6U : 2U);
    const int size = static_cast<int>(sizes(random));
    WEFT_SPAN("bench:request", (id, id), (region, region), (user, user), (is_report, is_report),
              (size, size));
    {
      WEFT_SPAN("bench:parse");
      parse_request(pace * noise(random) * (plant == "size" ? size : 100));
    }
    WEFT_SPAN("bench:render");
    render_page(pace * noise(random) * (is_report ? 400 : 200));
    if (plant == "pair" && region == "asia" && user == 3) planted_function(30000);
    if (plant == "function" && region == "us") planted_function(4000);
  }
}
