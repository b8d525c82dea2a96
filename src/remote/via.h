#pragma once

#include <optional>
#include <string>

#include "base/process.h"
#include "remote/link.h"

namespace weft::remote {

// Whether a command that weft starts can ask the user for a password.
bool is_in_foreground();

// The process of `COMMAND weft agent --stdio`. Ctrl-C does not end it, since the peer's last events
// have yet to come through it.
class ViaCommand {
 public:
  ViaCommand(const std::string& command, bool has_terminal);
  ViaCommand(const ViaCommand&) = delete;
  // Close the link first. What does not end by itself then is killed.
  ~ViaCommand();

  // Its standard input and output. Call it once.
  Link take_link() { return {std::move(from_.reader), std::move(to_.writer)}; }
  // As a shell gives it; nothing if it does not end in time.
  std::optional<int> wait_for_status(Timeout timeout);

 private:
  Pipe from_;
  Pipe to_;
  Process shell_;
};

}  // namespace weft::remote
