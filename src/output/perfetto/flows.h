#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "model/traffic.h"

// The arrows that follow a request from thread to thread.
namespace weft::perfetto {

// One end of an arrow, or a place on the way. The id is 0 if there is none.
struct Flow {
  std::uint64_t id = 0;
  bool ends = false;
};

class Flows {
 public:
  // A span with an id starts a flow, which goes through each outermost scoped span of its process
  // that has that id, as a WEFT_RESUME does.
  Flow begin_span(std::uint32_t slot, const Event& event, const Thread& author);
  void end_span(std::uint32_t slot);

  // Calls `draw` for both ends of each arrow, from a send to the receive that took its first byte.
  using Draw = std::function<void(const Transfer&, Flow)>;
  void follow_traffic(const Timeline& timeline, ThreadDirectory& directory, std::int64_t from,
                      std::int64_t to, const Progress& progress, const Draw& draw);

 private:
  using Key = std::tuple<std::uint32_t, std::uint64_t, std::uint64_t>;  // trace, process, id
  struct Request {
    std::uint64_t flow;
    const Thread* worker = nullptr;  // that is in a scoped span for it
  };
  struct Open {
    Key key;
    std::uint64_t flow = 0;  // unless it plays no part
    bool is_request = false;
  };

  std::uint64_t count_ = 0;
  std::map<Key, Request> requests_;
  std::vector<Open> open_;  // by slot
};

}  // namespace weft::perfetto
