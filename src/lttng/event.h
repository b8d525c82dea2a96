#pragma once

#include <weft/detail/abi.h>

#include "lttng/abi.h"
#include "lttng/refusals.h"
#include "ring/segment.h"

namespace weft::lttng {

// One of a provider's events, as a site of libweft's. Its text follows it.
struct Event {
  struct Field {
    std::uint8_t type;         // a weft_type_
    std::uint8_t size;         // of a number, or of an element
    std::uint8_t length_size;  // of the number before a sequence; else 0
    bool is_reversed;          // it comes in network order
    std::uint32_t length;      // of an array
  };

  abi::Recorder recorder;  // first, since a Context points to it
  abi::EventCommon common;
  abi::Probe probes[2];
  weft_site_ site;
  std::uint64_t small_types;  // as weft_write_small_ takes them, if it can
  std::size_t field_count;
  Field fields[ring::Descriptions::kMostFields];

  // The registry's.
  const abi::EventDescription* description;
  Event* next_in_bucket;
  Event* next_of_provider;

  char* text() { return reinterpret_cast<char*>(this + 1); }
};

// From malloc. Null, after a refusal, if weft cannot record it.
Event* make_event(const abi::Provider& provider, const abi::EventDescription& description);

// Whether a tracepoint should call the library. Only a recorder that launched the process can turn
// it off: any other may come at any time, and the library has no thread that would notice.
bool needs_calls(weft_site_& site, const char* text);

inline bool is_recorded(weft_site_& site, const char* text) {
  const std::uint64_t now =
      __atomic_load_n(__atomic_load_n(&weft_generation_, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
  const std::uint64_t answer = __atomic_load_n(&site.seen, __ATOMIC_RELAXED) - now;
  if (answer <= 1) [[likely]]
    return answer != 0;
  repeat_refusals();
  return weft_resolve_(&site, text) != 0;
}

}  // namespace weft::lttng
