#pragma once

#include <string>
#include <vector>

#include "output/printer.h"

// What the printers of the three formats share.
namespace weft {

std::unique_ptr<Printer> make_text_printer(const Timeline& timeline, const PrintOptions& options);
std::unique_ptr<Printer> make_json_printer(const Timeline& timeline, const PrintOptions& options);
std::unique_ptr<Printer> make_babeltrace_printer(const Timeline& timeline,
                                                 const PrintOptions& options);

// Each thread's piece of a line, made when it is first needed.
class ThreadSnippets {
 public:
  template <class Make>
  const Snippet& get(const Thread& thread, Make&& make) {
    if (thread.index >= snippets_.size() || snippets_[thread.index].size() == 0) [[unlikely]] {
      add(thread, make(thread));
    }
    return snippets_[thread.index];
  }

 private:
  void add(const Thread& thread, const std::string& text);

  std::vector<Snippet> snippets_;
};

// `text` in a colour of its own, which is the same in every run.
std::string in_own_colour(std::string_view text);

}  // namespace weft
