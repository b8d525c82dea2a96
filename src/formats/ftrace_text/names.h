#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What the text spells in words, or leaves out, and a trace.dat has as such.
namespace weft::ftrace_text {

// Empty if unknown.
std::string_view system_of(std::string_view event);

// A sched_switch's prev_state, from "R+" or "D|K".
std::optional<std::uint64_t> state_bits(std::string_view letters);

// From "FUTEX_WAIT|FUTEX_PRIVATE_FLAG".
std::optional<std::uint64_t> futex_operation(std::string_view names);

// The text does not say whose numbers its system calls have, but the common calls of one
// architecture have the numbers of rare ones in the other.
class MachineGuesser {
 public:
  void add_call(std::int64_t number);
  bool has_calls() const { return has_calls_; }
  // As uname gives it; empty unless the calls leave no doubt.
  std::string_view machine() const;

 private:
  std::uint64_t x86_64_ = 0;
  std::uint64_t arm64_ = 0;
  std::uint64_t others_ = 0;
  bool has_calls_ = false;
};

}  // namespace weft::ftrace_text
