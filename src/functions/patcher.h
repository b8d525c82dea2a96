#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "functions/binary.h"
#include "ring/patches.h"

namespace weft::functions {

// Why a function cannot be patched. It goes on from "it".
using Refusal = std::string_view;

// Decides which of a file's functions can be patched safely, and how.
class Patcher {
 public:
  explicit Patcher(Binary& binary);

  // The Patch has no text yet.
  std::variant<ring::Patch, Refusal> patch_for(const Function& function);

 private:
  Binary& binary_;
  // In order: the addresses that code far away may go to. Some are only bytes that look so.
  std::vector<std::uint64_t> far_targets_;
  Refusal refusal_of_all_;
};

}  // namespace weft::functions
