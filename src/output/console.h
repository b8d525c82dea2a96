#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "base/process.h"
#include "timeline/selected_source.h"

namespace weft {

// A command's standard output and error, with a pager and a progress bar where they are terminals.
// One thread at a time may write; any may tell or warn.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  // Waits for the pager, and then shows what was held back from under it.
  ~Console();

  bool is_terminal() const { return is_terminal_; }
  bool wants_colour() const;

  // On a terminal, sends all further output through $PAGER, or less.
  void start_pager();

  // Draws a bar on stderr, once the work has taken a moment, until output to a terminal begins.
  void show_progress(const Progress& progress);
  void hide_progress();

  // Returns false if the reader has gone, as `head` does. Throws on any other failure.
  bool write(std::string_view text);

  // As tell_user() does.
  void tell(std::string_view message);
  // Whole lines, already safe, for stderr.
  void warn(std::string_view lines);

 private:
  void draw_bar(const Progress& progress);
  void erase_bar();

  const bool is_terminal_;
  Fd pager_input_;
  std::optional<Process> pager_;

  std::mutex mutex_;  // guards stderr and what follows
  std::vector<std::string> held_messages_;
  bool bar_drawn_ = false;
  bool bar_wanted_ = false;
  std::condition_variable bar_changed_;
  std::thread bar_thread_;
};

}  // namespace weft
