#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "event/trace.h"

namespace weft::ctf {

// A trace of one stream class whose packets are in memory, and whose metadata grows. One thread at
// a time may add events or read.
class MemoryTrace final : public Trace {
 public:
  // `preamble` is TSDL without events.
  explicit MemoryTrace(std::string preamble);
  ~MemoryTrace() override;

  // Takes TSDL event blocks with new ids. Earlier types and open sources stay valid. Throws an
  // Error, having added nothing, if a block is unreadable.
  void add_events(std::string_view tsdl);

  // The events of the one packet in `bytes`, without its losses. `stream` must outlive them. This
  // and the source's read() throw an Error if the packet is unreadable.
  std::unique_ptr<Source> read_packet(const Stream& stream,
                                      std::shared_ptr<const std::uint8_t[]> bytes, std::size_t size,
                                      const TimeOptions& time) const;

  const std::vector<const EventType*>& types() const override { return types_; }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    return {};
  }
  std::string describe() const override { return {}; }
  std::optional<std::int64_t> time_of(std::uint64_t raw, const TimeOptions& time) const override;

 private:
  struct Plans;

  std::string preamble_;
  std::unique_ptr<Plans> plans_;
  std::vector<const EventType*> types_;
};

}  // namespace weft::ctf
