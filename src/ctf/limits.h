#pragma once

#include <cstddef>
#include <cstdint>

// What the reader refuses. docs/reference/limits.md lists the same figures.
namespace weft::ctf {

inline constexpr std::size_t kMostMetadataBytes = std::size_t{64} << 20;
inline constexpr int kMostNesting = 64;
// Counted with every alias expanded, since a few lines of aliases can name billions of fields.
inline constexpr std::size_t kMostFieldClasses = 1'000'000;
inline constexpr std::size_t kMostNameBytes = 1024;
inline constexpr std::uint64_t kMostLinkSteps = 50'000'000;
inline constexpr std::size_t kMostStreamClasses = 4096;
inline constexpr std::size_t kMostEventClasses = 200'000;
inline constexpr std::size_t kMostEnvEntries = 10'000;
inline constexpr std::size_t kMostBadStatements = 100;
inline constexpr std::uint64_t kMostAlignment = std::uint64_t{1} << 23;  // bits
// In one event. They take no input, so the input's size does not bound them.
inline constexpr std::uint64_t kMostEmptyElements = 65536;
inline constexpr int kMostDirectoryDepth = 32;
inline constexpr int kMostPrintfWidth = 65536;

// A field that is another's length or selector saves its value in a numbered slot. The packet
// header has the first slots, a stream class the next, and an event class the rest.
inline constexpr std::size_t kTraceSlots = 16;
inline constexpr std::size_t kStreamSlots = 64;
inline constexpr std::size_t kSlots = 1088;

}  // namespace weft::ctf
