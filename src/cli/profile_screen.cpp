#include "cli/profile_screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/text.h"

namespace weft::cli {
namespace {

constexpr std::string_view kEnter = "\x1b[?1049h";
constexpr std::string_view kLeave = "\x1b[?1049l";
constexpr std::string_view kHome = "\x1b[H";
constexpr std::string_view kEraseLine = "\x1b[K";
constexpr std::string_view kEraseBelow = "\x1b[J";

winsize terminal_size() {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) {
    return {.ws_row = 24, .ws_col = 80};
  }
  return size;
}

// No character takes more columns than bytes.
std::string_view cut(std::string_view line, std::size_t columns) {
  if (line.size() <= columns) return line;
  while (columns != 0 && (line[columns] & 0xc0) == 0x80) --columns;
  return line.substr(0, columns);
}

}  // namespace

bool Screen::is_available() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Screen::Screen(LiveSession& session) : session_(session) {
  session_.write(kEnter);
}

Screen::~Screen() {
  try {
    session_.write(kLeave);
  } catch (const std::exception&) {
    // A terminal that cannot be written to cannot be restored.
    return;
  }
}

// The cursor rests on the last line.
std::size_t Screen::lines() {
  return terminal_size().ws_row - 1;
}

void Screen::draw(std::string_view text) {
  const winsize size = terminal_size();
  std::vector<std::string_view> shown = split(text, '\n');
  shown.resize(std::min<std::size_t>(shown.size(), size.ws_row) - 1);
  std::string frame(kHome);
  for (const std::string_view line : shown) {
    frame.append(kEraseLine).append(cut(line, size.ws_col)).append("\r\n");
  }
  session_.write(frame.append(kEraseBelow));
}

}  // namespace weft::cli
