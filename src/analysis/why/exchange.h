#pragma once

#include <optional>
#include <vector>

#include "analysis/why/inquirer.h"
#include "model/traffic.h"

namespace weft::why {

// One request over a socket or a pipe, and its reply.
struct Exchange {
  struct Party {
    std::size_t machine = 0;
    std::int32_t tid = kNoThread;
    std::string comm;
    bool has_kernel_tid = true;

    static Party of(std::size_t machine, const Thread& thread) {
      return {machine, thread.shown_tid(), thread.comm, thread.tid != kNoThread};
    }
  };

  // When the client waited for it. They are equal if it did not.
  std::int64_t wait_begin = 0;
  std::int64_t wait_end = 0;
  std::optional<Party> server;  // that replied; nothing if that was not recorded
  Party reader;                 // that read the request

  // In order. The times of the server are moved by `shift`, within the clocks' error, if they would
  // not be so otherwise.
  std::int64_t asked = 0;
  std::int64_t arrived = 0;
  std::int64_t read = 0;
  std::int64_t taken_up = 0;  // after the server's last reply to another
  std::int64_t replied = 0;
  std::int64_t returned = 0;
  std::int64_t shift = 0;

  bool crosses_network = false;
  std::optional<std::int64_t> error_ns;
  Evidence evidence = Evidence::traced;
  bool is_arrival_guessed = false;
  std::uint64_t ahead_of_reader = 0;  // other requests
  std::uint64_t ahead_of_server = 0;
  std::string target;
  std::optional<Transfer> receive;  // by which its target can be looked up
};

// Those of a thread within the question's ranges, in order, by their bytes.
std::vector<Exchange> find_exchanges(const Timeline& timeline, const Traffic& traffic,
                                     const Question& question);
// The one that was sent at the end of one range, and whose reply came by the end of a later one.
std::optional<Exchange> find_exchange_between(const Timeline& timeline, const Traffic& traffic,
                                              const Question& before, const Question& after);

// From the watcher's samples: a process that has the other end of what the thread waited on, and a
// span there that fits the wait.
std::vector<Exchange> guess_exchanges(Inquirer& inquirer, const Question& question);

}  // namespace weft::why
