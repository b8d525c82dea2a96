#include "formats/ftrace_text/reader.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/ftrace_text/cursor.h"
#include "formats/ftrace_text/importer.h"

namespace weft::ftrace_text {
namespace {

constexpr std::string_view kTracerHeading = "# tracer: ";

bool is_frame(std::string_view line) {
  return trim(line).starts_with("=>");
}

// The text after `key`, or nothing.
Cursor after(std::string_view line, std::string_view key) {
  const std::size_t at = line.find(key);
  return {at != SIZE_MAX ? line.substr(at + key.size()) : std::string_view("")};
}

// Decides what each line is. One that is no event is damage if events surround it. Before the first
// and after the last, it may be whatever was pasted along with them.
class LineReader {
 public:
  LineReader(const std::string& path, const std::shared_ptr<imported::TextFile>& file,
             Problems& problems)
      : path_(path),
        file_(*file),
        problems_(problems),
        lines_(file->text()),
        importer_(path, file) {}

  Traces read() {
    for (std::string_view line; lines_.next(line); file_.passed(lines_.offset())) {
      if (const std::optional<EventLine> event = parse_event_line(line)) {
        read_event(*event);
      } else {
        read_other(line);
      }
    }
    add_held();
    if (strays_) tell_of_strays(strays_->is_broken, true);
    if (!importer_.has_events() && tracer_ == "function_graph") {
      fail(
          "{} is the function_graph tracer's own text, which weft does not read\n"
          "Record with `weft record -p function_graph`, or with trace-cmd.",
          path_);
    }
    return importer_.finish(problems_);
  }

 private:
  struct Strays {
    std::size_t first;
    std::size_t last;
    bool is_broken = false;
  };

  void read_event(const EventLine& event) {
    add_held();
    if (strays_) tell_of_strays(importer_.has_events() || broken_lines_ > 1, false);
    held_ = event;
    held_number_ = lines_.number();
    // trace-cmd prints one prefix for a loss and the event after it.
    if (event.instance.empty()) held_->instance = instance_of_loss_;
    instance_of_loss_ = {};
    // The kernel prints a message's writer in the place of an event's name.
    if (event.label == "tracing_mark_write")
      held_->body = {event.label.data(), event.body.data() + event.body.size()};
  }

  void add_held() {
    if (!held_) return;
    if (!long_body_.empty()) held_->body = long_body_;
    const bool is_cut = lines_.is_unterminated() && held_number_ == lines_.number();
    if (!importer_.add(*held_, is_cut)) add_stray(held_number_, true);
    held_.reset();
    long_body_.clear();
  }

  void read_other(std::string_view line) {
    if (const std::optional<LossLine> loss = parse_loss_line(line)) {
      add_held();
      importer_.add_loss(*loss);
      instance_of_loss_ = loss->instance;
    } else if (is_heading(line)) {
      read_heading(line);
    } else if (!importer_.has_events() && !held_ && contains(line, ": cpus=")) {
      fail(
          "{} is trace-cmd's report of several files, whose threads cannot be told apart\n"
          "Give weft the files themselves, or a report of each.",
          path_);
    } else {
      const bool is_broken = is_broken_event(line) ||
                             (lines_.is_unterminated() && is_blank(line[0]) && !is_frame(line));
      if (!is_broken && extend_held(line)) return;
      add_held();
      add_stray(lines_.number(), is_broken);
    }
  }

  bool extend_held(std::string_view line) {
    if (!held_ || !importer_.may_go_on(*held_) || long_body_.size() > imported::kLongestText)
      return false;
    if (long_body_.empty()) long_body_ = held_->body;
    long_body_.append("\n").append(line);
    return true;
  }

  void read_heading(std::string_view line) {
    if (line.starts_with(kTracerHeading)) tracer_ = line.substr(kTracerHeading.size());
    if (std::uint32_t count = 0;
        after(line, "#P:").take_number(count) || after(line, "cpus=").take_number(count)) {
      importer_.set_cpu_count(count);
    }
    Cursor counts = after(line, "entries-written: ");
    if (counts.rest.empty()) counts = after(line, " us, #");
    std::uint64_t kept = 0;
    std::uint64_t written = 0;
    if (counts.take_number(kept) && counts.take("/") && counts.take_number(written) &&
        written > kept) {
      add_held();
      importer_.note_overwritten(written - kept);
    }
  }

  void add_stray(std::size_t number, bool is_broken) {
    if (!strays_) strays_ = {number, number};
    strays_->last = number;
    strays_->is_broken |= is_broken;
    broken_lines_ += is_broken ? 1 : 0;
  }

  void tell_of_strays(bool is_damage, bool is_at_end) {
    const Strays strays = *std::exchange(strays_, std::nullopt);
    const std::string which =
        strays.first == strays.last
            ? fmt::format("line {} is not a whole event", strays.first)
            : fmt::format("lines {} to {} are not whole events", strays.first, strays.last);
    if (!is_damage) return problems_.warn(fmt::format("{}: {}, and left out", path_, which));
    problems_.damaged(fmt::format("{}: {}\n{}", path_, which,
                                  is_at_end ? "The file is cut short. All before that was read."
                                            : "That counts as a loss. If the text was pasted, see "
                                              "that no line was wrapped."));
    importer_.add_damage(is_at_end);
  }

  const std::string& path_;
  imported::TextFile& file_;
  Problems& problems_;
  LineCutter lines_;
  Importer importer_;
  std::string_view tracer_;
  std::string_view instance_of_loss_;
  std::optional<Strays> strays_;  // since the last event
  std::size_t broken_lines_ = 0;  // a paste may cut the first
  // The last event waits, since its body may go on.
  std::optional<EventLine> held_;
  std::size_t held_number_ = 0;
  std::string long_body_;
};

}  // namespace

// `perf script` prints much the same, but with no dash before the thread, and with events' systems.
bool is_trace(const PathToOpen& found) {
  constexpr std::size_t kSampleSize = 256 << 10;
  constexpr std::size_t kOthersForAnEvent = 8;
  if (found.start.empty()) return false;
  const imported::TextFile file(found.path, kSampleSize);
  // As in an archive that holds such text.
  if (contains(file.text().substr(0, file.text().find('\n')), {"\0", 1})) return false;
  std::size_t events = 0;
  std::size_t others = 0;
  LineCutter lines(file.text());
  for (std::string_view line; lines.next(line);) {
    if (line.starts_with(kTracerHeading) && others <= kOthersForAnEvent) return true;
    const std::optional<EventLine> event = parse_event_line(line);
    if (event && event->form != Form::other) {
      ++events;
    } else if (!is_heading(line) && !is_frame(line)) {
      ++others;
    }
  }
  return events != 0 && others <= kOthersForAnEvent * events;
}

Traces open_traces(const std::string& path, Problems& problems) {
  return LineReader(path, std::make_shared<imported::TextFile>(path), problems).read();
}

}  // namespace weft::ftrace_text
