// One of every field type that C++ adds, and the places where a macro could trip.

#include <weft/trace.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

enum class Level : std::int16_t { low = -2 };

struct Odd {
  static const int kConstant = 5;  // never defined, so no reference may bind to it
  unsigned bits : 3;
};

template <class T>
void generic(T value) {
  WEFT_EVENT("cxx:generic", (value, value));
}

void throw_inside_span() {
  WEFT_SPAN("cxx:throws");
  throw std::runtime_error("leaving");
}

}  // namespace

int main() {
  using namespace std::chrono_literals;
  using namespace std::string_literals;
  const std::vector<int> numbers{1, -2, 3};
  const char unterminated[3] = {'a', 'b', 'c'};
  const double reals[2] = {0.5, 2};
  const Odd odd{6};
  int order = 0;

  WEFT_EVENT("cxx:text", (string, "a"s + "long enough to be on the heap"),
             (view, std::string_view("view")), (array, unterminated));
  WEFT_EVENT("cxx:awkward", (nul, "a\0b"s), (bad, "\xff\xfe"s), (empty, std::string_view()),
             (marker, "(null)\0"s));
  WEFT_EVENT("cxx:time", (ms, 3ms), (hours, -1h), (fraction, 1.5us),
             (third, std::chrono::duration<int, std::ratio<1, 3>>(1)));
  WEFT_EVENT("cxx:ranges", (vector, numbers), (array, std::array<std::uint8_t, 2>{7, 8}),
             (plain, reals), (none, std::vector<float>{}), (bytes, std::array{std::byte{9}}));
  WEFT_EVENT("cxx:small", (level, Level::low), (constant, Odd::kConstant), (bits, odd.bits),
             (yes, true), (null, nullptr));
  WEFT_EVENT(
      "cxx:commas", (size, std::map<int, int>{{1, 2}, {3, 4}}.size()),
      (odd, std::count_if(numbers.begin(), numbers.end(), [](int n) { return n % 2 != 0; })));
  WEFT_EVENT("cxx:order", (first, ++order), (second, ++order));
  generic(1);
  generic("one");
  try {
    throw_inside_span();
  } catch (const std::runtime_error&) {
    WEFT_COUNTER("cxx:caught", std::min(1, 2));
  }
  WEFT_BEGIN("cxx:handoff", UINT64_MAX);
  std::thread([] { WEFT_END("cxx:handoff", UINT64_MAX); }).join();
}
