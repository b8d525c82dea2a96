#include "formats/chrome/reader.h"

#include <fmt/core.h>

#include "base/numbers.h"
#include "formats/chrome/importer.h"
#include "formats/chrome/scanner.h"

namespace weft::chrome {
namespace {

constexpr std::string_view kEventsKey = "traceEvents";

// Without the comments before it, and the fences of a paste from Markdown.
Scanner scanner_of(std::string_view text) {
  const std::string_view last = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  Scanner scanner{last.ends_with("\n```") ? last.substr(0, last.size() - 3) : text};
  while (scanner.peek() == '`' || scanner.peek() == '/' || scanner.peek() == '#')
    scanner.at = std::min(text.find('\n', scanner.at), scanner.text.size());
  return scanner;
}

// Calls `take` with each member of the object at the scanner, until it returns true.
template <class Take>
bool any_member(Scanner scanner, Take take) {
  if (!scanner.take('{')) return false;
  while (const std::optional<std::string_view> key = scanner.key()) {
    if (take(*key, scanner)) return true;
    if (!scanner.value()) break;
  }
  return false;
}

bool is_event(const Scanner& at) {
  bool has_phase = false;
  bool has_place = false;
  any_member(at, [&](std::string_view key, Scanner scanner) {
    if (key == kEventsKey) return true;
    if (key == "ph") has_phase = scanner.peek() == '"' && scanner.value().value_or("").size() == 3;
    has_place |= key == "ts" || key == "pid";
    return has_phase && has_place;
  });
  return has_phase && has_place;
}

bool has_events(const Scanner& at) {
  return any_member(at, [](std::string_view key, Scanner scanner) {
    return key == kEventsKey && scanner.take('[');
  });
}

// Walks what lies around the events. Files that were joined end to end are read one after another.
class FileReader {
 public:
  FileReader(imported::TextFile& file, imported::Table& table, Problems& problems)
      : file_(file),
        table_(table),
        problems_(problems),
        scanner_(scanner_of(file.text())),
        parser_(file.text()),
        importer_(table) {}

  void read() {
    while (!scanner_.at_end()) {
      if (scanner_.take('[') || is_event(scanner_)) {
        read_events();
      } else if (scanner_.take('{')) {
        read_object();
      } else {
        pass_damage_among_others();
      }
    }
    importer_.finish();
  }

 private:
  // Returns whether the array is closed. The format lets a writer leave it open.
  bool read_events() {
    while (!scanner_.at_end()) {
      if (scanner_.take(']')) return true;
      const std::size_t place = scanner_.at;
      file_.passed(place);
      JsonEvent* event = take_event();
      if (event == nullptr) {
        const bool goes_on = find_event();
        tell(place, goes_on ? "the JSON is broken" : "the JSON is broken or cut short",
             goes_on ? fmt::format("All before byte {} is left out from there.", scanner_.at)
                     : "The events before that were read.");
        importer_.add_damage(!goes_on);
        if (!goes_on) return true;
      } else if (const std::string_view fault = importer_.add(*event); !fault.empty()) {
        tell(place, "an event cannot be read", fmt::format("It is left out: {}.", fault));
        importer_.add_damage(false);
      }
    }
    return false;
  }

  JsonEvent* take_event() {
    const std::size_t place = scanner_.at;
    const auto json =
        scanner_.peek() == '{' ? scanner_.value(imported::kLongestText) : std::nullopt;
    JsonEvent* event = json ? parser_.parse(*json) : nullptr;
    if (event == nullptr) go_back(place);
    return event;
  }

  void go_back(std::size_t place) {
    scanner_.wasted += scanner_.at - place;
    scanner_.at = place;
  }

  // Moves past damage. It gives up where the search would take much longer than the file should.
  bool find_event() {
    const std::size_t budget = 8 * (scanner_.text.size() + imported::kLongestText);
    while (scanner_.wasted < budget && scanner_.find_object()) {
      const std::size_t place = scanner_.at;
      const JsonEvent* event = take_event();
      go_back(place);
      if (event != nullptr && event->phase.size() == 1) return true;
    }
    scanner_.at = scanner_.text.size();
    return false;
  }

  void pass_damage_among_others() {
    const std::size_t place = scanner_.at;
    if (!find_event())
      return tell(place, "the JSON is broken or cut short", "The events before that were read.");
    tell(place, "the JSON is broken",
         fmt::format("All before byte {} is left out from there.", scanner_.at));
    importer_.add_damage(false);
    read_events();
  }

  void read_object() {
    while (!scanner_.take('}') && !scanner_.at_end()) {
      const std::optional<std::string_view> key = scanner_.key();
      const Scanner before = scanner_;
      if (key == kEventsKey && scanner_.take('[')) {
        if (read_events()) continue;
        problems_.warn(
            fmt::format("{} ends without its closing brackets\nIf its writer was killed, "
                        "the last events may be missing.",
                        table_.path));
      } else if (key && scanner_.value()) {
        read_member(*key, before);
      } else {
        pass_damage_among_others();
      }
    }
  }

  // What clang, PyTorch, VizTracer and Chrome say beside their events.
  void read_member(std::string_view key, Scanner at) {
    if (key == "viztracer_metadata") {
      any_member(at, [this](std::string_view inner, Scanner value) {
        if (inner == "overflow" && value.value() == "true") importer_.note_overwriting();
        read_origin(inner, value);
        return false;
      });
    } else if ((key == "systemTraceEvents" || key == "samples") &&
               at.value().value_or("").size() > 2) {
      problems_.warn(fmt::format("{}: its \"{}\" are not read, only its \"{}\"", table_.path, key,
                                 kEventsKey));
    } else {
      read_origin(key, at);
    }
  }

  void read_origin(std::string_view key, Scanner at) {
    if (key == "beginningOfTime") table_.clock.to_wall = nanoseconds_in(at.value().value_or(""));
    if (key == "baseTimeNanoseconds")
      table_.clock.to_wall = whole_number<std::int64_t>(at.value().value_or(""));
  }

  void tell(std::size_t place, std::string_view what, std::string_view consequence) {
    problems_.damaged(fmt::format("{}: at byte {}, {}\n{}", table_.path, place, what, consequence));
  }

  imported::TextFile& file_;
  imported::Table& table_;
  Problems& problems_;
  Scanner scanner_;
  EventParser parser_;
  Importer importer_;
};

}  // namespace

bool is_trace(const PathToOpen& found) {
  constexpr int kElementsTried = 4;
  if (found.start.find('{') == std::string::npos) return false;
  const imported::TextFile file(found.path, kMostBytesToRecognise);
  Scanner scanner = scanner_of(file.text());
  if (!scanner.take('[')) return is_event(scanner) || has_events(scanner);
  for (int tried = 0; tried < kElementsTried && !is_event(scanner); ++tried) scanner.value();
  return is_event(scanner);
}

Traces open_traces(const std::string& path, Problems& problems) {
  const auto file = std::make_shared<imported::TextFile>(path);
  auto table = std::make_unique<imported::Table>(path, file, Traits{.tool = "chrome"});
  table->summary = "Chrome JSON";
  FileReader(*file, *table, problems).read();
  Traces traces;
  traces.push_back(std::move(table));
  return traces;
}

}  // namespace weft::chrome
