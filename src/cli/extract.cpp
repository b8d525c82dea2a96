#include "capture/kernel/extract.h"
#include "base/error.h"
#include "cli/kernel_options.h"
#include "cli/kernel_step.h"
#include "cli/summary.h"

namespace weft::cli {
namespace {

class Extract : public KernelStep {
 public:
  Extract() : KernelStep({"-a", "-k", "-s", "-t", "-O", "-p", "--ts-offset", "--verbose"}) {
    summary = "Move the events in the kernel's main buffer to a file";
    example = "sudo weft extract -o sched.dat";
    options.push_back({"-o,--output", "PATH", "NAME.dat (default trace.dat), or else a recording",
                       [this](const std::string& path) {
                         if (path.empty()) fail_usage("the path is empty");
                         output_ = path;
                       }});
    add_flag("--replace", "Delete an earlier recording there, and do not keep it as PATH.old",
             replace_);
    add_kernel_file_options(*this, file_);
  }

  int run(const std::vector<std::string>& /*arguments*/) override {
    const Totals totals = extract_kernel_events(buffers(), file_, output_, replace_);
    tell_user(summarize(totals, output_) + summarize_earlier(output_) +
              (totals.events != 0 ? "\n" + next_step(output_) : ""));
    return 0;
  }

 private:
  std::string output_ = "trace.dat";
  bool replace_ = false;
  KernelFileOptions file_;
};

const Registration<Extract> extract_command("extract", 62);

}  // namespace
}  // namespace weft::cli
