#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/text_buffer.h"
#include "kevent/symbols.h"

namespace weft::kevent {

// The message of a trace_printk(), which stores the address of its format and packed arguments.
void write_printk(std::uint64_t format_address, Bytes arguments, const Kernel& kernel,
                  TextBuffer& out);

}  // namespace weft::kevent
