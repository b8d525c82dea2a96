/* Deduces a field's type in C++. Standard types are recognised by their members, because including
 * <string> and <chrono> would cost every file a quarter of a second. */
#ifndef WEFT_DETAIL_TYPES_CXX_H_
#define WEFT_DETAIL_TYPES_CXX_H_

#include "draft.h"

#define WEFT_MEMBER_INLINE_ inline __attribute__((always_inline))

extern "C++" {

namespace weft_detail_ {

// Hidden, because g++ makes a static in an inline function a unique symbol, and a plug-in that has
// one is never unloaded.
template <class Site, class Tag>
struct __attribute__((visibility("hidden"))) SiteOf {
  static inline Site site{};
};

class SpanGuard {
 public:
  WEFT_MEMBER_INLINE_ explicit SpanGuard(weft_span_ span) : span_(span) {}
  SpanGuard(const SpanGuard&) = delete;
  SpanGuard& operator=(const SpanGuard&) = delete;
  WEFT_MEMBER_INLINE_ ~SpanGuard() { weft_leave_span_(&span_); }

 private:
  weft_span_ span_;
};

constexpr bool is_valid_name(const char* name) {
  int colon = -1;
  int at = 0;
  for (; name[at] != 0; ++at) {
    const char c = name[at];
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       c == '_' || c == '.' || c == '-';
    if (c == ':' && colon < 0) {
      colon = at;
    } else if (!plain) {
      return false;
    }
  }
  const bool reserved =
      colon == 4 && name[0] == 'w' && name[1] == 'e' && name[2] == 'f' && name[3] == 't';
  return colon > 0 && colon < at - 1 && !reserved;
}

template <class T>
const T& sample();

// The type of a number or an enum, else WEFT_UNSUPPORTED_.
template <class T, bool = __is_enum(T)>
struct Number {
  static constexpr int type = WEFT_UNSUPPORTED_;
};
template <class T>
struct Number<T, true> : Number<__underlying_type(T)> {};

template <class T>
constexpr int integer_type() {
  return (T(-1) < T(1) ? WEFT_I8_ : WEFT_U8_) + __builtin_ctz(sizeof(T));
}

// Numbers are taken by value: a reference cannot bind to every bit-field or class constant.
#define WEFT_NUMBER_(T, code, adder, Wide)                    \
  template <>                                                 \
  struct Number<T> {                                          \
    static constexpr int type = code;                         \
  };                                                          \
  WEFT_MEMBER_INLINE_ void add(weft_draft_* draft, T value) { \
    adder(draft, code, static_cast<Wide>(value));             \
  }
#define WEFT_INTEGER_(T) WEFT_NUMBER_(T, integer_type<T>(), weft_add_scalar_, uint64_t)
WEFT_INTEGER_(char)
WEFT_INTEGER_(signed char)
WEFT_INTEGER_(unsigned char)
WEFT_INTEGER_(short)
WEFT_INTEGER_(unsigned short)
WEFT_INTEGER_(int)
WEFT_INTEGER_(unsigned)
WEFT_INTEGER_(long)
WEFT_INTEGER_(unsigned long)
WEFT_INTEGER_(long long)
WEFT_INTEGER_(unsigned long long)
WEFT_INTEGER_(wchar_t)
WEFT_INTEGER_(char16_t)
WEFT_INTEGER_(char32_t)
#ifdef __cpp_char8_t
WEFT_INTEGER_(char8_t)
#endif
WEFT_NUMBER_(bool, WEFT_BOOL_, weft_add_scalar_, uint64_t)
WEFT_NUMBER_(float, WEFT_F32_, weft_add_float_, float)
WEFT_NUMBER_(double, WEFT_F64_, weft_add_double_, double)
#undef WEFT_INTEGER_
#undef WEFT_NUMBER_

template <class T>
Number<T> element_of(const T*);

template <class T, class = void>
constexpr bool kIsString = false;
template <class T>
constexpr bool kIsString<T, decltype(void(sizeof(typename T::traits_type)),
                                     void(sample<T>().data()))> = sizeof(*sample<T>().data()) == 1;

template <class T, class = void>
constexpr bool kIsDuration = false;
template <class T>
constexpr bool kIsDuration<T, decltype(void(T::period::den), void(sample<T>().count()))> = true;

template <class T, class = void>
constexpr int kElementType = WEFT_UNSUPPORTED_;
template <class T>
constexpr int
    kElementType<T, decltype(void(element_of(sample<T>().data())), void(sample<T>().size()))> =
        decltype(element_of(sample<T>().data()))::type;

template <class T>
constexpr bool kIsPointer = __is_same(T, decltype(nullptr));
template <class T>
constexpr bool kIsPointer<T*> = true;

template <class Duration>
WEFT_MEMBER_INLINE_ uint64_t nanoseconds(const Duration& duration) {
  constexpr int64_t kTop = Duration::period::num * INT64_C(1000000000);
  constexpr int64_t kBottom = Duration::period::den;
  constexpr int kRep = Number<typename Duration::rep>::type;
  if constexpr (kRep >= WEFT_I8_ && kRep <= WEFT_U64_ && kTop % kBottom == 0) {
    return static_cast<uint64_t>(duration.count()) * static_cast<uint64_t>(kTop / kBottom);
  } else {
    const long double ns = static_cast<long double>(duration.count()) * kTop / kBottom;
    if (!(ns > -9.2e18L && ns < 9.2e18L)) return ns > 0 ? INT64_MAX : UINT64_C(1) << 63;
    return static_cast<uint64_t>(static_cast<int64_t>(ns < 0 ? ns - 0.5L : ns + 0.5L));
  }
}

template <class T>
WEFT_MEMBER_INLINE_ void add(weft_draft_* draft, const T& value) {
  if constexpr (Number<T>::type != WEFT_UNSUPPORTED_) {
    weft_add_scalar_(draft, Number<T>::type, static_cast<uint64_t>(value));
  } else if constexpr (__is_same(T, char*) || __is_same(T, const char*)) {
    weft_add_cstring_(draft, WEFT_CSTRING_, value);
  } else if constexpr (kIsPointer<T>) {
    weft_add_scalar_(draft, WEFT_POINTER_, reinterpret_cast<uintptr_t>(value));
  } else if constexpr (__is_same(T, weft_bytes_)) {
    weft_add_bytes_(draft, WEFT_RAW_BYTES_, value);
  } else if constexpr (__is_same(T, weft_styled_)) {
    weft_add_styled_(draft, WEFT_STYLED_, value);
  } else if constexpr (kIsString<T>) {
    weft_add_text_(draft, WEFT_STRING_VIEW_, reinterpret_cast<const char*>(value.data()),
                   value.size());
  } else if constexpr (kIsDuration<T>) {
    weft_add_scalar_(draft, WEFT_I64_, nanoseconds(value));
  } else if constexpr (kElementType<T> != WEFT_UNSUPPORTED_) {
    weft_add_sequence_(draft, WEFT_ARRAY_OF_ + kElementType<T>, value.data(),
                       static_cast<size_t>(value.size()), sizeof *value.data());
  } else if constexpr (__is_same(T, char[])) {
    weft_add_cstring_(draft, WEFT_CSTRING_, value);
  } else {
    static_assert(sizeof(T*) == 0,
                  "weft: unsupported field type: use a number, an enum, a pointer, a string, a "
                  "duration, a contiguous range of numbers or WEFT_BYTES");
  }
}

template <class T, size_t Size>
WEFT_MEMBER_INLINE_ void add(weft_draft_* draft, const T (&array)[Size]) {
  static_assert(Number<T>::type != WEFT_UNSUPPORTED_,
                "weft: unsupported field type: an array must hold numbers");
  if constexpr (__is_same(T, char)) {
    weft_add_chars_(draft, array, Size);
  } else {
    weft_add_sequence_(draft, WEFT_ARRAY_OF_ + Number<T>::type, array, Size, sizeof(T));
  }
}

template <class T>
WEFT_MEMBER_INLINE_ void add_count(weft_draft_* draft, T value) {
  constexpr int kType = Number<T>::type;
  if constexpr (kType == WEFT_F32_ || kType == WEFT_F64_) {
    weft_add_double_(draft, WEFT_F64_, static_cast<double>(value));
  } else if constexpr (kIsDuration<T>) {
    weft_add_scalar_(draft, WEFT_I64_, nanoseconds(value));
  } else if constexpr (kType != WEFT_UNSUPPORTED_) {
    weft_add_scalar_(draft, WEFT_I64_, static_cast<uint64_t>(value));
  } else {
    static_assert(sizeof(T*) == 0, "weft: a counter must be an integer or a double");
  }
}

template <class T>
WEFT_MEMBER_INLINE_ weft_styled_ styled(T value, const char* style) {
  static_assert(Number<T>::type >= WEFT_I8_ && Number<T>::type <= WEFT_U64_,
                "weft: WEFT_HEX and WEFT_ENUM take an integer or an enum");
  return {static_cast<uint64_t>(value), Number<T>::type, style};
}

template <class T>
WEFT_MEMBER_INLINE_ uint64_t id_of(T id) {
  if constexpr (kIsPointer<T>) {
    return reinterpret_cast<uintptr_t>(id);
  } else {
    return static_cast<uint64_t>(id);
  }
}

}  // namespace weft_detail_
}

