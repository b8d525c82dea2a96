#pragma once

#include "probe/path.h"
#include "ring/door.h"

// The program's side of ring/door.h. `segment` is the path of a recording's main segment.
namespace weft::probe {

struct Reply {
  int fd = -1;  // of a segment; the caller closes it
  ring::Answer answer{};
};

// Whether the process has the mark of a recorder's command.
bool may_be_launched();

// A connection that has made its Call. Answers are taken only from this user's recorder, or from
// root's.
class DoorCall {
 public:
  DoorCall(const char* segment, std::uint64_t room, bool is_sure);

  // Negative once it has failed.
  int fd() const { return failure_ == ring::Absence::none ? door_.fd : -1; }
  // Waits for an answer, but not for a recorder that is stopped. Sets `file` if one comes with it.
  ring::Absence receive(void* answer, std::size_t size, int& file, std::uint64_t seconds);

 private:
  const Descriptor door_;
  pid_t recorder_ = 0;
  ring::Absence failure_ = ring::Absence::none;
};

Reply ask_for_rings(const char* segment, std::uint64_t room, bool is_sure);

// Does not wait. False if neither the recorder nor `recover` will hear of it.
bool report_absence(const char* segment, ring::Absence absence, bool is_sure);

}  // namespace weft::probe
