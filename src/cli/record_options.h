#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/command/child.h"
#include "capture/options.h"
#include "cli/command.h"
#include "cli/peer_options.h"
#include "timeline/filter.h"

namespace weft::cli {

inline constexpr int kRecordFailure = 125;

// The options of `record`, which the live commands share.
class RecordArguments {
 public:
  // Declares them on `command`, with its operands and its statuses.
  explicit RecordArguments(Command& command);

  // As they were parsed.
  RecordOptions& unsettled() { return wanted_; }
  // After parsing: checks them against each other. Throws UsageError.
  const RecordOptions& settle(const std::vector<std::string>& command_line);
  // The same, for the options that followed -A or --via.
  const RecordOptions& settle_for_peer();

  int exit_status(int command_status, bool lost_events) const {
    return strict && lost_events && command_status != kDiedOfSigint ? 4 : command_status;
  }

  bool strict = false;
  bool events_only = false;
  bool quiet = false;

 private:
  void add_selection_options(Command& command);
  void add_buffer_options(Command& command);
  void add_pids(const std::string& list);
  void add_choice(const std::string& value, bool excludes);
  void settle_filters();
  void settle_functions();
  void settle_events();
  void settle_clock();

  RecordOptions wanted_;
  std::vector<std::string> function_globs_;
  std::vector<Filter> filters_;
  std::optional<ring::WhenFull> when_full_;
  std::unique_ptr<PeerArguments> peers_;
};

}  // namespace weft::cli
