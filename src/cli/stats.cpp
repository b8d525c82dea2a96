#include "render/stats.h"
#include "cli/reading.h"

namespace weft::cli {
namespace {

class StatsCommand final : public ReadingCommand {
 public:
  StatsCommand() {
    summary = "Count events and losses, and give the percentiles of spans";
    example = "weft stats -F 'http:request: path == \"/search\"' trace.weft";
    options.push_back(choice_option("--format", "Default: text", {"text", "json"},
                                    [this](std::size_t choice) { as_json_ = choice == 1; }));
    add_selection_options();
  }

 private:
  bool shows_samples() const override { return true; }

  bool read(const Reading& reading) override {
    const Stats stats = gather_stats(reading.timeline, reading.selection, reading.progress);
    reading.console.hide_progress();
    reading.console.write(as_json_ ? stats_as_json(stats, reading.timeline)
                                   : stats_as_text(stats, reading.timeline));
    if (stats.events == 0 && stats.spans.empty()) tell_of_empty_selection(reading);
    return !stats.losses.empty();
  }

  bool as_json_ = false;
};

const Registration<StatsCommand> stats_command("stats", 21);

}  // namespace
}  // namespace weft::cli
