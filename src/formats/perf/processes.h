#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "formats/perf/places.h"
#include "symbols/call_checker.h"

namespace weft::perf {

// What each process has mapped, as of the record that is being read, and the stacks of its samples.
class Processes final : private symbols::Code {
 public:
  Processes(const Header& header, Places& places);

  // Throws an Error if the record is damaged.
  void add_mapping(const Record& record, std::uint64_t time);
  void fork(std::int32_t parent, std::int32_t child);
  void exec(std::int32_t pid) { renew(processes_[pid]).regions = nullptr; }
  void count_threads(std::int32_t pid, int change);

  // Appends the kernel's frames and then the program's, the innermost first.
  void append_stack(const Record& record, const Origin& origin, const SampleParts& parts,
                    std::vector<PlaceId>& stack);

 private:
  struct Region {
    std::uint64_t end, offset;
    const Binary* binary;
    // Looked up at first use. There is no bias if the file has no code there.
    mutable symbols::Module* module = nullptr;
    mutable std::optional<std::uint64_t> bias;
  };
  using Regions = std::map<std::uint64_t, Region>;
  struct Process {
    std::shared_ptr<Regions> regions;  // a child shares them until either changes
    std::uint64_t version = 0;         // the same only where the regions are
    std::int64_t threads = 0;
  };
  struct Known {
    std::uint64_t version = 0, address = 0;
    PlaceId place = 0;
  };

  std::optional<Site> site_at(std::uint64_t address) override;
  std::optional<symbols::Range> function_at(std::uint64_t address) override;
  bool read(std::uint64_t address, void* into, std::size_t size) override;

  Process& renew(Process& process);
  std::shared_ptr<Regions> copy_of(const Regions* parents);
  void insert(Process& process, std::uint64_t start, const Region& region);
  const Region* region_at(std::uint64_t address);
  const Region* readable_region_at(std::uint64_t address);
  Known& known_at(std::uint64_t address);
  void look_up(std::uint64_t address, Known& known);
  PlaceId place_at(std::uint64_t address, unsigned cpu_mode);
  bool append_callchain(Bytes chain, unsigned cpu_mode, std::vector<PlaceId>& stack);
  void append_unwound(const Attr& attr, const SampleParts& parts, std::vector<PlaceId>& stack);

  const std::endian order_;
  const bool is_foreign_;  // its registers are another processor's
  Places& places_;
  std::set<Binary> binaries_;
  std::size_t copied_ = 0;  // regions that living children have taken over
  std::unordered_map<std::int32_t, Process> processes_;
  std::deque<std::int32_t> ended_;
  std::uint64_t versions_ = 0;
  const Process unknown_{.version = ++versions_};
  const Process* current_ = &unknown_;
  std::vector<Known> known_;  // a cache, by a hash
  symbols::CallChecker calls_{*this};
  std::uint64_t calls_version_ = 0;
  symbols::Unwound unwound_;
};

}  // namespace weft::perf
