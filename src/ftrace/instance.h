#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ftrace/access.h"

namespace weft::ftrace {

// One of ftrace's buffers and its control files. This is only a name: it owns nothing.
class Instance {
 public:
  // The top level.
  Instance() = default;
  explicit Instance(std::string name) : name_(std::move(name)) {}

  // The names of all but the top level.
  static std::vector<std::string> names();

  const std::string& name() const { return name_; }
  bool is_top_level() const { return name_.empty(); }
  // For messages.
  std::string title() const;

  bool exists() const;
  void create() const;
  // Waits a little for others to close its files.
  void destroy() const;

  std::string path(std::string_view file = "") const;
  bool has(std::string_view file) const;
  std::string read(std::string_view file) const;
  std::vector<std::string> words(std::string_view file) const;
  // What to write to `file` to give it the value that it has now.
  std::string setting(std::string_view file) const;
  // For a file that holds a list, write() replaces the list and append() adds to it.
  void write(std::string_view file, std::string_view text) const;
  void append(std::string_view file, std::string_view text) const;

  std::vector<std::string> clocks() const;
  // Counts possible CPUs, offline ones included.
  unsigned cpu_count() const;
  // The last entry of error_log, or nothing.
  std::string last_complaint() const;
  // Adds to set_ftrace_filter or set_ftrace_notrace. Returns false if no function matches.
  bool add_functions(std::string_view file, const std::string& pattern) const;

 private:
  std::string name_;
};

// Instance::setting, given the file's text.
std::string setting_from(std::string_view file, std::string_view text);

}  // namespace weft::ftrace
