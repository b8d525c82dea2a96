#pragma once

#include <atomic>
#include <type_traits>

// How the library stands in for a function of libc.
//
// On x86-64 and arm64, the first six integers or pointers of any call lie in the same registers, as
// does the result. So one signature serves every function that has no more, variadic ones too. The
// upper half of a word that holds an int means nothing.
namespace weft::preload {

// The function that the program would have called.
struct alignas(32) Next {
  const char* name;
  const char* version;  // where dlsym could give an older one; else null
  std::atomic<void*> address;

  // All are looked up at load, since dlsym is not safe in a signal handler. Only the constructors
  // of other libraries come earlier.
  void* find();
  template <class Function>
  Function* as() {
    void* known = address.load(std::memory_order_relaxed);
    return reinterpret_cast<Function*>(known != nullptr ? known : find());
  }
};

void find_all_nexts();

struct Call {
  Next& next;
  long a, b, c, d, e, f;

  [[gnu::always_inline]] long operator()() const {
    return next.as<long(long, long, long, long, long, long)>()(a, b, c, d, e, f);
  }
};

template <class Type>
Type as(long word) {
  if constexpr (std::is_pointer_v<Type>) {
    return reinterpret_cast<Type>(word);
  } else {
    return static_cast<Type>(word);
  }
}

}  // namespace weft::preload

#define WEFT_EXPORT_AS(name, result, ...)                                                       \
  extern "C" [[gnu::visibility("default")]] result weft_for_##name(__VA_ARGS__) __asm__(#name); \
  result weft_for_##name(__VA_ARGS__)

#define WEFT_NEXT(name, version)                                                \
  [[gnu::section("weft_nexts"), gnu::used]] constinit static Next next_##name { \
#name, version, {}                                                          \
  }

// Defines `name` as an expression, in which `call` has the arguments and makes the real call.
#define WEFT_STAND_IN_AT(version, name, ...)                                   \
  WEFT_NEXT(name, version);                                                    \
  WEFT_EXPORT_AS(name, long, long a, long b, long c, long d, long e, long f) { \
    const Call call{next_##name, a, b, c, d, e, f};                            \
    return __VA_ARGS__;                                                        \
  }
#define WEFT_STAND_IN(name, ...) WEFT_STAND_IN_AT(nullptr, name, __VA_ARGS__)

// arm64 came later than any of the changes that these versions mark.
#if defined(__x86_64__)
#define WEFT_SINCE(version) version
#else
#define WEFT_SINCE(version) nullptr
#endif
