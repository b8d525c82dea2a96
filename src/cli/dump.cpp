#include "cli/peer_summary.h"
#include "cli/reading.h"
#include "render/stats.h"

namespace weft::cli {
namespace {

class Dump final : public ReadingCommand {
 public:
  Dump() {
    summary = "Show a trace's structure, options and clocks";
    example = "weft dump guest.dat";
    options.push_back(
        choice_option("--format", "json gives the peers' clocks alone, with every sample",
                      {"text", "json"}, [this](std::size_t choice) { as_json_ = choice == 1; }));
  }

 private:
  Reads reads() const override { return Reads::as_stored; }

  bool read(const Reading& reading) override {
    const std::string text =
        as_json_ ? peers_as_json(reading.timeline, reading.progress)
                 : describe(reading.timeline) + peers_as_text(reading.timeline, reading.progress);
    reading.console.hide_progress();
    reading.console.start_pager();
    reading.console.write(unpacker_.as_typed(text));
    return false;
  }

  bool as_json_ = false;
};

const Registration<Dump> dump_command("dump", 41);

}  // namespace
}  // namespace weft::cli
