#pragma once

#include <sys/types.h>

#include <chrono>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "symbols/call_checker.h"
#include "symbols/code.h"
#include "symbols/location.h"
#include "symbols/modules.h"
#include "symbols/process_view.h"

namespace weft::symbols {

// The code of one process, and the unwinding of its stacks. It holds up to four descriptors.
//
// Another library may take the place of one that is unloaded, so a sample is read like this:
//
//   const auto before = space.version();   // as of a refresh() before the sample
//   ... take samples ...
//   space.refresh();
//   space.unwind(registers, stack, unwound, before);
//
// The stack then ends at the first address whose meaning has changed since `before`.
class AddressSpace final : private Code {
 public:
  using Version = std::uint64_t;
  static constexpr Version kLatest = UINT64_MAX;

  // Any live thread's id will do. It knows no code until the first refresh().
  AddressSpace(Modules& modules, pid_t pid);

  // Makes the mappings current, in a few microseconds if no library came or went. False if /proc
  // refuses or the process has gone; the old ones are then kept.
  bool refresh();
  Version version() const { return version_; }

  // `stack` is a copy that starts at sp. There are no frames if pc is not in known code.
  void unwind(const Registers& registers, std::span<const std::uint8_t> stack, Unwound& result,
              Version since = kLatest);
  std::optional<Location> locate(std::uint64_t address, Version since = kLatest);

 private:
  using Clock = std::chrono::steady_clock;

  struct Region {
    Mapping mapping;
    Module* module = nullptr;
    std::uint64_t bias = 0;        // an address in the process, less the module's own
    std::int64_t change_time = 0;  // of the file, when it was listed
    // Only the regions that addresses have fallen in are checked at each refresh.
    bool is_used = false;
    bool is_lost = false;
  };

  struct Change {
    Range range;
    Version version;  // the first without the old meaning
  };

  std::optional<Site> site_at(std::uint64_t address) override;
  std::optional<Range> function_at(std::uint64_t address) override;
  bool read(std::uint64_t address, void* into, std::size_t size) override;

  bool seems_current();
  bool relist();
  Region region_for(Mapping mapping);
  void note_changes(const std::vector<Region>& old);
  static bool has_same_file(const Region& region);
  Region* find(std::uint64_t address);
  void begin_use(Region& region);

  Modules& modules_;
  ProcessView process_;
  CallChecker calls_{*this};
  SharedFd root_;
  Module* jit_ = nullptr;
  std::vector<Region> regions_;  // in order
  Region* last_found_ = nullptr;

  std::optional<std::uint64_t> code_size_;  // at the last listing; nothing if another is due
  bool has_missed_ = false;                 // an address was in no region
  Clock::time_point next_search_;           // until then, that is no reason to list again

  Version version_ = 0;
  Version since_ = kLatest;  // of the call in progress
  Version forgotten_ = 0;    // changes up to this one are no longer in the list
  std::deque<Change> changes_;
};

}  // namespace weft::symbols
