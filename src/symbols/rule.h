#pragma once

#include <cstdint>

namespace weft::symbols {

// How to work a value out: base + offset, or if it `loads`, the word at that address plus addend.
struct Formula {
  // The CFA, or canonical frame address, is the caller's stack pointer.
  enum class Base : std::uint8_t { unknown, zero, cfa, sp, fp, lr };

  Base base = Base::unknown;
  bool loads = false;
  std::int16_t addend = 0;
  std::int32_t offset = 0;

  bool is_saved_in_frame() const { return base == Base::cfa && loads; }
};

// How to get from one instruction to the registers of its function's caller.
struct Rule {
  enum class Kind : std::uint8_t {
    none,       // there is no unwind information
    call,       // the caller's pc is a return address
    signal,     // the caller's pc is the instruction that a signal interrupted
    outermost,  // there is no caller
  };

  Kind kind = Kind::none;
  std::uint16_t pushed = 0;  // bytes of saved registers below the CFA, with the return address
  Formula cfa, pc, fp, lr;
};

}  // namespace weft::symbols
