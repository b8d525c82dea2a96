#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::symbols {

#ifdef __aarch64__
inline constexpr bool kIsArm64 = true;
#else
inline constexpr bool kIsArm64 = false;
#endif

// /proc/TID/syscall gives only pc and sp. x86-64 has no lr.
struct Registers {
  std::uint64_t pc = 0, sp = 0;
  std::optional<std::uint64_t> fp, lr;
};

// A place in code, the same in every process that has the module. The address is the ELF file's
// own, or the process's for JIT code. A caller's lies inside its call instruction.
struct Location {
  std::uint32_t module = 0;
  std::uint64_t address = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Location&) const = default;
};

struct Unwound {
  std::vector<Location> frames;  // innermost first
  bool is_complete = false;      // no frame is missing, down to the thread's first
};

// What is unknown is a function such as "0x1a2b", the file "" and line 0.
struct Frame {
  std::string function, file;
  std::string module;  // the file's base name
  std::uint32_t line = 0;
};

struct Range {
  std::uint64_t start = 0, end = 0;
  bool contains(std::uint64_t address) const { return address >= start && address < end; }
  bool overlaps(const Range& other) const { return start < other.end && other.start < end; }
  bool operator==(const Range&) const = default;
};

}  // namespace weft::symbols
