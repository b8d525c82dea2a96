// A thread that holds a lock may never write an event, and a waiter's cause is still its stack. So
// libweft.so wraps pthread_create, and samples threads from their start. A static program has no
// second definition to call, so libweft.a lacks this file.

#include <dlfcn.h>

#include "probe/sampler.h"

extern "C" {

// The helper library of --preload defines this.
[[gnu::weak, gnu::visibility("default")]] void weft_before_new_thread_();

[[gnu::visibility("default")]] int weft_pthread_create(pthread_t* thread,
                                                       const pthread_attr_t* attributes,
                                                       void* (*start)(void*),
                                                       void* argument) __asm__("pthread_create");

int weft_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                        void* argument) {
  using namespace weft::probe;
  static constinit std::atomic<void*> next{nullptr};
  if (next.load() == nullptr) next.store(dlsym(RTLD_NEXT, "pthread_create"));
  if (weft_before_new_thread_ != nullptr) weft_before_new_thread_();
  const SampledStart sampled = sampled_start(start, argument);
  const int error = reinterpret_cast<decltype(&pthread_create)>(next.load())(
      thread, attributes, sampled.start, sampled.argument);
  if (error != 0) cancel_start(sampled);
  const ErrnoKeeper keeper;
  if (const SessionUse session{}) sample_this_thread(session);
  return error;
}
}
