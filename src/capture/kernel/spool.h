#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace weft {

// Where kernel data waits, as the kernel gave it, until the end of a recording tells its origin.
//
// A stream is a run of segment files named STREAM.NUMBER.EVENTS, where EVENTS counts the events,
// kept or lost, before that segment. Removing old segments thus forgets no count, and the names
// alone are enough after a crash.
class KernelSpool {
 public:
  struct Segment {
    std::string path;
    std::uint64_t number = 0;
    std::uint64_t events_before = 0;
  };
  using Listing = std::map<std::string, std::vector<Segment>>;  // by stream, oldest first

  // One thread at a time writes to each.
  class Stream {
   public:
    // The file to append to. Starts a segment if the last is full, which may remove old ones.
    const File& tail(std::uint64_t events_before);
    // How much more should go to the file that tail() would return.
    std::uint64_t room() const {
      return filled_ < segment_size_ ? segment_size_ - filled_ : segment_size_;
    }
    void grew(std::uint64_t bytes) { filled_ += bytes; }

   private:
    friend KernelSpool;
    KernelSpool* spool_ = nullptr;
    std::string name_;
    std::uint64_t limit_ = 0;
    std::uint64_t segment_size_ = 0;
    std::uint64_t next_number_ = 0;
    std::optional<File> tail_;
    std::uint64_t filled_ = 0;
    std::uint64_t closed_bytes_ = 0;  // guarded by the spool's mutex
  };

  // `budget` is for all of about `stream_count` streams together; 0 for none.
  KernelSpool(std::string directory, std::uint64_t budget, std::size_t stream_count);

  // `limit` is for this stream alone; 0 for none. Segments hold whole `unit`s.
  Stream& add_stream(std::string name, std::uint64_t limit, std::uint64_t unit);

  static Listing list(const std::string& directory);

 private:
  struct Closed {
    Stream* stream;
    std::string path;
    std::uint64_t size;
  };

  void start_segment(Stream& stream, std::uint64_t events_before);
  void remove_oldest(const Stream* of);

  std::string directory_;
  std::uint64_t budget_;
  std::size_t stream_count_;
  Listing found_;  // what a killed recorder left
  std::deque<Stream> streams_;
  std::mutex mutex_;
  std::list<Closed> closed_;  // oldest first
  std::uint64_t used_ = 0;    // with each open segment counted as full
};

}  // namespace weft
