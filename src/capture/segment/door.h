#pragma once

#include <sys/socket.h>

#include <list>
#include <optional>
#include <thread>
#include <vector>

#include "base/flag.h"
#include "capture/command/family.h"
#include "capture/command/patch_desk.h"
#include "capture/segment/doorbell.h"
#include "capture/segment/live_segment.h"

namespace weft {

// The recorder's side of ring/door.h. It has a thread of its own, since a program waits for it.
class Door {
 public:
  // `planner` is null without --span-of.
  Door(LiveSegment& segment, Family& family, PatchPlanner* planner);
  ~Door();

  // Serves those that wait, and then lets nobody in.
  void close();

 private:
  void serve();
  void take_calls(int timeout_ms);
  // False if the call has yet to come.
  bool take_call(const Fd& connection);
  ring::Absence give_rings(const Fd& connection, uid_t user, std::uint64_t room);

  LiveSegment& segment_;
  Family& family_;
  std::vector<Fd> listeners_;
  std::list<Fd> connections_;
  std::list<Doorbell> annex_doorbells_;
  std::optional<PatchDesk> patch_desk_;
  Flag closing_;
  std::thread thread_;
};

// Sends one message, and with it a descriptor unless that is negative.
void send_answer(const Fd& connection, const void* content, std::size_t size, int file);

// Whether a recorder listens at the path.
bool is_open_door(const std::string& path);

}  // namespace weft
