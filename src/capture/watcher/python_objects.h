#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ring/python.h"

namespace weft {

// Reads the objects of a Python interpreter that goes on running. What cannot be read is zero.
class PythonObjects {
 public:
  explicit PythonObjects(const weft_python& layout) : layout_(layout) {}

  // Begins a new view. Within one, each block of memory is copied once, so neighbouring frames are
  // of one moment.
  void look_through(pid_t tid) {
    tid_ = tid;
    blocks_.clear();
  }

  template <class Value = std::uint64_t>
  Value at(std::uint64_t address) {
    Value value{};
    copy(address, &value, sizeof value);
    return value;
  }
  std::uint64_t reference_at(std::uint64_t address) {
    return at(address) & ~std::uint64_t{layout_.reference_tags};
  }
  std::uint64_t type_of(std::uint64_t object) { return at(object + layout_.object_type); }

  // These three cut what is too long. A str is given as UTF-8.
  std::string c_string(std::uint64_t address);
  std::string text(std::uint64_t object);
  std::string bytes(std::uint64_t object);

 private:
  static constexpr std::size_t kBlockSize = 2048;

  void copy(std::uint64_t address, void* into, std::size_t size);

  const weft_python& layout_;
  pid_t tid_ = 0;
  std::unordered_map<std::uint64_t, std::array<std::uint8_t, kBlockSize>> blocks_;
};

// The line of an instruction, by a code object's `co_linetable`. 0 if it has none.
std::uint32_t python_line(std::string_view table, std::int32_t first_line,
                          std::uint64_t instruction);

}  // namespace weft
