#include "output/export.h"

#include <fcntl.h>

#include <filesystem>

#include "analysis/profiler.h"
#include "analysis/stats.h"
#include "archive/packer.h"
#include "base/error.h"
#include "cli/reading.h"
#include "output/parquet/encoder_process.h"
#include "output/staged_output.h"
#include "render/diagnosis.h"
#include "render/folded.h"

namespace weft::cli {
namespace {

// With a slash at its end; empty if nothing is there.
std::string real_path(const std::string& path) {
  std::error_code error;
  const std::string real = std::filesystem::canonical(path, error);
  return error ? "" : real + "/";
}

enum class Format : std::uint8_t { perfetto, parquet, ctf, dat, folded, archive };

class Export final : public ReadingCommand {
 public:
  Export() {
    summary =
        "Write traces for Perfetto or a flame graph, as Parquet, CTF or trace.dat, or as one file "
        "to send";
    example = "weft export --format perfetto -o trace.pftrace --from 12.5 --to 13.5";
    options.push_back(choice_option(
        "--format", "What to write", {"perfetto", "parquet", "ctf", "dat", "folded", "archive"},
        [this](std::size_t choice) { format_ = static_cast<Format>(choice); }));
    options.push_back({"-o,--output", "PATH",
                       "The new file or directory, or the Parquet data set to add to",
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
    if (!format_)
      fail_usage("export needs --format perfetto, parquet, ctf, dat, folded or archive");
    if (output_.empty()) fail_usage("export needs -o and the name of what it writes");
    if (output_ == "-" && format_ != Format::folded)
      fail_usage("export cannot write to standard output\nName a file with -o.");
    if (format_ != Format::dat && (version_ || compression_)) {
      fail_usage("--file-version and --compression are for --format dat");
    }
    if (!hooks_.empty() && reads() != Reads::spans)
      fail_usage("-H makes spans, which only --format perfetto and parquet hold");
    if (format_ == Format::archive && (inputs_.size() > 1 || selects_a_part())) {
      fail_usage(
          "an archive holds one whole trace\nTo send a part, or several as one, export them with "
          "--format ctf or dat first.");
    }
    if (format_ == Format::parquet) parquet::find_encoder();
    if (version_ != 6) return;
    if (!compression_) compression_ = dat::Compression::none;
    if (compression_ != dat::Compression::none) {
      fail_usage("trace.dat 6 cannot be compressed\nLeave out --compression or --file-version.");
    }
  }

  Reads reads() const override {
    return format_ == Format::perfetto || format_ == Format::parquet ? Reads::spans
                                                                     : Reads::as_stored;
  }

  void refuse_to_replace_an_input(const Timeline& timeline) const {
    const std::string output = real_path(output_);
    std::vector<std::string> inputs = unpacker_.sources();
    for (const Input& input : timeline.inputs) inputs.push_back(input.path);
    for (const std::string& input : inputs) {
      const std::string path = real_path(input);
      if (!output.empty() && !path.empty() &&
          (path.starts_with(output) || output.starts_with(path))) {
        fail("writing {} would destroy the input {}\nChoose another name with -o.", output_, input);
      }
    }
  }

  Exported write_trace(const Reading& reading, const std::string& path) const {
    const auto& [console, problems, timeline, selection, progress] = reading;
    if (format_ == Format::perfetto)
      return export_perfetto(timeline, selection, progress, path, problems);
    if (format_ == Format::ctf) return export_ctf(timeline, selection, progress, path);
    return export_dat(timeline, selection, progress, path,
                      {version_.value_or(7), compression_.value_or(dat::Compression::zstd)},
                      problems);
  }

  Exported write(const Reading& reading) const {
    if (format_ == Format::parquet) {
      return export_parquet(reading.timeline, reading.selection, reading.progress, output_,
                            diagnoser_for(reading.timeline, reading.progress), reading.problems);
    }
    StagedOutput output(output_, reading.progress.cancelled);
    const Exported exported = write_trace(reading, output.staged_path());
    output.commit();
    return exported;
  }

  bool write_folded(const Reading& reading) const {
    const Profile profile =
        gather_profile(reading.timeline, reading.selection, {}, reading.problems, reading.progress);
    const std::string text = profile_as_folded(profile);
    if (text.empty() && !reading.progress.cancelled) {
      reading.console.tell(
          "there are no stacks in what was selected\n`weft record` takes them in spans that last "
          "more than a millisecond.");
    }
    if (output_ == "-") {
      reading.console.write(text);
    } else {
      StagedOutput output(output_, reading.progress.cancelled);
      File(output.staged_path(), O_WRONLY | O_CREAT | O_EXCL).write(bytes_of(text));
      output.mark_as_own();
      output.commit();
    }
    return profile.gaps != 0;
  }

  bool write_archive(const Reading& reading) const {
    // Reading it all finds any damage before it is sent.
    const Stats stats = gather_stats(reading.timeline, reading.selection, reading.progress);
    StagedOutput output(output_, reading.progress.cancelled);
    archive::pack(reading.timeline.inputs[0].path, output.staged_path(),
                  reading.progress.cancelled);
    output.mark_as_own();
    output.commit();
    return !stats.losses.empty();
  }

  bool read(const Reading& reading) override {
    refuse_to_replace_an_input(reading.timeline);
    if (format_ == Format::archive) return write_archive(reading);
    if (format_ == Format::folded) return write_folded(reading);
    const Exported exported = write(reading);
    if (exported.events == 0 && !reading.progress.cancelled)
      reading.console.tell(output_ + " has no events: none was selected");
    return exported.has_losses;
  }

  std::optional<Format> format_;
  std::string output_;
  std::optional<int> version_;
  std::optional<dat::Compression> compression_;
};

const Registration<Export> export_command("export", 30);

}  // namespace
}  // namespace weft::cli
