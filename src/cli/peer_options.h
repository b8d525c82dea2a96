#pragma once

#include <memory>
#include <string>
#include <vector>

#include "capture/options.h"
#include "cli/command.h"

namespace weft::cli {

// -A and --via, and which machine the options after them are for.
class PeerArguments {
 public:
  // Declares its own options, and has those of `command` that select events go to the last peer.
  PeerArguments(Command& command, RecordOptions& wanted);
  ~PeerArguments();

  // After parsing: checks the peers' options, and puts them in `wanted`. Throws UsageError.
  void settle();

 private:
  struct Section;

  void redirect(Option& option);
  void begin_peer(PeerOptions peer);
  void set_name(const std::string& name);

  RecordOptions& wanted_;
  std::vector<std::unique_ptr<Section>> sections_;
};

}  // namespace weft::cli
