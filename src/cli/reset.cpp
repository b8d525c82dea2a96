#include "ftrace/reset.h"

#include "base/error.h"
#include "cli/kernel_step.h"
#include "ftrace/changes.h"

namespace weft::cli {
namespace {

class Reset : public KernelStep {
 public:
  Reset() : KernelStep({"-a", "-b", "-t"}) {
    summary = "Turn off all kernel tracing in the main buffer, and empty it";
    example = "sudo weft reset";
    add_flag("-d", "Remove the instances that -B names", remove_);
  }

  int run(const std::vector<std::string>& /*arguments*/) override {
    if (remove_ && !names_a_buffer()) fail_usage("-d needs -B: the main buffer cannot be removed");
    ftrace::Changes::undo_abandoned();
    for (const ftrace::Instance& buffer : buffers()) {
      ftrace::reset(buffer);
      if (remove_) buffer.destroy();
    }
    return 0;
  }

 private:
  bool remove_ = false;
};

const Registration<Reset> reset_command("reset", 64);

}  // namespace
}  // namespace weft::cli
