#include "base/error.h"
#include "capture/options.h"
#include "capture/session/recovery.h"
#include "cli/command.h"

namespace weft::cli {
namespace {

class Save : public Command {
 public:
  Save() {
    summary = "Have a running flight recorder save its history, and print where";
    example = "weft report \"$(weft save /var/tmp/server.weft)\"";
    operands = "[RECORDING]";
  }

  int run(const std::vector<std::string>& arguments) override {
    if (arguments.size() > 1) fail_usage("save takes one recording");
    fmt::print("{}\n", save_recording(arguments.empty() ? RecordOptions{}.output : arguments[0]));
    return 0;
  }
};

const Registration<Save> save_command("save", 11);

}  // namespace
}  // namespace weft::cli
