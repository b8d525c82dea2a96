#include "ftrace/instance.h"

#include <fcntl.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "ftrace/libtracefs.h"

namespace weft::ftrace {
namespace {

using Handle = std::unique_ptr<tracefs_instance, decltype(&tracefs_instance_free)>;

// libtracefs takes null for the top level.
Handle handle_of(const Instance& instance) {
  tracing_directory();  // which tells the library where that is
  if (instance.is_top_level()) return {nullptr, tracefs_instance_free};
  Handle handle(tracefs_instance_alloc(nullptr, instance.name().c_str()), tracefs_instance_free);
  if (!handle) fail_errno("cannot open {}", instance.path());
  return handle;
}

std::string between(std::string_view text, std::string_view before, char after) {
  const std::size_t start = text.find(before) + before.size();
  return std::string(text.substr(start, text.find(after, start) - start));
}

// As trace-cmd decides it. A colon starts one of the kernel's own commands, such as ":mod:".
bool is_regular_expression(std::string_view pattern) {
  if (pattern.find(':') != std::string_view::npos) return false;
  for (const unsigned char letter : pattern) {
    if (std::isalnum(letter) == 0 && std::strchr("_*?.", letter) == nullptr) return true;
  }
  return false;
}

}  // namespace

std::string setting_from(std::string_view file, std::string_view text) {
  text = trim(text);
  const auto mentions = [text](const char* word) { return text.find(word) != text.npos; };
  if (file == "trace_clock") return between(text, "[", ']');
  if (file == "buffer_size_kb" && mentions("expanded")) return between(text, "expanded: ", ')');
  if (file.ends_with("/filter")) {
    return text == "none" || mentions("parse_error") ? "0" : std::string(text);
  }
  if (!file.starts_with("set_")) return std::string(text);

  // Lists have remarks, "[module]" after a function, and commands that outlive truncation.
  std::string list;
  for (const std::string_view line : split(text, '\n')) {
    const bool is_command = file != "set_event" && line.find(':') != line.npos;
    if (line.empty() || line[0] == '#' || line == "no pid" || is_command) continue;
    list.append(line.substr(0, line.find(' '))).push_back('\n');
  }
  return list;
}

std::vector<std::string> Instance::names() {
  return list_directory(tracing_directory() + "/instances");
}

std::string Instance::title() const {
  return is_top_level() ? "ftrace's main buffer" : "the ftrace instance " + name_;
}

bool Instance::exists() const {
  return is_directory(path());
}

void Instance::create() const {
  require(Use::making_instances);
  const std::string directory = path();
  const Handle made(tracefs_instance_create(name_.c_str()), tracefs_instance_free);
  if (made) return;
  const int code = errno;
  fail("cannot create {}: {}\n--top-level uses ftrace's main buffer instead.", directory,
       std::strerror(code));
}

void Instance::destroy() const {
  constexpr int kTries = 100;
  const Handle handle = handle_of(*this);
  for (int tries = 1; tracefs_instance_destroy(handle.get()) != 0; ++tries) {
    if (errno != EBUSY || tries == kTries) fail_errno("cannot remove {}", path());
    ::usleep(10'000);
  }
}

std::string Instance::path(std::string_view file) const {
  if (is_top_level()) return fmt::format("{}/{}", tracing_directory(), file);
  return fmt::format("{}/instances/{}/{}", tracing_directory(), name_, file);
}

bool Instance::has(std::string_view file) const {
  return path_exists(path(file));
}

std::string Instance::read(std::string_view file) const {
  return read_file(path(file));
}

std::vector<std::string> Instance::words(std::string_view file) const {
  std::vector<std::string> found;
  const std::string text = read(file);
  for (const std::string_view line : split(text, '\n')) {
    for (const std::string_view word : split(line, ' ')) {
      if (!word.empty()) found.emplace_back(word);
    }
  }
  return found;
}

std::string Instance::setting(std::string_view file) const {
  return setting_from(file, read(file));
}

void Instance::write(std::string_view file, std::string_view text) const {
  File(path(file), O_WRONLY | O_TRUNC).write(bytes_of(text));
}

void Instance::append(std::string_view file, std::string_view text) const {
  File(path(file), O_WRONLY | O_APPEND).write(bytes_of(text));
}

std::vector<std::string> Instance::clocks() const {
  std::vector<std::string> found = words("trace_clock");
  for (std::string& word : found) {
    if (word.starts_with('[')) word = between(word, "[", ']');
  }
  return found;
}

unsigned Instance::cpu_count() const {
  return list_directory(path("per_cpu")).size();
}

std::string Instance::last_complaint() const {
  const std::unique_ptr<char, decltype(&std::free)> text(tracefs_error_last(handle_of(*this).get()),
                                                         std::free);
  return text ? std::string(trim(text.get())) : "";
}

bool Instance::add_functions(std::string_view file, const std::string& pattern) const {
  // The kernel matches a glob much sooner than libtracefs can list every function.
  if (is_regular_expression(pattern)) {
    const auto add =
        file == "set_ftrace_filter" ? tracefs_function_filter : tracefs_function_notrace;
    return add(handle_of(*this).get(), pattern.c_str(), nullptr, 0) == 0;
  }
  try {
    // Without the newline the kernel looks only when the file closes, and reports nothing.
    append(file, pattern + "\n");
  } catch (const SystemError& error) {
    if (error.code() == EINVAL) return false;
    throw;
  }
  return true;
}

}  // namespace weft::ftrace
