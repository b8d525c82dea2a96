#ifndef PLUGGED
#define LTTNG_UST_TRACEPOINT_DEFINE
#endif
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#include "shop_provider.h"
