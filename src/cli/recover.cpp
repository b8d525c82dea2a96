#include "base/error.h"
#include "capture/options.h"
#include "capture/session/recovery.h"
#include "cli/command.h"
#include "cli/summary.h"

namespace weft::cli {
namespace {

class Recover : public Command {
 public:
  Recover() {
    summary = "Finish a recording whose recorder was killed";
    example = "weft recover trace.weft";
    operands = "[RECORDING]";
  }

  int run(const std::vector<std::string>& arguments) override {
    if (arguments.size() > 1) fail_usage("recover takes one recording");
    const std::string output = arguments.empty() ? RecordOptions{}.output : arguments[0];
    const std::optional<Outcome> recovery = recover_recording(output);
    if (!recovery) {
      tell_user(fmt::format("{} is finished already", output));
      return 0;
    }
    std::string text = summarize(recovery->totals, output) + summarize_peers(recovery->peers);
    for (const std::string& remark : recovery->remarks) text += "\n" + remark;
    tell_user(text + "\n" + next_step(output));
    return 0;
  }
};

const Registration<Recover> recover_command("recover", 12);

}  // namespace
}  // namespace weft::cli
