#include "preload/stand_in.h"

#include <dlfcn.h>

#include "probe/process.h"

extern "C" [[gnu::visibility("hidden")]] weft::preload::Next __start_weft_nexts[];
extern "C" [[gnu::visibility("hidden")]] weft::preload::Next __stop_weft_nexts[];

namespace weft::preload {

void* Next::find() {
  const probe::ErrnoKeeper keeper;
  void* found = dlsym(RTLD_NEXT, name);
  if (version != nullptr) {
    // dlvsym would pass over another preloaded library, which has no versions.
    void* newer = dlvsym(RTLD_NEXT, name, version);
    Dl_info of_found{};
    Dl_info of_newer{};
    if (found != newer && dladdr(found, &of_found) != 0 && dladdr(newer, &of_newer) != 0 &&
        of_found.dli_fbase == of_newer.dli_fbase) {
      found = newer;
    }
  }
  address.store(found, std::memory_order_relaxed);
  return found;
}

void find_all_nexts() {
  for (Next* next = __start_weft_nexts; next != __stop_weft_nexts; ++next) next->find();
}

}  // namespace weft::preload
