#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "symbols/location.h"
#include "symbols/modules.h"
#include "symbols/naming/naming_process.h"

namespace weft::symbols {

// Gives locations their functions, files and lines, through a child process that is started at the
// first ask() and replaced if it dies. Work moves on only in calls of these functions.
//
// A location goes through the stages in turn, and keeps the best answer so far. So a file whose
// DWARF is bad, or too slow to wait for, still has the names of its symbols.
class Namer {
 public:
  using Named = std::pair<Location, std::vector<Frame>>;

  explicit Namer(Modules& modules) : modules_(modules) {}

  // Never blocks. Asking again for one that is outstanding brings no second answer.
  void ask(Location location);
  // The answers since the last call. Each has at least one frame, and inlined ones come first.
  // Waits up to `wait_ns` until none is outstanding.
  std::vector<Named> take(std::int64_t wait_ns);
  // The next take() answers all that are outstanding with what is known: a symbol, or the address.
  // Locations that are asked for afterwards are named as usual.
  void give_up();

  std::size_t outstanding() const { return outstanding_.size(); }
  // 0 if there is none at the moment.
  pid_t child() const { return local_.process ? local_.process->pid() : 0; }

 private:
  struct Sent {
    Question question;
    SharedFd file;
  };

  struct Worker {
    std::unique_ptr<NamingProcess> process;
    std::deque<Sent> sent;
  };

  using Subject = std::pair<Stage, std::uint32_t>;  // with a module

  void receive(Worker& worker);
  void accept(const Sent& sent, Answer answer);
  void replace(Worker& worker);
  void send_waiting();
  bool send(Worker& worker, Subject subject, const std::vector<std::uint64_t>& addresses);
  void finish(Location location);

  Modules& modules_;
  std::map<Location, std::vector<Frame>> outstanding_;
  std::map<Subject, std::vector<std::uint64_t>> waiting_;  // the quick stages first
  std::map<Subject, int> deaths_;
  std::vector<Named> finished_;
  Worker local_;
  Worker downloader_;  // apart, so that a slow server holds up nothing else
  std::vector<std::unique_ptr<NamingProcess>> dying_;
};

}  // namespace weft::symbols
