#include "kevent/hook.h"

#include "base/error.h"
#include "base/text.h"

namespace weft::kevent {
namespace {

bool parse_side(std::string_view text, HookSide& side) {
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

std::string describe(const HookSide& side) {
  const auto or_null = [](std::string_view text) { return text.empty() ? "(null)" : text; };
  return fmt::format("{}:{}:{} ({})", or_null(side.system), side.event, side.field,
                     or_null(side.extra));
}

}  // namespace

std::optional<HookText> split_hook(std::string_view hook) {
  const std::vector<std::string_view> sides = split(hook, '/');
  HookText text;
  if (sides.size() != 2 || !parse_side(sides[0], text.start) || !parse_side(sides[1], text.end)) {
    return std::nullopt;
  }
  return text;
}

std::string announce_hook(std::string_view hook) {
  const std::optional<HookText> text = split_hook(hook);
  return text ? fmt::format("start {} end {}\n", describe(text->start), describe(text->end)) : "";
}

}  // namespace weft::kevent
