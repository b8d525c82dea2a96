#include "output/export.h"

#include <climits>
#include <cstdlib>

#include "base/error.h"
#include "cli/reading.h"
#include "output/staged_output.h"

namespace weft::cli {
namespace {

// With a slash at its end; empty if nothing is there.
std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  return ::realpath(path.c_str(), resolved) != nullptr ? std::string(resolved) + "/" : "";
}

class Export final : public ReadingCommand {
 public:
  Export() {
    summary = "Write traces, or a part of them, as a new CTF trace or trace.dat";
    example = "weft export --format dat -o cut.dat --from 12.5 --to 13.5 trace.dat";
    options.push_back(choice_option(
        "--format", "What to write", {"ctf", "dat"},
        [this](std::size_t choice) { format_ = static_cast<Trace::Format>(choice); }));
    options.push_back({"-o,--output", "PATH", "The new directory or file",
                       [this](const std::string& path) { output_ = path; }});
    add_selection_options();
    options.push_back(
        choice_option("--file-version", "The version of trace.dat (default 7)", {"6", "7"},
                      [this](std::size_t choice) { version_ = 6 + static_cast<int>(choice); }));
    options.push_back(choice_option("--compression", "How trace.dat 7 is compressed (default zstd)",
                                    {"none", "zstd", "zlib", "any"}, [this](std::size_t choice) {
                                      compression_ = choice == 3
                                                         ? dat::Compression::zstd
                                                         : static_cast<dat::Compression>(choice);
                                    }));
  }

 private:
  void prepare() override {
    if (!format_) fail_usage("export needs --format ctf or --format dat");
    if (output_.empty()) fail_usage("export needs -o and the name of what it writes");
    if (format_ != Trace::Format::dat && (version_ || compression_)) {
      fail_usage("--file-version and --compression are for --format dat");
    }
    if (version_ != 6) return;
    if (!compression_) compression_ = dat::Compression::none;
    if (compression_ != dat::Compression::none) {
      fail_usage("trace.dat 6 cannot be compressed\nLeave out --compression or --file-version.");
    }
  }

  void refuse_to_replace_an_input(const Timeline& timeline) const {
    const std::string output = real_path(output_);
    for (const Input& input : timeline.inputs) {
      const std::string path = real_path(input.path);
      if (!output.empty() && (path.starts_with(output) || output.starts_with(path))) {
        fail("writing {} would destroy the input {}\nChoose another name with -o.", output_,
             input.path);
      }
    }
  }

  bool read(const Reading& reading) override {
    refuse_to_replace_an_input(reading.timeline);
    StagedOutput output(output_, reading.progress.cancelled);
    const Exported exported =
        format_ == Trace::Format::ctf
            ? export_ctf(reading.timeline, reading.selection, reading.progress,
                         output.staged_path())
            : export_dat(reading.timeline, reading.selection, reading.progress,
                         output.staged_path(),
                         {version_.value_or(7), compression_.value_or(dat::Compression::zstd)},
                         reading.problems);
    output.commit();
    if (exported.events == 0 && !reading.progress.cancelled)
      reading.console.tell(output_ + " has no events: none was selected");
    return exported.has_losses;
  }

  std::optional<Trace::Format> format_;
  std::string output_;
  std::optional<int> version_;
  std::optional<dat::Compression> compression_;
};

const Registration<Export> registration("export", 30);

}  // namespace
}  // namespace weft::cli
