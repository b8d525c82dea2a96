#pragma once

#include <string>

#include "output/printer.h"

// What the printers of the three formats share.
namespace weft {

std::unique_ptr<Printer> make_text_printer(const Timeline& timeline, const PrintOptions& options);
std::unique_ptr<Printer> make_json_printer(const Timeline& timeline, const PrintOptions& options);
std::unique_ptr<Printer> make_babeltrace_printer(const Timeline& timeline,
                                                 const PrintOptions& options);

inline constexpr std::string_view kLateMark = " [late]";

// `text` in a colour of its own, which is the same in every run.
std::string in_own_colour(std::string_view text);

}  // namespace weft
