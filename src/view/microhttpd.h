#pragma once

#include <microhttpd.h>

#include "base/lazy_library.h"

#define WEFT_MHD(function) WEFT_LAZY(::weft::view::kMicrohttpd, function)

namespace weft::view {

// It brings GnuTLS along.
inline constexpr LazyLibrary kMicrohttpd{"libmicrohttpd.so.12", "libmicrohttpd12"};

}  // namespace weft::view
