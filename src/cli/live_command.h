#pragma once

#include "cli/record_options.h"
#include "live/session.h"

namespace weft::cli {

// A command that watches events as they happen: record's options and --filter, the summary, and the
// exit status.
class LiveCommand : public Command {
 public:
  int run(const std::vector<std::string>& arguments) final;

 protected:
  LiveCommand();

  // Called when the options are parsed, before they are checked. It may add kernel events.
  virtual void prepare(RecordOptions& /*options*/) {}
  // Likewise for each peer, after its options are checked.
  virtual void prepare_peer(PeerOptions& /*peer*/) {}
  // Reads the session to its end. Returns how many of the events it read could not be shown.
  virtual std::uint64_t watch(LiveSession& session) = 0;
  // Takes what the session's Problems say.
  virtual void tell(const std::string& message);
  bool is_quiet() const { return arguments_.quiet; }

  Selection selection_;
  bool uses_samples_ = false;
  bool sifts_itself_ = false;  // the session gives every event, whatever selection_ says
  Authors authors_ = Authors::listed;

 private:
  void refuse_what_needs_a_file();
  void print_summary(const LiveResult& result) const;

  RecordArguments arguments_;
};

}  // namespace weft::cli
