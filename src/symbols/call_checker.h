#pragma once

#include <map>
#include <vector>

#include "base/flat_map.h"
#include "symbols/code.h"
#include "symbols/instructions.h"

namespace weft::symbols {

// Tells from the machine code whether a word on a stack can be a function's return address.
class CallChecker {
 public:
  enum class Fit : std::uint8_t {
    no,
    unreadable,
    possible,  // it follows a call whose target is computed
    exact,     // it follows a call of that function, or of one that jumps to it
  };

  // A callee that any call possibly fits.
  static constexpr std::uint64_t kAnyFunction = 1;

  explicit CallChecker(Code& code) : code_(code) {}

  // `callee` is any address in the function.
  Fit fit(std::uint64_t return_address, std::uint64_t callee);
  // The return addresses of the calls of `callee` in the function that was called just before
  // `return_address`.
  std::vector<std::uint64_t> calls_between(std::uint64_t return_address, std::uint64_t callee);
  // What the function has reserved on the stack by the time that it reaches `address`, at least.
  std::uint64_t reserved_at(std::uint64_t address);
  // For when the process's code has changed.
  void forget();

 private:
  struct Call {
    Fit at_least = Fit::no;
    std::uint64_t target = 0;  // past any PLT stub; 0 if unknown
  };

  Call call_before(std::uint64_t return_address);
  Call resolve(const Branch& call);
  Fit fit_of_jumps(std::uint64_t from, const Range& callee);
  std::vector<std::uint8_t> bytes_of(Range range);

  Code& code_;
  FlatMap<Call> calls_;
  FlatMap<std::uint64_t> reserved_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Fit> jumps_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<std::uint64_t>> between_;
};

}  // namespace weft::symbols
