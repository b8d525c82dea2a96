#pragma once

#include <string_view>

// What the recorder and the stand-in of --lttng agree on.
namespace weft::ring {

// The kind of a listed description whose text is a provider's or an event's name, a space, and what
// weft could not do for it.
inline constexpr char kRefusalKind = 'r';

inline constexpr std::string_view kLttngLibrary = "liblttng-ust.so.1";
inline constexpr std::string_view kLttngTracepointLibrary = "liblttng-ust-tracepoint.so.1";

}  // namespace weft::ring
