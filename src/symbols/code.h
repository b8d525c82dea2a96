#pragma once

#include <optional>

#include "symbols/location.h"
#include "symbols/rule.h"

namespace weft::symbols {

// What unwinding needs to know of a process. All addresses are the process's own.
class Code {
 public:
  struct Site {
    Location location;
    Rule rule;
    bool is_jit = false;
  };

  // Nothing unless the address is known to be code.
  virtual std::optional<Site> site_at(std::uint64_t address) = 0;
  virtual std::optional<Range> function_at(std::uint64_t address) = 0;
  virtual bool read(std::uint64_t address, void* into, std::size_t size) = 0;

 protected:
  ~Code() = default;
};

}  // namespace weft::symbols
