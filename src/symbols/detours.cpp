#include "symbols/detours.h"

#include "base/bytes.h"

namespace weft::symbols {
namespace {

bool read_trampoline(Code& code, std::uint64_t address, ring::Trampoline& trampoline) {
  return !kIsArm64 && address % sizeof trampoline == 0 &&
         code.read(address, &trampoline, sizeof trampoline) &&
         trampoline.magic == ring::Trampoline::kMagic;
}

}  // namespace

bool leave_return_stub(Code& code, const Rule& rule, Registers& registers) {
  using ring::ReturnStub;
  const std::uint64_t stub = registers.pc - registers.pc % ReturnStub::kSize;
  std::int32_t distance = 0;
  registers.sp += rule.cfa.offset - ReturnStub::kFrameSize;
  return code.read(stub + ReturnStub::kDistanceAt, &distance, sizeof distance) &&
         code.read(stub + ReturnStub::kJumpAt + distance, &registers.pc, sizeof registers.pc);
}

bool leave_trampoline(Code& code, Registers& registers) {
  ring::Trampoline trampoline;
  const std::uint64_t at = registers.pc % sizeof trampoline;
  if (at >= sizeof trampoline.code || !read_trampoline(code, registers.pc - at, trampoline))
    return false;
  registers.pc = registers.pc - at + trampoline.to_patched + trampoline.origins[at].offset;
  registers.sp += trampoline.origins[at].pushed * sizeof registers.sp;
  return true;
}

void undo_patch(Code& code, std::uint64_t address, std::span<std::uint8_t> copy) {
  constexpr std::uint8_t kJump = 0xe9;
  constexpr std::size_t kEndbrSize = 4;
  const std::optional<Range> function = code.function_at(address + copy.size() - 1);
  std::uint8_t start[kEndbrSize + ring::kJumpSize];
  if (copy.empty() || !function || address >= function->start + sizeof start ||
      !code.read(function->start, start, sizeof start)) {
    return;
  }
  const std::size_t at = start[0] == kJump ? 0 : kEndbrSize;
  const std::uint64_t patched = function->start + at;
  ring::Trampoline trampoline;
  std::uint8_t original[ring::kJumpSize];
  if (start[at] != kJump ||
      !read_trampoline(code, patched + ring::kJumpSize + load<std::int32_t>(&start[at + 1]),
                       trampoline) ||
      !code.read(trampoline.patch + offsetof(ring::Patch, original), original, sizeof original)) {
    return;
  }
  for (std::size_t i = 0; i < sizeof original; ++i) {
    if (patched + i - address < copy.size()) copy[patched + i - address] = original[i];
  }
}

}  // namespace weft::symbols
