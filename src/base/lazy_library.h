#pragma once

#include <dlfcn.h>

#include "base/error.h"

// A function of a LazyLibrary, with the type that the library's header gives it.
#define WEFT_LAZY(library, function) \
  reinterpret_cast<decltype(&(function))>((library).find(#function))

namespace weft {

// A library that is loaded at its first use, because it brings others along that would slow the
// start of every command.
struct LazyLibrary {
  const char* file;
  const char* package;  // Debian's

  void* find(const char* function) const {
    void* const library = ::dlopen(file, RTLD_NOW);
    void* const found = library != nullptr ? ::dlsym(library, function) : nullptr;
    if (found == nullptr) fail("cannot load {}\nInstall Debian's {}.", ::dlerror(), package);
    return found;
  }
};

}  // namespace weft
