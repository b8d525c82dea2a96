#pragma once

#include <cstdint>

namespace weft {

// A traced state lasted exactly from one event to the next. A sampled one was seen at its start.
// What is inferred has no event of its own, and is the likeliest reading of the others.
enum class Evidence : std::uint8_t { traced, sampled, inferred };

}  // namespace weft
