#include "capture/session/recovery.h"

#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "capture/command/account.h"
#include "capture/segment/absences.h"
#include "capture/segment/stale_segments.h"
#include "capture/session/finishing.h"
#include "capture/session/machine.h"
#include "capture/session/output_place.h"
#include "capture/session/recording_clock.h"
#include "capture/session/save_shelf.h"
#include "recording/contents.h"

namespace weft {
namespace {

Manifest manifest_of(const std::string& output) {
  const std::string directory = work_directory_of(output);
  if (is_recording(directory)) return read_manifest(directory);
  if (!path_exists(output)) fail("{} does not exist", output);
  if (is_dat_name(output)) return {.finished = true};
  fail("{} is not a recording: it has no weft.json", output);
}

// weft.json may have been edited, and recovery removes the file that it names.
void check_names_a_segment(const Manifest& manifest) {
  if (!last_component(manifest.segment).starts_with(ring::kSegmentPrefix)) {
    fail("weft.json names no rings");
  }
}

// Before the segment is closed, since they then let go of it. One that is ending gets a moment.
void note_programs_that_run_on(const SegmentFile& segment) {
  if (!segment.is_open()) return;
  for (int waited_ms = 0; waited_ms < 250 && segment.has_programs(); waited_ms += 5) ::usleep(5000);
  if (segment.has_programs()) note_absence(segment, ring::Absence::outlives, 0, "");
}

std::unique_ptr<SegmentFile> take_over_segment(const std::string& directory,
                                               const Manifest& manifest,
                                               std::optional<std::string>& problem) {
  try {
    check_names_a_segment(manifest);
    // Another weft may be moving it out of memory at this very moment.
    for (int waited_ms = 0; waited_ms < 30'000; waited_ms += 10) {
      const std::string retired = directory + kRetiredSegmentFile;
      if (!path_exists(manifest.segment) && !path_exists(retired)) {
        fail("{} is gone: the machine has restarted, or the file was removed", manifest.segment);
      }
      const std::string& path = path_exists(manifest.segment) ? manifest.segment : retired;
      std::unique_ptr<SegmentFile> segment;
      try {
        segment = SegmentFile::open(path);
      } catch (const SystemError& error) {
        if (error.code() == ENOENT) continue;
        throw;
      }
      if (!segment->try_lock()) {
        if (segment->is_open() && (segment->header().recorder & FUTEX_OWNER_DIED) == 0)
          fail("this is a copy of {}, which is still being recorded", segment->recording());
        ::usleep(10'000);
      } else if (path_exists(path)) {
        if (!manifest.command.empty()) note_programs_that_run_on(*segment);
        segment->close();
        return segment;
      }
    }
    throw SystemError(EBUSY, "another process holds " + manifest.segment);
  } catch (const SystemError& error) {
    if (error.code() == EACCES) fail("{}\nRecover it as the user who recorded it.", error.what());
    // A finished recording takes no more events, so what may pass is no reason to go without them.
    fail("{}\nNothing was changed. To do without the rings' events, remove that file.",
         error.what());
  } catch (const Error& error) {
    problem = error.what();
  }
  return nullptr;
}

// A weft that was killed as it moved the segment has left it in both places.
void remove_copy_of(const SegmentFile& segment, const std::string& path) {
  try {
    const std::unique_ptr<SegmentFile> copy = SegmentFile::open(path);
    if (copy->layout().token == segment.layout().token) copy->remove();
  } catch (const Error&) {
    // There is none, or the file is the user's.
  }
}

std::optional<File> lock_for_recovery(const std::string& directory) {
  // A recorder that has just been killed takes a moment to let go.
  for (int tries = 0; tries < 50; ++tries) {
    if (std::optional<File> lock = try_lock_recording(directory)) return lock;
    ::usleep(10'000);
  }
  return std::nullopt;
}

}  // namespace

std::string save_recording(const std::string& output) {
  const Manifest manifest = manifest_of(output);
  if (manifest.finished) fail("{} is finished: no flight recorder is writing it", output);
  if (manifest.when_full != "overwrite") {
    fail(
        "{} is not a flight recorder's: its events are on disk already\nFor one, record with "
        "--when-full overwrite.",
        output);
  }
  const auto fail_dead = [&] {
    fail("the recorder of {0} is gone\nIf it was killed, `weft recover {0}` keeps its history.",
         output);
  };
  check_names_a_segment(manifest);
  if (!path_exists(manifest.segment)) fail_dead();
  const std::unique_ptr<SegmentFile> segment = SegmentFile::open(manifest.segment);
  ring::Header& header = segment->header();
  const std::uint32_t ticket = header.command_requests.fetch_add(1) + 1;
  header.ring_doorbell();
  for (;;) {
    const bool alive = segment->has_recorder();
    const std::uint32_t served = header.commands_served.load();
    if (static_cast<std::int32_t>(served - ticket) >= 0) break;
    if (!alive) fail_dead();
    ring::futex_wait(header.commands_served, served, 50);
  }
  if (header.last_save == 0) fail("the recorder could not save; its own messages say why");
  return save_path(output, header.last_save);
}

std::optional<Outcome> recover_recording(const std::string& output) {
  if (manifest_of(output).finished) return std::nullopt;
  const std::string directory = work_directory_of(output);
  const std::optional<File> lock = lock_for_recovery(directory);
  if (!lock)
    fail(
        "{} is still being recorded\nEnd its recorder with Ctrl-C or SIGTERM, and it finishes the "
        "recording.",
        output);
  Manifest manifest = manifest_of(output);
  if (manifest.finished) return std::nullopt;
  if (manifest.boot_id == boot_id()) refine_clock(manifest.clock);
  remove_tree(draft_save_path(output));

  std::optional<std::string> why_no_segment;
  const std::unique_ptr<SegmentFile> segment =
      take_over_segment(directory, manifest, why_no_segment);
  const ToRecovery destination{{directory, output}, manifest, segment.get(), why_no_segment};
  Sources sources;
  sources.recover(destination);
  sources.calibrate(manifest.clock);
  Outcome recovery;
  for (const auto& source : sources) source->finish(recovery);

  if (!is_dat_name(output)) write_finished_manifest(directory, manifest, recovery.totals);
  for (const PeerSummary& peer : recovery.peers) recovery.totals += peer.totals;
  remove_tree(directory + kKernelSpool);
  if (segment) {
    segment->remove();
    remove_copy_of(*segment, directory + kRetiredSegmentFile);
  }
  if (is_dat_name(output)) remove_recording(directory);
  Account::find("").give(output);
  return recovery;
}

}  // namespace weft
