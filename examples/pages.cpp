// Serves 600 web pages to itself. A search takes longer than the other pages, and with the argument
// "ranked" it takes longer still, as if a change had slowed it down.
//
//   weft record -o before.weft -- pages
//   weft record -o after.weft -- pages ranked
//   weft compare before.weft after.weft

#include <weft/trace.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace {

// Stands for real work, of about a microsecond for each unit.
[[gnu::always_inline]] inline void work(int units) {
  volatile std::uint64_t hash = 0;
  for (int i = 0; i < units * 1000; ++i) hash = hash * 31 + i;
}

[[gnu::noinline]] void find_matches(int tenant) {
  work(tenant == 7 ? 30'000 : 200);
}

[[gnu::noinline]] void rank_matches() {
  work(5'000);
}

[[gnu::noinline]] void fill_template() {
  WEFT_SPAN("page:render");
  work(300);
}

void serve(int id, std::string_view path, int tenant, bool is_ranked) {
  WEFT_SPAN("http:request", (id, id), (path, path), (tenant, tenant));
  if (path == "/search") {
    WEFT_SPAN("page:search");
    find_matches(tenant);
    if (is_ranked) rank_matches();
  }
  fill_template();
}

}  // namespace

int main(int argc, char** argv) {
  const bool is_ranked = argc > 1 && std::string_view(argv[1]) == "ranked";
  constexpr std::array<std::string_view, 3> kPaths{"/home", "/search", "/cart"};
  for (int id = 0; id < 600; ++id) serve(id, kPaths[id % 3], id % 20, is_ranked);
}
