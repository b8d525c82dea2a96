#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "capture/kernel/usdt.h"
#include "capture/programs/site_notes.h"
#include "cli/command.h"
#include "cli/list_functions.h"
#include "ftrace/events.h"
#include "ftrace/instance.h"

namespace weft::cli {
namespace {

// Which parts to print. With more than one, each has a heading.
struct KernelListing {
  bool events = true;
  bool tracers = true;
  bool clocks = true;
};

// Throws if tracefs is absent or closed to the user.
void print_kernel_list(KernelListing parts) {
  const bool headings = parts.events + parts.tracers + parts.clocks > 1;
  const auto print = [headings](const char* heading, const std::vector<std::string>& names) {
    if (headings) fmt::print("{}:\n", heading);
    for (const std::string& name : names) fmt::print("{}{}\n", headings ? "  " : "", name);
  };
  if (parts.events) print("events", ftrace::available_events());
  if (parts.tracers) print("tracers", ftrace::Instance().words("available_tracers"));
  if (parts.clocks) print("clocks", ftrace::Instance().clocks());
}

void print_sites(const std::string& binary, const std::string& path) {
  const std::vector<SiteNote> sites = read_site_notes(path);
  const std::string probes = list_usdt_probes(path);
  if (sites.empty() && probes.empty())
    tell_user(
        fmt::format("{} has no tracepoints of its own; a library that it loads may have", binary));
  std::size_t width = 0;
  for (const SiteNote& site : sites) width = std::max(width, site.name.size());
  for (const SiteNote& site : sites) {
    std::string fields;
    for (const std::string& field : site.fields) fields += (fields.empty() ? "" : ", ") + field;
    fmt::print("{}\n", printable(fmt::format("{:<{}}  {:<7}  ({})  {}:{}", site.name, width,
                                             site.kind, fields, site.file, site.line)));
  }
  fmt::print("{}", probes);
}

class List : public Command {
 public:
  List() {
    summary = "Print a program's tracepoints, or what the kernel can trace";
    example = "weft list ./server";
    operands = "[BINARY...]";
    add_flag("--functions", "The functions of each BINARY, for --span-of", lists_functions_);
    add_flag("-e,--events", "The kernel's events", parts_.events);
    add_flag("-t,--tracers", "The kernel's tracers", parts_.tracers);
    add_flag("-C,--clocks", "The kernel's clocks", parts_.clocks);
  }

  int run(const std::vector<std::string>& binaries) override {
    const bool chose_parts = parts_.events || parts_.tracers || parts_.clocks;
    if (chose_parts && !binaries.empty())
      fail_usage(
          "-e, -t and -C list the kernel's, and take no operand\nTo search, pipe the list to "
          "grep.");
    if (lists_functions_ && binaries.empty())
      fail_usage("--functions needs a program or a library");
    if (binaries.empty()) print_kernel_list(chose_parts ? parts_ : KernelListing{});
    for (const std::string& binary : binaries) {
      if (binaries.size() > 1) fmt::print("{}:\n", printable(binary));
      const std::string in_path = path_exists(binary) ? "" : find_program(binary);
      const auto print = lists_functions_ ? print_functions : print_sites;
      print(binary, in_path.empty() ? binary : in_path);
    }
    return 0;
  }

 private:
  KernelListing parts_{false, false, false};
  bool lists_functions_ = false;
};

const Registration<List> list_command("list", 80);

}  // namespace
}  // namespace weft::cli
