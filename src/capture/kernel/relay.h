#pragma once

#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

#include "capture/kernel/census.h"
#include "capture/kernel/sink.h"

namespace weft {

// Feeds a KernelSink from several threads, and adds the symbols that the events need.
class KernelRelay {
 public:
  // Gives the sink the setup, which must outlive the relay.
  KernelRelay(const KernelSetup& setup, KernelSink& sink);

  void pass(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers);
  void pass(std::span<const dat::TaskName> tasks);
  // Those that are newly needed.
  void pass_symbols();
  // In place of that, before any event: every symbol, unless no event can need one.
  void pass_all_symbols(const ftrace::Settings& settings);
  void pass(const KernelEnding& ending);

 private:
  std::string unsent(std::string_view lines);

  std::mutex mutex_;
  KernelSink& sink_;
  std::vector<kevent::SubbufferLayout> layouts_;  // by buffer
  KernelCensus census_;
  std::unordered_set<std::string> sent_lines_;
  bool passed_all_ = false;
  std::size_t needed_bytes_ = 0;  // when symbols were last passed
};

}  // namespace weft