#define WEFT_ADD_FIELD_(if_pair, name, value) if_pair(::weft_detail_::add(&weft_draft, value), )
#define WEFT_ADD_COUNT_(value) ::weft_detail_::add_count(&weft_draft, value),
#define WEFT_STYLE_(style, value) ::weft_detail_::styled(value, style)
#define WEFT_ID_OF_(id) ::weft_detail_::id_of(id)
#define WEFT_ADD_ID_(id) weft_add_scalar_(&weft_draft, WEFT_U64_, WEFT_ID_OF_(id)),

#define WEFT_CHECK_FIELD_(if_pair, name, value)
#define WEFT_CHECK_COUNT_(value)
#define WEFT_CHECK_(name, count)                                                                \
  static_assert((count) <= 16, "weft: an event has at most 16 fields");                         \
  static_assert(::weft_detail_::is_valid_name(name),                                            \
                "weft: a name is \"group:name\" of letters, digits, '_', '.' and '-', and the " \
                "group weft is reserved");

#define WEFT_STATIC_SITE_(type) \
  struct weft_tag {};           \
  ::type* const weft_site = &::weft_detail_::SiteOf<::type, weft_tag>::site;
#define WEFT_STATIC_TEXT_(size) \
  char* const weft_text = ::weft_detail_::SiteOf<char[size], weft_tag>::site;

#define WEFT_DECLARE_SPAN_(variable, ...) const ::weft_detail_::SpanGuard variable(__VA_ARGS__)

#endif
