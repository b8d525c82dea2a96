#include "ftrace/reset.h"

#include <algorithm>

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
    // With -B, a killed recorder's events go only if they are in a buffer that it names.
    ftrace::Changes::undo_abandoned([this](const ftrace::Changes& dead) {
      return !names_a_buffer() ||
             std::ranges::any_of(buffers(), [&](const auto& buffer) { return dead.holds(buffer); });
    });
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
