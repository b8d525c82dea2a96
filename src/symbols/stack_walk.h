#pragma once

#include "base/bytes.h"
#include "symbols/call_checker.h"
#include "symbols/code.h"

namespace weft::symbols {

// Finds the frames in a copy of a stack, which starts at the stack pointer.
//
// A frame is left by its function's unwind rule, or by the frame pointer if there is no rule. A
// rule may need a register that the sample lacks. The return address is then searched for, among
// the stale ones that earlier calls have left in uninitialised variables. A candidate counts only
// if it follows a call of this very function, or lies just where the function's prologue puts it,
// and if the stack unwinds from there to its end through calls that all fit. Otherwise the walk
// stops.
//
// On arm64 without lr, a leaf's caller is left out if it calls the leaf from several places or
// through a pointer. The frames beyond it are given, but the stack does not count as complete.
void walk_stack(Code& code, CallChecker& calls, const Registers& registers, Bytes stack,
                Unwound& result);

}  // namespace weft::symbols
