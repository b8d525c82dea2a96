#include "analysis/why/search.h"
#include "base/units.h"
#include "cli/reading.h"
#include "cli/span_options.h"
#include "render/span_lines.h"

namespace weft::cli {
namespace {

class SpansCommand final : public ReadingCommand {
 public:
  SpansCommand() {
    summary = "List spans with their durations and fields";
    example = "weft spans -F 'http:request: DURATION > 5ms' --sort duration trace.weft";
    options.push_back(span_option(span_globs_));
    options.push_back(choice_option(
        "--sort", "By their begins, or the longest first. Default: time", {"time", "duration"},
        [this](std::size_t choice) { is_by_duration_ = choice == 1; }));
    options.push_back({"--top", "N[%]", "Only the first N, or N%; without --sort, the longest",
                       [this](const std::string& text) { top_ = parse_portion(text, INT64_MAX); }});
    options.push_back(
        choice_option("--format", "Default: text", {"text", "json"},
                      [this](std::size_t choice) { listing_.as_json = choice == 1; }));
    add_selection_options();
  }

 private:
  bool judges_spans_itself() const override { return true; }

  void prepare() override {
    listing_.globs = span_globs_;
    listing_.is_by_duration = is_by_duration_.value_or(top_.has_value());
  }

  bool read(const Reading& reading) override {
    Console& console = reading.console;
    check_span_globs(listing_.globs, why::span_names(reading.timeline));
    if (top_) {
      listing_.most = top_->count != 0 ? top_->count
                                       : top_->of(count_spans(reading.timeline, reading.selection,
                                                              listing_.globs, reading.progress));
    }
    bool has_begun = false;
    const ListedSpans listed = list_spans(reading.timeline, reading.selection, listing_,
                                          reading.progress, [&](std::string_view lines) {
                                            if (!std::exchange(has_begun, true)) {
                                              console.hide_progress();
                                              console.start_pager();
                                            }
                                            return console.write(lines);
                                          });
    if (listed.count == 0)
      console.tell("no span matches the selection\n`weft stats` counts the spans.");
    if (listed.saw_loss && listed.unmatched != 0) {
      console.tell(fmt::format(
          "events were lost, and the begins and ends that have no partner are not listed: {}\n"
          "`weft stats` shows the losses.",
          format_count(listed.unmatched)));
    }
    return listed.saw_loss;
  }

  SpanListing listing_;
  std::optional<bool> is_by_duration_;
  std::optional<Portion> top_;
};

const Registration<SpansCommand> spans_command("spans", 23);

}  // namespace
}  // namespace weft::cli
