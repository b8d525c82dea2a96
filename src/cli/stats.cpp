#include "render/stats.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/reading.h"
#include "cli/span_options.h"

namespace weft::cli {
namespace {

class StatsCommand final : public ReadingCommand {
 public:
  StatsCommand() {
    summary = "Count events and losses, and give the percentiles of spans";
    example = "weft stats -F 'http:request: path == \"/search\"' trace.weft";
    options.push_back({"--by", "FIELD[,FIELD]",
                       "Also for each value of these fields, or of tid, pid, comm or host",
                       [this](const std::string& list) {
                         for (const std::string_view field : split(list, ',')) {
                           if (trim(field).empty()) fail_usage("expected the name of a field");
                           if (std::ranges::count(by_, trim(field)) == 0)
                             by_.emplace_back(trim(field));
                         }
                       }});
    options.push_back(choice_option("--format", "Default: text", {"text", "json"},
                                    [this](std::size_t choice) { as_json_ = choice == 1; }));
    add_selection_options();
  }

 private:
  bool shows_samples() const override { return true; }

  bool read(const Reading& reading) override {
    for (const std::string& field : by_)
      check_name(field, "field of a span", grouping_fields(reading.timeline));
    const Stats stats = gather_stats(reading.timeline, reading.selection, reading.progress);
    Groups groups;
    if (!by_.empty())
      groups = group_spans(reading.timeline, reading.selection, by_, reading.progress);
    reading.console.hide_progress();
    const auto render = as_json_ ? stats_as_json : stats_as_text;
    reading.console.write(render(stats, by_.empty() ? nullptr : &groups, reading.timeline));
    if (stats.events == 0 && stats.spans.empty()) tell_of_empty_selection(reading);
    return !stats.losses.empty();
  }

  std::vector<std::string> by_;
  bool as_json_ = false;
};

const Registration<StatsCommand> stats_command("stats", 21);

}  // namespace
}  // namespace weft::cli
