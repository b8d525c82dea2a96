#include "dat/hook.h"

#include "base/error.h"
#include "base/text.h"

namespace weft::dat {
namespace {

struct Side {
  std::string_view system = "(null)";
  std::string_view event;
  std::string_view field;
  std::string_view extra = "(null)";
};

bool parse_side(std::string_view text, Side& side) {
  if (const std::size_t colon = text.find(':'); colon != std::string_view::npos) {
    side.system = text.substr(0, colon);
    text.remove_prefix(colon + 1);
  }
  const std::vector<std::string_view> parts = split(text, ',');
  if (parts.size() < 2) return false;
  side.event = parts[0];
  side.field = parts[1];
  if (parts.size() > 2) side.extra = parts[2];
  return true;
}

}  // namespace

std::string announce_hook(std::string_view hook) {
  const std::vector<std::string_view> sides = split(hook, '/');
  Side start;
  Side end;
  if (sides.size() != 2 || !parse_side(sides[0], start) || !parse_side(sides[1], end)) return {};
  return fmt::format("start {}:{}:{} ({}) end {}:{}:{} ({})\n", start.system, start.event,
                     start.field, start.extra, end.system, end.event, end.field, end.extra);
}

}  // namespace weft::dat
