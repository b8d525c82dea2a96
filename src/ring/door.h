#pragma once

#include <cstdint>

// The door: how a process that cannot simply map the segment talks to the recorder. It may not know
// which recording it belongs to, be another user's, or have no addresses to spare.
//
// It is a SOCK_SEQPACKET socket at the segment's path with kDoorSuffix, and again under that name
// in the abstract namespace, for a process that has another root or /dev/shm. A connection carries
// one Call, and the recorder answers a call for rings with an Answer and the descriptor of a
// segment. The kernel tells each side who the other is.
//
// A process that can reach no door leaves its Call for the recorder, or for `recover`, as a link
// beside the segment: making a link takes no descriptor.
namespace weft::ring {

inline constexpr char kDoorSuffix[] = ".door";
// A link's name goes on with the process's name. It points to "CAUSE VPID PID_NAMESPACE", in hex.
inline constexpr char kAbsentSuffix[] = ".absent.";

// Why a process's events are not in the recording.
enum class Absence : std::uint32_t {
  none,
  unknown,
  other_shared_directory,
  no_descriptor,
  no_addresses,
  other_user,
  no_memory,
  no_answer,
  outlives,
  ignores_end,
  real_lttng,
};

// The latest of them, for `recover`.
struct Absences {
  struct Process {
    std::uint64_t time;    // when it was noticed
    std::uint32_t thread;  // the thread_word of its pid, or 0
    Absence cause;
    char comm[16];
  };
  std::uint32_t count;  // ever
  Process latest[24];   // at their number modulo the size
};

struct Call {
  Absence absence;        // none: it asks for rings
  std::uint32_t is_sure;  // it knows that it belongs to this recording
  std::uint64_t room;     // the largest segment that it can map
  char comm[16];
};

// As a Call's room: the connection goes on as ring/patches.h says.
inline constexpr std::uint64_t kCallForPatches = 1;

struct Answer {
  Absence refusal;      // none, and no descriptor: the caller is not part of this recording
  std::uint32_t annex;  // the number in the segment's name, or 0 for the main one
};
static_assert(sizeof(Call) == 32 && sizeof(Answer) == 8, "shared with every release");

// A recorder marks its command, so that only its descendants ever wait at a door without being
// sure. The mark must outlast exec, a cleared environment, a new user and a parent's death, and
// change nothing. The policy for memory errors does all that, when it is set to what it would be
// by default.
inline constexpr unsigned long kLaunchedFlag = 0x80;  // PF_MCE_PROCESS, in /proc/PID/stat

}  // namespace weft::ring
