#pragma once

#include <bit>
#include <cstdint>

#include "base/bytes.h"
#include "base/text_buffer.h"
#include "kevent/conversion.h"

// The kernel's ways to show a run of bytes. None reads past `bytes`.
namespace weft::kevent {

// For a conversion that shows_bytes(): MAC and IP addresses, UUIDs, and %*ph.
void write_pointed_bytes(const Conversion& conversion, Bytes bytes, std::endian order,
                         TextBuffer& out);

// "00000000,0000000f"
void write_bitmask(Bytes bytes, std::endian order, TextBuffer& out);
// "0-3,8"
void write_cpumask(Bytes bytes, Abi abi, TextBuffer& out);
// __print_array: numbers of `size` bytes each.
void write_array(Bytes bytes, std::uint32_t size, std::endian order, TextBuffer& out);
// The block address and length in a SCSI command.
void write_scsi_command(Bytes command, TextBuffer& out);
void write_xen_hypercall(std::uint64_t number, TextBuffer& out);

}  // namespace weft::kevent
