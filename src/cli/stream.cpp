#include <algorithm>

#include "cli/live_command.h"
#include "cli/reading.h"
#include "output/console.h"
#include "output/printer.h"

namespace weft::cli {
namespace {

class StreamCommand final : public LiveCommand {
 public:
  StreamCommand() {
    summary = "Print events as they happen, in time order";
    example = "weft stream --filter 'cache:miss: size > 512' -- ./server";
    options.push_back(choice_option(
        "--format", "Default: text, in trace-cmd's layout", {"text", "babeltrace", "json"},
        [this](std::size_t choice) { print_.format = static_cast<OutputFormat>(choice); }));
    add_flag("--wall", "Show the date and time, in RFC 3339", print_.wall);
  }

 private:
  void prepare(RecordOptions& wanted) override {
    if (print_.format == OutputFormat::text) selection_.folding = print_.body;
    if (wanted.kernel.wanted()) authors_ = Authors::learned;
  }

  void prepare_peer(PeerOptions& peer) override {
    if (peer.kernel.wanted()) authors_ = Authors::learned;
  }

  std::uint64_t watch(LiveSession& session) override {
    const Console console;
    print_.terminal = console.is_terminal();
    print_.colour = console.wants_colour();
    std::unique_ptr<Printer> printer = make_printer(session.timeline(), print_);
    session.forget_ended_threads([&] { printer = make_printer(session.timeline(), print_); });
    std::uint64_t unprinted = 0;
    bool writes = true;
    Printed printed;
    for (Chunk chunk; session.read(chunk);) {
      std::size_t lines_left = chunk.events.size();
      if (writes) {
        printer->print(chunk, printed);
        const std::string_view rest =
            printed.lines.view().substr(session.write(printed.lines.view()));
        session.warn(printed.warnings);
        writes = rest.empty();
        lines_left = std::min<std::size_t>(lines_left, std::count(rest.begin(), rest.end(), '\n'));
        printed.lines.clear();
        printed.warnings.clear();
      }
      unprinted += std::count_if(chunk.events.end() - static_cast<std::ptrdiff_t>(lines_left),
                                 chunk.events.end(),
                                 [](const Event& event) { return event.type->kind != Kind::lost; });
    }
    return unprinted;
  }

  PrintOptions print_;
};

const Registration<StreamCommand> stream_command("stream", 15);

}  // namespace
}  // namespace weft::cli
