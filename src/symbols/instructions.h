#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"

// The few machine instructions by which an unwinder checks a guess. x86-64 code is searched for
// them without being decoded from its start, so a match is evidence and not proof.
namespace weft::symbols {

struct Branch {
  enum class Kind : std::uint8_t {
    direct,    // to `target`
    by_word,   // to the address that is stored at `target`
    computed,  // to anywhere
  };

  Kind kind = Kind::computed;
  std::uint64_t target = 0;
  std::uint64_t next = 0;  // the address after the instruction
};

// Each function takes code, and the address of its first byte.

// The calls that the code may end with.
std::vector<Branch> calls_ending(Bytes code, std::uint64_t address);
std::vector<Branch> jumps_in(Bytes code, std::uint64_t address);
// If the code starts with a PLT stub, the address of the word that it jumps by.
std::optional<std::uint64_t> word_of_stub(Bytes code, std::uint64_t address);

// The bytes that an x86-64 function's first instructions subtract from the stack pointer.
std::uint64_t reserved_by_prologue(Bytes code);

// Without arm64's pointer authentication code.
std::uint64_t plain_address(std::uint64_t address);

}  // namespace weft::symbols
