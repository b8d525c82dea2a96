#pragma once

#include "lttng/abi.h"

// The callbacks through which a provider hands over an event's fields.
namespace weft::lttng {

// For the events of weft_write_small_, whose fields it gathers in the Context.
extern const abi::Channel kSmallChannel;
// For any other. It copies each field as it comes: its data may be a temporary's.
extern const abi::Channel kGeneralChannel;

}  // namespace weft::lttng
