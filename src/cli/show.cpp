#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/kernel_step.h"

namespace weft::cli {
namespace {

// Line by line, since the text can be many times the size of the buffer.
void print_file(const std::string& path) {
  const File file(path, O_RDONLY);
  std::string pending;
  char block[16384];
  while (const ssize_t size = TEMP_FAILURE_RETRY(::read(file.fd(), block, sizeof block))) {
    if (size < 0) fail_errno("cannot read {}", path);
    pending.append(block, size);
    std::vector<std::string_view> lines = split(pending, '\n');
    std::string unfinished(lines.back());
    lines.pop_back();
    for (const std::string_view line : lines) fmt::print("{}\n", printable(line));
    pending = std::move(unfinished);
  }
  fmt::print("{}", printable(pending));
}

class Show : public KernelStep {
 public:
  Show() : KernelStep({"-c", "-f", "-p", "-s"}) {
    summary = "Print the kernel's main buffer as the kernel words it, and keep its events";
    example = "sudo weft show";
  }

  int run(const std::vector<std::string>& /*arguments*/) override {
    for (const ftrace::Instance& buffer : buffers()) print_file(buffer.path("trace"));
    return 0;
  }
};

const Registration<Show> show_command("show", 63);

}  // namespace
}  // namespace weft::cli
