#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "capture/options.h"

namespace weft::remote {

// A live recorder takes events only as fast as someone reads them.
inline constexpr std::chrono::hours kForLiveConsumer{1};

// All that a recorder can ask of an agent. It has no place for a command, a path or a user.
struct Request {
  std::string clock;
  bool insists_on_clock = false;  // else the agent takes "mono" in place of one it cannot trust
  bool is_live = false;
  std::vector<pid_t> attach;  // empty: whatever runs there
  ProgramOptions program;
  KernelOptions kernel;
};

std::string encode_request(const Request& request);
// Throws an Error if it is malformed, or if check_from_peer() refuses it.
Request decode_request(Bytes payload);

}  // namespace weft::remote
