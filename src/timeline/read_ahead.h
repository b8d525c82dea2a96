#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "event/source.h"
#include "timeline/waiters.h"

namespace weft {

// Lets threads with nothing else to do decompress, decode and filter streams before a merge asks
// for their events. If none does, the merge reads them itself. Either way it gets the same batches,
// and their problems and exceptions come with them.
class ReadAhead {
 public:
  ReadAhead();
  ~ReadAhead();

  // Gives a source that stands for `source`, with room for `depth` batches that are read early. It
  // must be read with one `limit` throughout. Not while another thread helps.
  std::unique_ptr<Source> add(std::unique_ptr<Source> source, std::size_t depth);

  // Reads ahead, or else waits. `is_done` is as Waiters need it, and wake() must follow its change.
  void help_until(const std::function<bool()>& is_done,
                  std::chrono::microseconds patience = Waiters::kPatience);
  void wake() { waiters_.wake(); }

 private:
  class Lane;
  class Outlet;

  Lane* find_hungry();

  std::vector<std::unique_ptr<Lane>> lanes_;
  std::atomic<std::size_t> limit_ = 0;  // known from the first read
  std::atomic<std::size_t> last_helped_ = 0;
  Waiters waiters_;
};

}  // namespace weft
