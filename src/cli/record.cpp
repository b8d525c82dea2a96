#include "base/error.h"
#include "capture/command/child.h"
#include "capture/session/recorder.h"
#include "cli/record_options.h"
#include "cli/summary.h"
#include "recording/samples.h"
#include "remote/dial.h"

namespace weft::cli {
namespace {

class Record : public Command {
 public:
  Record() {
    summary = "Record a command, running programs or the kernel";
    example = "weft record -u 'http:*' -- ./server --port 8080";
  }

  int run(const std::vector<std::string>& command_line) override {
    const RecordOptions& wanted = arguments_.settle(command_line);
    try {
      const RecordResult result = record(wanted, remote::make_peer);
      print_summary(result, wanted);
      return result.failed
                 ? kRecordFailure
                 : arguments_.exit_status(result.command_status,
                                          result.totals.all_lost() != 0 || result.lost_uncounted);
    } catch (const LaunchError& error) {
      tell_user(error.what());
      return error.status;
    }
  }

 private:
  void print_summary(const RecordResult& result, const RecordOptions& wanted) const {
    const std::string& output = wanted.output;
    if (arguments_.quiet && result.remarks.empty() && !result.failed &&
        std::none_of(result.peers.begin(), result.peers.end(), needs_attention))
      return;
    std::string text = summarize(result.totals, output) + summarize_peers(result.peers);
    text += result.saves + summarize_earlier(output);
    for (const std::string& remark : result.remarks) text += "\n" + remark;
    if (!result.slowest_save.empty()) {
      text += "\n" + next_step_after_save(result.slowest_save, wanted);
    } else if (result.totals.events != 0 || path_exists(output + kSamplesFile)) {
      text += "\n" + next_step(output);
    }
    tell_user(text);
  }

  RecordArguments arguments_{*this};
};

const Registration<Record> record_command("record", 10);

}  // namespace
}  // namespace weft::cli
