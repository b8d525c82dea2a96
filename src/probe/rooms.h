#pragma once

#include <cstddef>
#include <cstdint>

// The addresses that rings are mapped at. They must cost the program nothing: none of them is ever
// locked in memory, and under a limit on address space a recording takes no more than the library
// had set aside anyway.
namespace weft::probe {

// A Session's lanes, and then its segment. The lanes have the same place and size for every segment
// that the room holds, so a stale Lane is never ring data.
struct Room {
  std::uint8_t* start;
  std::size_t lanes_size;
  std::size_t segment_size;

  std::uint8_t* segment() const { return start + lanes_size; }
  std::uint8_t* end() const { return segment() + segment_size; }
};

std::size_t whole_pages(std::size_t size);

// The largest segment that the process's limit on address space should have to bear: SIZE_MAX
// without a limit, and 0 under a very low one.
std::size_t affordable_segment_size();

// Addresses that nothing can access yet. `start` is null if there are none. With addresses to
// spare, the segment's are fit for huge pages.
Room reserve_room(std::size_t segment_size, bool has_spare);

// Zeros that a forked child gets a copy of; null if there are none.
void* map_private(std::size_t size);

// Puts `size` bytes of the file, or zeros if `fd` is negative, in place of what is at `at`.
bool map_over(std::uint8_t* at, std::size_t size, int fd);

}  // namespace weft::probe
