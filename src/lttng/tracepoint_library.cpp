// liblttng-ust-tracepoint.so.1. What programs look up in it they find in the stand-in, which it
// depends on. These functions are for the real liblttng-ust: a program that loads that by its path
// still gets this file, and must run on.

#define WEFT_SUCCEED(name)                                                   \
  extern "C" __attribute__((visibility("default"))) int lttng_ust_##name() { \
    return 0;                                                                \
  }

WEFT_SUCCEED(tp_init)
WEFT_SUCCEED(tp_exit)
WEFT_SUCCEED(tp_probe_register_queue_release)
WEFT_SUCCEED(tp_probe_unregister_queue_release)
WEFT_SUCCEED(tp_probe_prune_release_queue)
