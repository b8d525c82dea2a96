#include "cli/reading.h"
#include "cli/trace_summary.h"

namespace weft::cli {
namespace {

class Dump final : public ReadingCommand {
 public:
  Dump() {
    summary = "Show a trace's structure, options and clocks";
    example = "weft dump guest.dat";
  }

 private:
  bool read(const Reading& reading) override {
    const std::string text = describe(reading.timeline);
    reading.console.hide_progress();
    reading.console.start_pager();
    reading.console.write(text);
    return false;
  }
};

const Registration<Dump> registration("dump", 41);

}  // namespace
}  // namespace weft::cli
