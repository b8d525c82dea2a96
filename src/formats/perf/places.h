#pragma once

#include <deque>
#include <span>
#include <vector>

#include "base/flat_map.h"
#include "base/text_buffer.h"
#include "formats/perf/binaries.h"
#include "formats/perf/kernel_code.h"

namespace weft::perf {

// The number of an address that some stack has.
using PlaceId = std::uint32_t;

struct PlaceNames {
  static constexpr std::string_view kSeparator = " < ";

  // Several, where calls are inlined.
  std::span<const std::uint32_t> frames_at(PlaceId place) const {
    return std::span(lists).subspan(starts[place], starts[place + 1] - starts[place]);
  }

  std::vector<Frame> frames;                  // each once
  std::vector<Snippet> texts, escaped_texts;  // of those, after the separator
  std::vector<std::uint32_t> lists, starts;
};

// Numbers the addresses in stacks, and then names them all at once.
class Places {
 public:
  explicit Places(const PerfFile& file);

  PlaceId id_of(symbols::Location location);
  PlaceId in_kernel(std::uint64_t address) { return id_of({kernel_module_, address}); }
  PlaceId nowhere(std::uint64_t address) { return id_of({no_module_, address}); }

  // Once all are numbered, any thread may call it. The first call takes its time.
  const PlaceNames& names(const kevent::Kernel& symbols) const {
    return names_.get([&] { return find_names(symbols); });
  }

  mutable Binaries binaries;
  KernelCode kernel;

 private:
  std::unique_ptr<PlaceNames> find_names(const kevent::Kernel& symbols) const;
  void tell_of_missing_names(bool lacks_kernel) const;

  const PerfFile& file_;
  const std::uint32_t kernel_module_, no_module_;
  FlatMap<FlatMap<PlaceId>*> by_module_;
  std::deque<FlatMap<PlaceId>> by_address_;
  std::vector<symbols::Location> locations_;
  kevent::Lazy<PlaceNames> names_;
};

}  // namespace weft::perf
