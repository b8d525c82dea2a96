#include "output/printer.h"

#include <fmt/core.h>

#include "output/formats.h"

namespace weft {

std::unique_ptr<Printer> make_printer(const Timeline& timeline, const PrintOptions& options) {
  if (options.format == OutputFormat::json) return make_json_printer(timeline, options);
  if (options.format == OutputFormat::babeltrace) return make_babeltrace_printer(timeline, options);
  return make_text_printer(timeline, options);
}

Authors authors_for(const Timeline& timeline, const PrintOptions& options) {
  bool has_tasks = false;
  for (const Part& part : timeline.parts) has_tasks |= part.trace->traits.has_kernel_tasks();
  if (!has_tasks)
    return options.format == OutputFormat::babeltrace ? Authors::none : Authors::listed;
  // It is trace-cmd's scheduler plugin that learns names.
  const bool learns = options.format != OutputFormat::text || options.body == BodyStyle::plugins;
  return learns ? Authors::learned : Authors::listed;
}

std::string in_own_colour(std::string_view text) {
  // Red is kept for losses.
  constexpr int kGreen = 32;
  constexpr unsigned kColours = 5;
  unsigned hash = 0;
  for (const char c : text) hash = hash * 33 + static_cast<unsigned char>(c);
  return fmt::format("\x1b[{}m{}\x1b[0m", kGreen + hash % kColours, text);
}

}  // namespace weft
