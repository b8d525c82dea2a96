#pragma once

#include <span>

#include "ring/patches.h"
#include "symbols/code.h"

// Takes registers from the code that --span-of adds (ring/patches.h) to the program's own.
namespace weft::symbols {

inline bool is_return_stub(const Rule& rule) {
  return rule.cfa.offset % 8 == ring::ReturnStub::kFrameSize && !kIsArm64 &&
         rule.cfa.base == Formula::Base::sp && !rule.cfa.loads;
}

// Makes pc the real return address. False if the process can no longer be read.
bool leave_return_stub(Code& code, const Rule& rule, Registers& registers);

// False if pc is in no trampoline.
bool leave_trampoline(Code& code, Registers& registers);

// Makes a copy of code from one function what it was before any patch.
void undo_patch(Code& code, std::uint64_t address, std::span<std::uint8_t> copy);

}  // namespace weft::symbols
