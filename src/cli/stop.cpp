#include "cli/kernel_step.h"
#include "ftrace/changes.h"

namespace weft::cli {
namespace {

class Stop : public KernelStep {
 public:
  Stop() : KernelStep({"-a", "-t"}) {
    summary = "Stop the kernel tracing that `start` began, and keep its events";
    example = "sudo weft stop";
  }

  int run(const std::vector<std::string>& /*arguments*/) override {
    const std::vector<ftrace::Instance> wanted = buffers();
    // A recorder's buffer is refused: that would leave a gap in its recording.
    ftrace::Changes claims;
    for (const ftrace::Instance& buffer : wanted) claims.claim(buffer);
    for (const ftrace::Instance& buffer : wanted) buffer.write("tracing_on", "0");
    return 0;
  }
};

const Registration<Stop> stop_command("stop", 61);

}  // namespace
}  // namespace weft::cli
