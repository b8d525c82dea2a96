#pragma once

#include <cstdint>

#include "base/file.h"
#include "ring/segment.h"

// In huge pages, a ring costs its writer a page fault for each 2 MiB, and not one for each 64 KiB
// or less. They are also quicker to allocate and to free.
namespace weft {

// Maps the file at an address that suits huge pages.
std::uint8_t* map_segment(const File& file, std::uint64_t size);

// Before the file is allocated: puts as much of the large rings in huge pages as the kernel gives
// in a short time, and their starts first. Linux 6.1 and later do that whatever shmem_enabled says,
// unless it is "deny".
void allocate_huge_pages(const File& file, std::uint8_t* base, const ring::Layout& layout);

}  // namespace weft
