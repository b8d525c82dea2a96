#include "capture/command/preload.h"

#include <filesystem>

#include "base/error.h"
#include "capture/segment/tally.h"
#include "ring/servable.h"

namespace weft {

using ring::Unserved;

std::string_view reason_for(Unserved why) {
  switch (why) {
    case Unserved::is_static:
      return "is linked statically";
    case Unserved::privileged:
      return "is set-uid, or gains privileges in another way";
    case Unserved::other_machine:
      return "is for another kind of processor, such as a 32-bit one";
    case Unserved::other_libc:
      return "has another libc than weft";
    case Unserved::sanitizer:
      return "has a sanitizer";
    case Unserved::go:
      return "is written in Go, which does not call libc";
    case Unserved::unreadable:
      return "cannot be read";
    case Unserved::too_large:
      return "has over 1,000 environment variables, or a shell command of over 16 KiB";
    case Unserved::no_library:
      return "cannot read weft's library, as its user or in its root directory";
    default:
      return "installed a seccomp filter, which might forbid weft's calls";
  }
}

std::string find_library(std::string_view option, std::string_view file) {
  std::error_code error;
  std::string path =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib" /
      "weft" / file;
  if (!path_exists(path)) fail("{} needs {}, which is missing\nInstall weft again.", option, path);
  if (path.find_first_of(" :;$") != std::string::npos) {
    fail(
        "{} needs {}, and LD_PRELOAD cannot name a path with a space, ':', ';' or '$'\nInstall "
        "weft in another place.",
        option, path);
  }
  return path;
}

std::optional<Unserved> judge_command(const std::string& library, const std::string& program) {
  const char* others = ::getenv("LD_PRELOAD");
  const std::optional<Unserved> why =
      ring::judge_in_path(program.c_str(), ring::Loader::of_this_process());
  return why == Unserved::none
             ? ring::judge_surroundings(library.c_str(), others != nullptr ? others : "")
             : why;
}

void prepend_to_variable(const char* name, const std::string& item) {
  const char* others = ::getenv(name);
  ::setenv(name, (others != nullptr ? item + ":" + others : item).c_str(), 1);
}

void offer_helper_library(const std::string& library, const std::string& program,
                          const SegmentFile& segment) {
  const std::optional<Unserved> why = judge_command(library, program);
  if (why == Unserved::none) {
    prepend_to_variable("LD_PRELOAD", library);
  } else if (why) {
    segment.extras().unserved.add(*why, program.c_str());
  }
}

std::vector<std::string> remarks_on_unserved(const SegmentFile& segment) {
  std::vector<std::string> remarks;
  for (std::size_t why = 1; why < std::size(segment.extras().unserved.kinds); ++why) {
    const auto [count, first] = tally_trouble(
        segment, [&](const ring::Extras& extras) { return &extras.unserved.kinds[why]; });
    if (count == 0) continue;
    remarks.push_back(fmt::format(
        "--preload left {} alone: it {}{}", first, reason_for(static_cast<Unserved>(why)),
        count > 1 ? fmt::format(" (and {} more like it)", count - 1) : ""));
  }
  return remarks;
}

}  // namespace weft
