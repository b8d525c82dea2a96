#include "cli/kernel_step.h"

#include <algorithm>

#include "base/error.h"
#include "ftrace/events.h"

namespace weft::cli {

KernelStep::KernelStep(std::initializer_list<const char*> refused) {
  refused_options.assign(refused.begin(), refused.end());
  options.push_back({"-B", "NAME", "This ftrace instance, and not the main buffer",
                     [this](const std::string& name) {
                       if (std::count(names_.begin(), names_.end(), name) == 0)
                         names_.push_back(name);
                     }});
}

std::vector<ftrace::Instance> KernelStep::buffers() const {
  if (names_.empty()) return {ftrace::Instance()};
  const std::vector<std::string> known = ftrace::Instance::names();
  std::vector<ftrace::Instance> instances;
  for (const std::string& name : names_) {
    if (!std::binary_search(known.begin(), known.end(), name)) {
      fail("there is no ftrace instance \"{}\"\n{}`weft start -B NAME` creates one.", name,
           ftrace::suggestion(name, known));
    }
    instances.emplace_back(name);
  }
  return instances;
}

}  // namespace weft::cli
