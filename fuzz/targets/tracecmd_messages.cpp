// One connection of trace-cmd's protocol. The first byte says which side of which it is.

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "remote/tracecmd/exchange.h"

namespace {

using namespace weft;
using namespace weft::remote::tracecmd;

enum Role : std::uint8_t { kAgent, kRecorder, kLeadPtp, kLeadKvm, kFollowPtp, kFollowKvm, kRoles };

// Returns or throws, at the latest when the input ends.
void play(Role role, Connection other) {
  static const auto clock = weft::sync::open_trace_clock("mono");
  if (role == kAgent) decode_request(other.receive());
  if (role == kRecorder) decode_response(other.receive());
  if (role == kLeadPtp || role == kLeadKvm) {
    for (;;) {
      if (role == kLeadPtp) lead_ptp(other, *clock, 0, kPatience);
      if (role == kLeadKvm) lead_kvm(other, *clock, 0, kPatience);
    }
  }
  while (role == kFollowPtp && receive_turn(other)) follow_ptp(other, *clock, 1);
  while (role == kFollowKvm && receive_turn(other)) follow_kvm(other, *clock);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) std::abort();
  const Fd far(ends[1]);
  ::send(far.get(), data + 1, size - 1, MSG_DONTWAIT);
  ::shutdown(far.get(), SHUT_WR);
  const std::jthread taking_answers([&far] {
    for (char answers[4096]; ::read(far.get(), answers, sizeof answers) > 0;) continue;
  });
  try {
    play(static_cast<Role>(data[0] % kRoles), {Fd(ends[0]), -1});
  } catch (const Error&) {
    // Refused, or at its end.
  }
  return 0;
}
