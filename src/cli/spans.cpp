#include "analysis/why/search.h"
#include "base/error.h"
#include "base/numbers.h"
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
    options.push_back({"--top", "N", "Only the first N; without --sort, the N longest",
                       [this](const std::string& text) {
                         listing_.most = whole_number<std::uint64_t>(text).value_or(0);
                         if (listing_.most == 0)
                           fail_usage("\"{}\" is not a number from 1 on", text);
                       }});
    options.push_back(
        choice_option("--format", "Default: text", {"text", "json"},
                      [this](std::size_t choice) { listing_.as_json = choice == 1; }));
    add_selection_options();
  }

 private:
  bool judges_spans_itself() const override { return true; }

  void prepare() override {
    listing_.globs = span_globs_;
    listing_.is_by_duration = is_by_duration_.value_or(listing_.most != UINT64_MAX);
  }

  bool read(const Reading& reading) override {
    Console& console = reading.console;
    check_span_globs(listing_.globs, why::span_names(reading.timeline));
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
};

const Registration<SpansCommand> spans_command("spans", 23);

}  // namespace
}  // namespace weft::cli
