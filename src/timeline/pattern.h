#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace weft {

// A POSIX basic regular expression that ignores case, as trace-cmd's filters use them.
class Pattern {
 public:
  enum class Extent { whole, anywhere };

  // Throws an Error that says what is wrong with `text`.
  Pattern(std::string_view text, Extent extent);

  bool matches(const std::string& text) const;
  // With the anchors of a whole one.
  const std::string& text() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace weft
