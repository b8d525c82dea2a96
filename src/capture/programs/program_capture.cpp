#include "capture/programs/program_capture.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "capture/segment/absences.h"
#include "capture/session/disk_reserve.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"

namespace weft {
namespace {

// Held from the start and given up at the end, so that a full disk still has room for the count of
// what it refused.
constexpr const char* kBallastFile = "/.ballast";
constexpr off_t kBallastSize = 32 << 10;

std::size_t thread_history(const SegmentFile& segment, std::uint64_t max_size) {
  const std::uint64_t most = longest_thread_history(segment);
  constexpr std::uint64_t kLineSize = 128;
  if (max_size != 0) return std::min(most, max_size / 16 / kLineSize);
  return segment.layout().when_full == ring::WhenFull::overwrite ? most : 0;
}

// For events that stay in the rings: those that the disk refused must not be counted as lost.
Totals finish_or_throw(UserTrace& trace) {
  if (trace.failure()) throw Error(*trace.failure());
  const Totals totals = trace.finish();
  if (trace.failure()) throw Error(*trace.failure());
  return totals;
}

}  // namespace

ProgramCapture::ProgramCapture(const SegmentFile& segment, std::string directory,
                               const Manifest& manifest, std::uint64_t max_size)
    : segment_(segment),
      directory_(std::move(directory)),
      manifest_(manifest),
      max_size_(max_size),
      catalog_(segment),
      threads_(segment, thread_history(segment, max_size)) {
  hold_ballast(directory_ + kBallastFile, kBallastSize);
  if (segment.layout().when_full == ring::WhenFull::overwrite) return;
  trace_.emplace(directory_, manifest_, streams_share(max_size_));
  drain_.emplace(drain_into(*trace_));
}

Drain ProgramCapture::drain_into(UserTrace& trace) {
  return {segment_, catalog_, trace, static_cast<std::uint64_t>(manifest_.clock.anchor),
          [this] { return static_cast<std::uint64_t>(now_on(manifest_.clock)); }};
}

void ProgramCapture::log_threads(bool look) {
  const std::vector<ThreadRecord> records = threads_.update(look);
  if (!trace_ || trace_->failure() || records.empty()) return;
  try {
    if (threads_.take_trimmed()) {
      replace_threads(directory_, threads_.recent());
    } else {
      append_threads(directory_, records);
    }
  } catch (const SystemError& error) {
    trace_->note_failure(error.what());
  }
}

void ProgramCapture::service(bool flush) {
  log_threads(flush);
  if (drain_) drain_->run(flush ? Drain::Reach::everything : Drain::Reach::full_subbuffers);
}

void ProgramCapture::clock_changed() {
  if (trace_) trace_->write_metadata();
}

Totals ProgramCapture::write_history(const std::string& directory, const Manifest& manifest) {
  UserTrace trace(directory, manifest, streams_share(max_size_));
  drain_into(trace).run(Drain::Reach::final);
  threads_.update(false);
  replace_threads(directory, threads_.recent());
  return finish_or_throw(trace);
}

Totals ProgramCapture::finish() {
  segment_.close();
  log_threads(false);
  const bool only_in_memory = !trace_;
  if (only_in_memory) {
    ::unlink((directory_ + kBallastFile).c_str());
    replace_threads(directory_, threads_.recent());
    trace_.emplace(directory_, manifest_, streams_share(max_size_));
    drain_.emplace(drain_into(*trace_));
  }
  drain_->run(Drain::Reach::final);
  ::unlink((directory_ + kBallastFile).c_str());
  return only_in_memory ? finish_or_throw(*trace_) : trace_->finish();
}

Totals recover_program_events(const SegmentFile* segment, const std::string& directory,
                              const Manifest& manifest, std::uint64_t max_size) {
  ::unlink((directory + kBallastFile).c_str());
  UserTrace trace(directory, manifest, streams_share(max_size));
  if (segment == nullptr) {
    trace.mark_cut_short();
    return finish_or_throw(trace);
  }

  std::size_t bad_lines = 0;
  std::vector<ThreadRecord> threads = read_threads(directory, bad_lines);
  collect_absences(*segment);
  std::uint32_t absences = 0;
  add_names_of_absent(*segment, absences, threads);
  for (const SegmentFile* part : segment->parts()) add_names_left_in(*part, threads);
  replace_threads(directory, threads);

  // After a reboot the clock says nothing about these events, so only absurd times are refused.
  const auto start = static_cast<std::uint64_t>(manifest.clock.anchor);
  const std::uint64_t latest = manifest.boot_id == boot_id()
                                   ? static_cast<std::uint64_t>(now_on(manifest.clock))
                                   : start + (1ULL << 57);
  Catalog catalog(*segment);
  Drain(*segment, catalog, trace, start, [latest] { return latest; }).run(Drain::Reach::final);
  return finish_or_throw(trace);
}

}  // namespace weft
