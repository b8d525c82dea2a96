#include "cli/kernel_step.h"

namespace weft::cli {
namespace {

class Stop : public KernelStep {
 public:
  Stop() : KernelStep({"-a", "-t"}) {
    summary = "Stop the kernel tracing that `start` began, and keep its events";
    example = "sudo weft stop";
  }

  int run(const std::vector<std::string>& /*arguments*/) override {
    for (const ftrace::Instance& buffer : buffers()) buffer.write("tracing_on", "0");
    return 0;
  }
};

const Registration<Stop> registration("stop", 61);

}  // namespace
}  // namespace weft::cli
