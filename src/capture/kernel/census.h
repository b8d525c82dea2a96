#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/reader.h"
#include "capture/kernel/setup.h"
#include "capture/totals.h"
#include "dat/writer.h"
#include "ftrace/symbols.h"

namespace weft {

// One walk over spooled events, to count them and to learn which formats, symbols and tasks they
// need. A trace.dat with only those is small and quick to write.
class KernelCensus {
 public:
  // `setup` must outlive it.
  explicit KernelCensus(const KernelSetup& setup);

  void add(SpoolReader cpu);
  // For events that go to no spool: learns only what they need.
  void add(Bytes subbuffers, const kevent::SubbufferLayout& layout);

  const Totals& totals() const { return totals_; }
  std::optional<Ticks> lowest_timestamp() const;
  bool mentions(std::int32_t tid) const {
    return static_cast<std::size_t>(tid) < tasks_.size() && tasks_[tid];
  }

  // Among the setup's, ftrace's own aside.
  bool has_events_with_addresses() const;
  std::vector<dat::EventSystem> systems() const;
  std::string kallsyms() const { return symbols_ ? symbols_->kallsyms() : ""; }
  std::string printk_formats() const { return symbols_ ? symbols_->printk_formats() : ""; }

 private:
  struct Type {
    KernelSetup::Format format;  // empty if the kernel no longer has it
    std::vector<std::uint32_t> pid_offsets;
    bool holds_addresses = false;
    bool seen = false;
  };

  void learn(const KernelSetup::Format& format);
  Type& first_of_type(std::uint16_t id);
  void find_format(std::uint16_t id);
  void load_symbols();
  void count(const kevent::Record& record);

  const KernelSetup& setup_;
  bool is_this_boot_;
  bool all_formats_;
  std::vector<std::unique_ptr<Type>> types_;  // by id
  std::vector<std::string> events_by_id_;     // read at the first event that nobody enabled
  std::unique_ptr<ftrace::SymbolSieve> symbols_;
  std::vector<bool> tasks_;  // by tid
  Totals totals_;
  std::uint64_t lowest_ = UINT64_MAX;
};

}  // namespace weft
