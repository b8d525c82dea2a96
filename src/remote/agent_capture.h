#pragma once

#include <memory>
#include <optional>

#include "capture/session/save_schedule.h"
#include "capture/session/subjects.h"
#include "capture/source.h"
#include "remote/request.h"

namespace weft::remote {

// What an agent traces on its own machine. All of it goes to a sink as it comes, and nothing to the
// disk. The machine is as it was once this is destroyed.
class AgentCapture {
 public:
  // Sets everything up, with tracing off. Throws an Error if this machine cannot do what is asked.
  AgentCapture(const Request& request, PeerSink& sink);

  const Manifest& machine() { return subjects_->manifest(); }

  void start();
  // Sends what is due, and then sleeps until more is, or until `wake` is readable.
  void work(int wake);
  // Whether the attached processes have ended, or a signal has come.
  bool has_ended();
  bool was_interrupted() const { return subjects_->interrupted_at().has_value(); }
  void send_history();
  void finish();

 private:
  void attach(const Request& request);
  void send_clock();
  void throw_any_failure() const;

  PeerSink& sink_;
  const ToRecorder recorder_;
  RecordOptions options_;
  std::vector<std::string> remarks_;
  std::unique_ptr<Subjects> subjects_;
  std::unique_ptr<SaveSchedule> schedule_;
  std::optional<Stage> stage_;
  Sources sources_;

  std::optional<SaveSchedule::Save> wanted_save_;  // the first since the last history
  std::uint64_t late_saves_ = 0;
  std::int64_t next_flush_ = 0;
  std::int64_t clock_baseline_ = 0;
  Ticks last_flush_{};
};

}  // namespace weft::remote
