#pragma once

#include <optional>
#include <string>

#include "base/process.h"
#include "symbols/naming/protocol.h"

namespace weft::symbols {

// A child that reads symbols and DWARF, so that a file which crashes or hangs the reader costs only
// its names. It is this same program, which any that links this file becomes before main when it is
// given a private argument. It is in a process group of its own, and ends when its parent does.
class NamingProcess {
 public:
  // Throws a SystemError if it cannot be started.
  NamingProcess();
  ~NamingProcess();

  pid_t pid() const { return process_->pid(); }
  // Readable when receive() has something to do.
  int fd() const { return answers_.get(); }
  bool send(const Question& question, int file, int root) const;
  // Never blocks. Throws an Error once the process has ended, or if it talks nonsense.
  std::optional<Answer> receive();
  // Kills it. False if it has yet to go.
  bool end();

 private:
  Fd questions_, answers_;
  std::optional<Process> process_;
  std::string received_;
};

}  // namespace weft::symbols
