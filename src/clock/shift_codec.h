#pragma once

#include <bit>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "clock/shift_table.h"

// The payload of a trace.dat's TIME_SHIFT option.
namespace weft {

// The payload has had four layouts and no version number, so this takes the newest whose size
// fits exactly. The result is normalized; there is none if no layout fits.
std::optional<ShiftTable> decode_shift_table(Bytes payload, std::endian order);

// In today's layout, which has a list for each CPU.
std::string encode_shift_table(const ShiftTable& table, std::endian order = std::endian::native);

}  // namespace weft
