#include "capture/kernel/loaded_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "symbols/elf_file.h"

namespace weft {
namespace {

// Empty if the machine has no ldd. That may run code of the file, so it gets no more rights than
// the file's owner has.
std::string ask_ldd(const std::string& path) try {
  std::vector<std::string> words{"ldd", "--", path};
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return "";
  if (status.st_uid != 0 && status.st_uid != ::geteuid()) {
    words.insert(words.begin(), {"setpriv", fmt::format("--reuid={}", status.st_uid),
                                 "--regid=65534", "--clear-groups", "--no-new-privs"});
  }
  Pipe pipe;
  Process ldd(words, {ProcessOptions::kDevNull, pipe.writer.get(), ProcessOptions::kDevNull});
  pipe.writer = {};
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0;
       (size = TEMP_FAILURE_RETRY(::read(pipe.reader.get(), buffer.data(), buffer.size()))) > 0;) {
    text.append(buffer.data(), size);
  }
  ldd.wait();
  return text;
} catch (const SystemError&) {
  return "";
}

// Its lines are like "libc.so.6 => /lib/libc.so.6 (0x7f00)".
void add_needed_libraries(const std::string& path, std::set<std::string>& files) {
  const std::string listing = ask_ldd(path);
  for (std::string_view line : split(listing, '\n')) {
    line = line.substr(0, line.rfind(" (0x"));
    const std::size_t arrow = line.find(" => ");
    const std::filesystem::path library =
        trim(line.substr(arrow != std::string_view::npos ? arrow + 4 : 0));
    if (library.has_parent_path()) files.insert(library);
    // Java's launcher opens the virtual machine by itself.
    if (library.filename() == "libjli.so") files.insert(library.parent_path() / "server/libjvm.so");
  }
}

void add_named_program(const std::string& word, bool may_be_script, std::set<std::string>& files) {
  const std::string found = word.find('/') != std::string::npos ? word : find_program(word);
  // A library's path may be relative to the real place of the program.
  std::error_code error;
  const std::string path = std::filesystem::canonical(found, error);
  const Fd file = symbols::open_regular(path);
  if (!file || !files.insert(path).second) return;
  if (symbols::read_head(file.get())) return add_needed_libraries(path, files);
  std::string start(256, '\0');
  if (!may_be_script || ::pread(file.get(), start.data(), start.size(), 0) < 2 ||
      !start.starts_with("#!")) {
    return;
  }
  start.resize(std::min(start.find('\n'), start.size()));
  for (const std::string_view part : split(std::string_view(start).substr(2), ' '))
    add_named_program(std::string(trim(part)), false, files);
}

}  // namespace

std::vector<std::string> files_of_command(const std::vector<std::string>& words) {
  std::set<std::string> files;
  for (const std::string& word : words) add_named_program(word, true, files);
  return {files.begin(), files.end()};
}

std::vector<std::string> files_of_process(pid_t pid) {
  const std::optional<std::string> maps = try_read_file(fmt::format("/proc/{}/maps", pid));
  if (!maps) fail("--attach: cannot read the mappings of process {}\nIs it running?", pid);
  std::vector<std::string> files;
  for (const std::string_view line : split(*maps, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 2 || words[1].find('x') == std::string_view::npos) continue;
    // These names have no leading zeros.
    std::string name;
    for (const std::string_view end : split(words[0], '-')) {
      name += name.empty() ? "" : "-";
      name += end.substr(std::min(end.find_first_not_of('0'), end.size() - 1));
    }
    files.push_back(fmt::format("/proc/{}/map_files/{}", pid, name));
  }
  return files;
}

}  // namespace weft
