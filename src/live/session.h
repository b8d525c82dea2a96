#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "capture/source.h"
#include "live/tally.h"
#include "timeline/reader.h"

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
  const Timeline& timeline() const;
  ThreadDirectory& directory();
  // Keeps memory flat while threads come and go: read() may from now on replace the directory, and
  // then calls `forgotten`. No earlier Thread may be used after that.
  void forget_ended_threads(std::function<void()> forgotten);
  // As uname gives them, by machine.
  std::map<std::size_t, std::string> peer_architectures() const;
  Problems& problems();
  std::int64_t now() const;

  // Replaces `chunk` with the next selected events and losses, in time order unless it is late.
  // Waits for them until now() is `until`, and then gives an empty chunk. Returns false after the
  // last events. A loss comes before any event, of any stream, that is later than the gap's start.
  bool read(Chunk& chunk, std::int64_t until = kNever);

  // Writes to stdout, and attends to signals and the command while that blocks. Once the consumer
  // has gone, or has stayed stalled after Ctrl-C, the session ends and nothing more is written.
  // Returns how many bytes were.
  std::size_t write(std::string_view text);
  // Likewise, whole and safe lines for stderr.
  void warn(std::string_view lines);
  bool consumer_has_gone() const;

  // After read() has returned false.
  LiveResult result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
