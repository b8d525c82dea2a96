#pragma once

#include <dlfcn.h>
#include <microhttpd.h>

#include "base/error.h"

// libmicrohttpd is loaded at its first use. It brings GnuTLS along, which would double the time
// that every other command takes to start.
#define WEFT_MHD(function) reinterpret_cast<decltype(&(function))>(find_in_microhttpd(#function))

namespace weft::view {

inline void* find_in_microhttpd(const char* function) {
  static void* const library = ::dlopen("libmicrohttpd.so.12", RTLD_NOW);
  void* const found = library != nullptr ? ::dlsym(library, function) : nullptr;
  if (found != nullptr) return found;
  fail(
      "cannot load the web server: {}\nInstall libmicrohttpd; Debian's package is libmicrohttpd12.",
      ::dlerror());
}

}  // namespace weft::view
