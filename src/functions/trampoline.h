#pragma once

#include <span>

#include "functions/decoding.h"
#include "ring/patches.h"

namespace weft::functions {

// Gives the patch a trampoline that does what these instructions do, and then goes on after them.
// Only the last may be a call. False if one cannot be moved.
bool make_trampoline(ring::Patch& patch, std::span<const Instruction> moved);

}  // namespace weft::functions
