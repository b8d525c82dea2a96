#pragma once

#include <cstddef>
#include <string_view>

#include "live/session.h"

namespace weft::cli {

// The terminal's alternate screen, for as long as it lives. The keyboard and the terminal's modes
// are left alone, since the command that is profiled may be using them.
class Screen {
 public:
  // Whether stdout is a terminal that can be redrawn.
  static bool is_available();

  explicit Screen(LiveSession& session);
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // How many draw() can show now.
  static std::size_t lines();
  // Replaces what is shown with safe lines, which are cut at the right edge.
  void draw(std::string_view text);

 private:
  LiveSession& session_;
};

}  // namespace weft::cli
