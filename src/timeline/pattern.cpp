#include "timeline/pattern.h"

#include <regex.h>

#include "base/error.h"

namespace weft {

struct Pattern::Compiled {
  explicit Compiled(std::string full) : text(std::move(full)) {
    const int problem = ::regcomp(&regex, text.c_str(), REG_ICASE | REG_NOSUB);
    if (problem == 0) return;
    char message[128];
    ::regerror(problem, &regex, message, sizeof message);
    fail("bad regular expression: {}", message);
  }
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  ~Compiled() { ::regfree(&regex); }

  std::string text;
  regex_t regex{};
};

Pattern::Pattern(std::string_view text, Extent extent) {
  std::string full(text);
  if (extent == Extent::whole && !text.starts_with('^')) full.insert(0, 1, '^');
  if (extent == Extent::whole && !text.ends_with('$')) full += '$';
  compiled_ = std::make_shared<Compiled>(full);
}

bool Pattern::matches(const std::string& text) const {
  return ::regexec(&compiled_->regex, text.c_str(), 0, nullptr, 0) == 0;
}

const std::string& Pattern::text() const {
  return compiled_->text;
}

}  // namespace weft
