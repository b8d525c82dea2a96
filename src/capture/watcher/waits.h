#pragma once

#include <map>
#include <string>

#include "capture/watcher/thread_files.h"
#include "recording/samples.h"

// What a thread that sleeps in a system call is waiting for.
namespace weft {

std::string name_of_call(const ThreadFiles::Call& call);

// The descriptor that the call is for; negative if there is none, or more than one.
int descriptor_of(const ThreadFiles& thread, const ThreadFiles::Call& call,
                  const std::string& name);

// For a link such as "socket:[12]", its two ends: "TCP 10.0.0.1:4012 to 10.0.0.2:5432". It reads
// the table of all sockets, which is slow. Gives the link back if it finds nothing.
std::string describe_socket(const ThreadFiles& thread, int descriptor, const std::string& link);

// By a link such as "socket:[12]": the target that a thread has while it waits for this process
// on that socket or pipe. It is empty for a link that nobody can wait on.
using FarEnds = std::map<std::string, std::string>;
// Those of the thread's process. Only what `known` lacks is looked up.
FarEnds find_far_ends(const ThreadFiles& thread, const FarEnds& known);

struct LockWait {
  Activity::Reason reason = Activity::Reason::none;
  // As the process's pid namespace numbers it. Other memory can look like a lock, so this is to be
  // believed only if there is such a thread.
  std::int32_t holder = 0;
};

// Reads one of glibc's locks at the address of a futex call.
LockWait lock_at(pid_t tid, const ThreadFiles::Call& call);

}  // namespace weft
