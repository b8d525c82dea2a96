#pragma once

#include <unistd.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capture/session/subjects.h"
#include "capture/session/wall_watch.h"
#include "capture/source.h"
#include "live/tally.h"
#include "live/threads.h"
#include "live/writer.h"
#include "timeline/helper_events.h"
#include "timeline/live_reader.h"

namespace weft {

// A recording that goes to its caller and not to a file. Times count from its start.
//
// It runs on the caller's thread, inside read() and write(). Events wait in the rings until they
// are asked for, so a slow caller costs events, which come as losses, and no memory.
class LiveSession {
 public:
  static constexpr std::int64_t kNever = INT64_MAX;

  // Sets everything up, and runs the command. The arguments must outlive the session. Without
  // `sifts`, the selection is only checked, and the caller applies it.
  LiveSession(const RecordOptions& options, const PeerMaker& make_peer, const Selection& selection,
              bool sifts, Authors authors, Problems& problems);
  ~LiveSession();

  // Its traces gain types as programs reach new tracepoints.
  const Timeline& timeline() const { return timeline_; }
  ThreadDirectory& directory() { return reader_.value().directory(); }
  // Keeps memory flat while threads come and go: read() may from now on replace the directory, and
  // then calls `forgotten`. No earlier Thread may be used after that.
  void forget_ended_threads(std::function<void()> forgotten) {
    threads_.value().allow_forgetting(std::move(forgotten));
  }
  // As uname gives them, by machine.
  std::map<std::size_t, std::string> peer_architectures() const {
    return destination_.architectures;
  }
  Problems& problems() { return problems_; }
  std::int64_t now() const { return clock_.now(); }

  // Replaces `chunk` with the next selected events and losses, in time order unless it is late.
  // Waits for them until now() is `until`, and then gives an empty chunk. Returns false after the
  // last events. A loss comes before any event, of any stream, that is later than the gap's start.
  bool read(Chunk& chunk, std::int64_t until = kNever);

  // The watcher's new chunks, whose ticks have this scale.
  std::string take_samples() { return std::exchange(destination_.sample_chunks, {}); }
  const Scale& scale() const { return clock_.clock.scale; }

  // Writes to stdout, and attends to signals and the command while that blocks. Once the consumer
  // has gone, or has stayed stalled after Ctrl-C, the session ends and nothing more is written.
  // Returns how many bytes were.
  std::size_t write(std::string_view text) { return write(output_, text); }
  // Likewise, whole and safe lines for stderr.
  void warn(std::string_view lines) { write(errors_, lines); }
  bool consumer_has_gone() const { return consumer_has_gone_; }

  // After read() has returned false.
  LiveResult result();

 private:
  void start_clock();
  void place_parts();
  void follow_wall_clock();
  Pause pause();
  // Nothing more will reach any source.
  bool has_all() const { return stopped_at_ && !sources_.any_is_pending(); }
  void begin_round();
  std::int64_t next_round();
  bool attend(std::int64_t ns, int awaited_fd = -1);
  void stop();
  std::size_t write(LiveWriter& writer, std::string_view text);
  void lose_consumer();
  Outcome finish();

  // In the order of need: the reader's events are views of what the feeds and the traces hold.
  const RecordOptions& options_;
  const Selection& selection_;
  const Selection everything_;
  Problems& problems_;
  const std::int64_t tick_;
  const bool is_prompt_;
  Subjects subjects_;
  LiveWriter output_{STDOUT_FILENO};
  LiveWriter errors_{STDERR_FILENO};
  LiveClock clock_{subjects_.manifest().clock};
  WallWatch wall_{clock_.clock};
  Timeline timeline_;
  const Stage stage_;
  ToReader destination_{timeline_, clock_, problems_};
  const std::vector<LiveFeed*>& feeds_ = destination_.feeds;
  Sources sources_;
  std::optional<LiveReader> reader_;
  LiveScreen screen_;
  std::optional<LiveThreads> threads_;

  std::vector<pollfd> descriptors_;
  std::vector<std::size_t> first_descriptors_;  // of each feed
  std::int64_t round_began_ = 0;
  std::int64_t attended_at_ = 0;
  std::optional<std::int64_t> stopped_at_;
  bool in_last_round_ = false;
  bool& consumer_has_gone_ = destination_.has_gone;
  bool consumer_is_abandoned_ = false;
  LiveTally tally_{timeline_};
};

}  // namespace weft
