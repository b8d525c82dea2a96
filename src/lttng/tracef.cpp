// tracef() and tracelog(), whose tracepoints and providers are the library's own.

#include <weft/detail/draft.h>

#include <cstdarg>
#include <cstdio>

#include "lttng/event.h"
#include "lttng/readers.h"
#include "probe/process.h"
#include "ring/event_header.h"

namespace weft::lttng {
namespace {

struct Origin {
  const char* file;
  int line;
  const char* function;
};

void add_string(weft_draft_& draft, const char* text) {
  if (text == nullptr) text = WEFT_NULL_TEXT_;
  draft.empties |= static_cast<std::uint32_t>(text[0] == 0) << draft.count;
  weft_add_piece_(&draft, WEFT_TERMINATED_TEXT_, 0, 0, text,
                  strnlen(text, ring::kLargestPayload) + 1);
}

// The format need not be a literal, so it cannot be left for the reader as WEFT_PRINTF's is.
[[gnu::format(printf, 4, 0)]] void write_message(weft_site_& site, const char* text,
                                                 const Origin* origin, const char* format,
                                                 va_list arguments) {
  if (!is_recorded(site, text)) return;
  const probe::ErrnoKeeper keeper;
  weft_piece_ pieces[4];
  weft_draft_ draft{.pieces = pieces};
  if (origin != nullptr) {
    weft_add_scalar_(&draft, WEFT_I32_, origin->line);
    add_string(draft, origin->file);
    add_string(draft, origin->function);
  }
  Reader& reader = this_reader();
  const std::size_t room = std::min(ring::kLargestPayload, Reader::kRoom - reader.used);
  std::uint8_t* place = reader.take(room);
  auto size = static_cast<std::size_t>(
      std::vsnprintf(reinterpret_cast<char*>(place), room, format, arguments));
  // A message that was cut short, or has an error, is counted as too big.
  if (size >= room) size = ring::kLargestPayload;
  weft_add_text_(&draft, WEFT_PADDED_TEXT_, reinterpret_cast<char*>(place), size);
  weft_send_(&site, &draft);
  reader.give_back(place);
}

constexpr char kTracefText[] = "ilttng_ust_tracef:event msg \037!14;";
constinit weft_site_ tracef_site{};
constinit weft_site_ tracelog_sites[15] = {};

}  // namespace
}  // namespace weft::lttng

using namespace weft::lttng;

// clang-format off
#define WEFT_EACH_LEVEL(op)                                                                      \
  op(EMERG, 0) op(ALERT, 1) op(CRIT, 2) op(ERR, 3) op(WARNING, 4) op(NOTICE, 5) op(INFO, 6)      \
  op(DEBUG_SYSTEM, 7) op(DEBUG_PROGRAM, 8) op(DEBUG_PROCESS, 9) op(DEBUG_MODULE, 10)             \
  op(DEBUG_UNIT, 11) op(DEBUG_FUNCTION, 12) op(DEBUG_LINE, 13) op(DEBUG, 14)
// clang-format on

#define WEFT_TRACELOG_TEXT(name, level)                      \
  "ilttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_" #name \
  " line file func msg "                                     \
  "\037!" #level ";"
#define WEFT_TRACELOG_POINT(name) \
  lttng_ust_tracepoint_lttng_ust_tracelog___LTTNG_UST_TRACEPOINT_LOGLEVEL_##name

#define WEFT_DEFINE_TRACELOG(name, level)                                                        \
  constinit abi::Tracepoint WEFT_TRACELOG_POINT(name);                                           \
  [[gnu::format(printf, 4, 0)]] void lttng_ust__vtracelog_LTTNG_UST_TRACEPOINT_LOGLEVEL_##name(  \
      const char* file, int line, const char* function, const char* format, va_list arguments) { \
    const Origin origin{file, line, function};                                                   \
    write_message(tracelog_sites[level], WEFT_TRACELOG_TEXT(name, level), &origin, format,       \
                  arguments);                                                                    \
  }                                                                                              \
  [[gnu::format(printf, 4, 5)]] void lttng_ust__tracelog_LTTNG_UST_TRACEPOINT_LOGLEVEL_##name(   \
      const char* file, int line, const char* function, const char* format, ...) {               \
    va_list arguments;                                                                           \
    va_start(arguments, format);                                                                 \
    lttng_ust__vtracelog_LTTNG_UST_TRACEPOINT_LOGLEVEL_##name(file, line, function, format,      \
                                                              arguments);                        \
    va_end(arguments);                                                                           \
  }

// NOLINTBEGIN(*-reserved-identifier): the names are LTTng's.
#pragma GCC visibility push(default)
extern "C" {

constinit abi::Tracepoint lttng_ust_tracepoint_lttng_ust_tracef___event;

[[gnu::format(printf, 1, 0)]] void lttng_ust__vtracef(const char* format, va_list arguments) {
  write_message(tracef_site, kTracefText, nullptr, format, arguments);
}

[[gnu::format(printf, 1, 2)]] void lttng_ust__tracef(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  lttng_ust__vtracef(format, arguments);
  va_end(arguments);
}

WEFT_EACH_LEVEL(WEFT_DEFINE_TRACELOG)
}
#pragma GCC visibility pop
// NOLINTEND(*-reserved-identifier)

namespace {

#define WEFT_START_TRACELOG(name, level) \
  WEFT_TRACELOG_POINT(name).is_on =      \
      needs_calls(tracelog_sites[level], WEFT_TRACELOG_TEXT(name, level));

__attribute__((constructor(103))) void start_messages() {
  lttng_ust_tracepoint_lttng_ust_tracef___event.is_on = needs_calls(tracef_site, kTracefText);
  WEFT_EACH_LEVEL(WEFT_START_TRACELOG)
}

}  // namespace
