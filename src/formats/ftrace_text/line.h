#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// The lines of tracefs's `trace` and `trace_pipe`, and of `trace-cmd report`, with any of their
// options.
namespace weft::ftrace_text {

inline constexpr std::int32_t kMostCpus = 16384;

// Of what follows the time.
enum class Form : std::uint8_t {
  named,          // label: body
  syscall_entry,  // label(body)
  syscall_exit,   // label -> body
  function,       // a body alone: callee <-caller
  stack,          // likewise: <stack trace>
  user_stack,
  other,
};

// [INSTANCE:] COMM-TID [(TGID)] [CPU] [FLAGS] TIME: EVENT
struct EventLine {
  std::string_view instance;
  std::string_view comm;  // empty if unknown
  std::int32_t tid = 0;
  std::int32_t tgid = 0;  // 0 if unknown
  std::int32_t cpu = 0;
  bool cuts_comm = false;  // the latency layout keeps eight characters
  bool has_flags = false;
  std::uint8_t flags = 0;
  std::uint8_t preempt_count = 0;
  std::int64_t ts = 0;
  bool is_count = false;  // the clock has no unit

  Form form = Form::other;
  std::string_view label;
  std::string_view body;
};

std::optional<EventLine> parse_event_line(std::string_view line);

// Events are missing before a CPU's next.
struct LossLine {
  std::string_view instance;
  std::int32_t cpu = 0;  // may be kNoCpu
  std::optional<std::uint64_t> count;
};

std::optional<LossLine> parse_loss_line(std::string_view line);

// A comment, or what the tools print around the events.
bool is_heading(std::string_view line);
// Whether a line that is no event seems to have been one.
bool is_broken_event(std::string_view line);

// Cuts text into lines, whatever ends them, and drops the blanks at their ends.
class LineCutter {
 public:
  explicit LineCutter(std::string_view text);

  bool next(std::string_view& line);
  std::size_t number() const { return number_; }
  std::size_t offset() const { return at_; }
  bool is_unterminated() const { return at_ > text_.size(); }

 private:
  std::string_view text_;
  char separator_;
  std::size_t at_ = 0;
  std::size_t number_ = 0;
};

}  // namespace weft::ftrace_text
