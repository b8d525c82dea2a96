#pragma once

#include <string>

#include "capture/source.h"

namespace weft {

// Its totals are those of all the machines.
struct RecordResult : Outcome {
  int command_status = 0;
  std::string saves;         // further lines for the summary
  std::string slowest_save;  // the path of the one with the slowest --save-on span, if any
};

// Records until the command or the attached processes end, the duration passes, or a signal comes.
// Throws LaunchError if the command cannot be run.
RecordResult record(const RecordOptions& options, const PeerMaker& make_peer);

}  // namespace weft
