#include "capture/command/not_joined.h"

#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/process.h"
#include "ring/servable.h"

namespace weft {
namespace {

// Asks the program's own loader, which then does not run it. Empty if it does not say.
std::string missing_library(const std::string& program) try {
  const ring::ProgramFile file(AT_FDCWD, program.c_str());
  char text[PATH_MAX] = {};
  if (!file.read(0, text, SELFMAG).starts_with(ELFMAG)) return "";
  const Elf64_Phdr loader = file.segment(PT_INTERP);
  if (loader.p_type == PT_NULL) return "";
  file.read(loader.p_offset, text, sizeof text - 1);

  Pipe errors;
  weft::Process asked({text, "--list", std::filesystem::absolute(program)},
                      {ProcessOptions::kDevNull, ProcessOptions::kDevNull, errors.writer.get()});
  errors.writer = Fd();
  if (!asked.wait_for(std::chrono::seconds(10))) {
    asked.send_signal(SIGKILL);
    return "";
  }
  const std::string_view said(text, std::max(::read(errors.reader.get(), text, sizeof text), 0L));
  const std::size_t end = said.find(": cannot open shared object file");
  if (end == std::string_view::npos) return "";
  const std::string_view before = said.substr(0, end);
  return std::string(before.substr(before.rfind(' ') + 1));
} catch (const std::exception&) {
  return "";
}

std::string ways_to_find_libweft() {
  std::error_code ignored;
  const std::filesystem::path prefix =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  std::string directory = "DIRECTORY";
  for (const char* name : {"lib64", "lib"}) {
    if (path_exists(prefix / name / "libweft.so")) directory = prefix / name;
  }
  return fmt::format(
      "link the program with $(pkg-config --libs weft) or -Wl,-rpath,{0}, or run it with "
      "LD_LIBRARY_PATH={0}.",
      directory);
}

}  // namespace

std::string why_not_started(const RecordOptions& options) {
  const std::string& command = options.command[0];
  // Another user's program must not be loaded with weft's rights.
  const std::string library = options.user.empty() ? missing_library(find_program(command)) : "";
  if (library.starts_with("libweft.")) {
    return fmt::format("{} could not load {}, and never ran\nTo say where that is, {}", command,
                       library, ways_to_find_libweft());
  }
  if (!library.empty()) {
    return fmt::format(
        "{} could not load {}, and never ran\nInstall that, or name its directory in "
        "LD_LIBRARY_PATH.",
        command, library);
  }
  return fmt::format(
      "{} ended with status {}, as it does when a program or library is not found\nIf its message "
      "names libweft, {}",
      command, kNotFoundStatus, ways_to_find_libweft());
}

std::string why_not_joined(const std::string& command) {
  if (ring::ProgramFile(AT_FDCWD, find_program(command).c_str()).gains_privileges()) {
    return fmt::format(
        "{} has tracepoints, but did not join the recording\nA set-uid or set-gid program never "
        "does, nor one with file capabilities. Record a copy without those.",
        command);
  }
  return fmt::format(
      "{} has tracepoints, but did not join the recording\nA program joins before main() runs. "
      "Check that it gets that far without weft.",
      command);
}

}  // namespace weft
