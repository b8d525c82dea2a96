// A provider with each kind of field that LTTng-UST has. LTTng includes this file several times.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER shop
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "shop_provider.h"

#if !defined(SHOP_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define SHOP_PROVIDER_H

#include <arpa/inet.h>
#include <lttng/tracepoint.h>
#include <stdint.h>

// clang-format off
LTTNG_UST_TRACEPOINT_EVENT(shop, nothing, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
LTTNG_UST_TRACEPOINT_LOGLEVEL(shop, nothing, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)

LTTNG_UST_TRACEPOINT_EVENT_CLASS(shop, pair, LTTNG_UST_TP_ARGS(int, a, int, b),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, a, a) lttng_ust_field_integer(int, b, b)))
LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(shop, pair, shop, tick, LTTNG_UST_TP_ARGS(int, a, int, b))
LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(shop, pair, shop, tock, LTTNG_UST_TP_ARGS(int, a, int, b))
LTTNG_UST_TRACEPOINT_LOGLEVEL(shop, tock, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)

LTTNG_UST_TRACEPOINT_EVENT(shop, small, LTTNG_UST_TP_ARGS(int64_t, n), LTTNG_UST_TP_FIELDS(
    lttng_ust_field_integer(int8_t, tiny, n)
    lttng_ust_field_integer_hex(int64_t, across, n)
    lttng_ust_field_float(float, part, n / 8.0f)
    lttng_ust_field_integer(uint16_t, _last, n)))

LTTNG_UST_TRACEPOINT_EVENT(shop, numbers, LTTNG_UST_TP_ARGS(int64_t, n), LTTNG_UST_TP_FIELDS(
    lttng_ust_field_integer(int16_t, i16, n)
    lttng_ust_field_integer(uint32_t, u32, n)
    lttng_ust_field_integer(uint64_t, u64, n)
    lttng_ust_field_integer_nowrite(int, unwritten, n)
    lttng_ust_field_integer_hex(int32_t, hex, n)
    lttng_ust_field_integer_hex(void*, address, (void*)n)
    lttng_ust_field_integer_network(int16_t, port, htons(n))
    lttng_ust_field_integer_network_hex(uint32_t, host, htonl(n))
    lttng_ust_field_float(double, real, n / 4.0)
    lttng_ust_field_integer(char, event, 'a')))

LTTNG_UST_TRACEPOINT_ENUM(shop, state, LTTNG_UST_TP_ENUM_VALUES(
    lttng_ust_field_enum_auto("idle")
    lttng_ust_field_enum_value("failed, \"badly\" = \\", -1)
    lttng_ust_field_enum_range("busy", 2, 5)
    lttng_ust_field_enum_auto("done")
    lttng_ust_field_enum_value("also busy", 3)))
LTTNG_UST_TRACEPOINT_EVENT(shop, state, LTTNG_UST_TP_ARGS(int, n),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_enum(shop, state, int, state, n)))

LTTNG_UST_TRACEPOINT_EVENT(shop, lists, LTTNG_UST_TP_ARGS(const int32_t*, items, size_t, count),
  LTTNG_UST_TP_FIELDS(
    lttng_ust_field_array(int32_t, fixed, items, 3)
    lttng_ust_field_array_hex(uint8_t, bytes, (const uint8_t*)items, 2)
    lttng_ust_field_array_network(int32_t, swapped, items, 2)
    lttng_ust_field_array_network_hex(uint16_t, halves, (const uint16_t*)items, 2)
    lttng_ust_field_sequence(int32_t, some, items, size_t, count)
    lttng_ust_field_sequence_nowrite(int32_t, unwritten, items, size_t, count)
    lttng_ust_field_sequence_hex(int32_t, hex, items, uint8_t, count)
    lttng_ust_field_sequence_network(int32_t, turned, items, unsigned, count)
    lttng_ust_field_sequence_network_hex(int32_t, both, items, uint16_t, count)))

LTTNG_UST_TRACEPOINT_EVENT(shop, texts, LTTNG_UST_TP_ARGS(const char*, text, const char*, other, size_t, size),
  LTTNG_UST_TP_FIELDS(
    lttng_ust_field_string(whole, text)
    lttng_ust_field_array_text(char, fixed, other, 6)
    lttng_ust_field_sequence_text(char, part, other, size_t, size)
    lttng_ust_field_integer(int, after, 7)))

// inet_ntoa has one buffer, so each text is gone by the next field.
LTTNG_UST_TRACEPOINT_EVENT(shop, route, LTTNG_UST_TP_ARGS(struct in_addr, from, struct in_addr, to),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_string(from, inet_ntoa(from))
                        lttng_ust_field_string(to, inet_ntoa(to))))
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
