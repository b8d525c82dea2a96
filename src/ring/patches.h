#pragma once

#include <cstddef>
#include <cstdint>

// --span-of, on x86-64: the recorder plans patches, and the helper library applies them.
//
// A patch is a jump over a function's first instructions, to a trampoline that has them. The call
// is timed on its way there, and the function is given another return address: a *return stub* in
// the library, which times the return and goes on to the real address. Each stub stands for one
// real address for good. So a stack can always be unwound or resumed, by whatever means, on any
// thread and from any copy, and nothing that the library remembers of open calls can harm it.
//
// A process asks at the door with kCallForPatches. It then sends a byte with the descriptor of
// each file that it has loaded, and gets a PlanHead and the descriptor of the plan. That holds
// Patches, and after them their sites' texts.
namespace weft::ring {

inline constexpr std::size_t kJumpSize = 5;

// Aligned to its size. It describes itself, for an unwinder that finds a thread in it.
struct Trampoline {
  static constexpr std::uint32_t kMagic = 0x31725477;
  // The code pushes `patch` and jumps to `entry`. The function's instructions follow from here.
  static constexpr std::size_t kBodyAt = 12;

  // What an instruction stands for.
  struct Origin {
    std::uint8_t offset : 5;  // from the patch
    std::uint8_t pushed : 3;  // words, by the trampoline alone
  };

  std::uint8_t code[52];
  Origin origins[52];
  std::int32_t to_patched;  // from its own start
  std::uint32_t magic;
  std::uint64_t patch;  // the process's copy of the Patch
  std::uint64_t entry;
};
static_assert(sizeof(Trampoline) == 128, "shared layout: change kMagic");

struct Patch {
  std::uint64_t address;  // the file's own
  std::uint32_t text;     // its offset in the plan; functions of one name share it
  std::uint8_t original_size;
  std::uint8_t original[19];
  bool loops_to_start;
  bool is_part;     // that the compiler has split off the function of this name
  bool is_of_libc;  // so the library calls it too
  // The trampoline is made as if it lay at `address`. These are its 32-bit distances to the file.
  std::uint8_t distance_count;
  std::uint8_t distances_at[12];
  Trampoline trampoline;

  // Zeros, for the library's own use.
  std::uint64_t room[16];
};

struct PlanHead {
  std::uint64_t number;  // differs for each file
  std::uint64_t size;
  std::uint64_t patch_count;  // they are in the order of their addresses
  // Code that a runtime has generated ahead of time, such as V8's built-ins.
  std::uint64_t generated_start;
  std::uint64_t generated_size;
};

// A return stub is `call *-16(%rsp); push ADDRESS(%rip); jmp`, and aligned to its size.
struct ReturnStub {
  static constexpr std::size_t kSize = 16;
  static constexpr std::size_t kReturnAt = 4;
  static constexpr std::size_t kDistanceAt = 6;  // to the real address, from kJumpAt
  static constexpr std::size_t kJumpAt = 10;
  // Its unwind rule puts the CFA this far above the stack pointer, as no function's does.
  static constexpr int kFrameSize = 2;
};

}  // namespace weft::ring
