#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ctf/time_scale.h"
#include "ctf/trace_plan.h"

namespace weft::ctf {

// Reads the events of one packet.
class EventReader {
 public:
  // `readable` is the end of the packet's file. `packet` must outlive the reader and the events.
  EventReader(const StreamPlan& plan, const TimeScale& scale, const PacketView& packet,
              const std::uint8_t* readable, std::uint64_t position, std::uint64_t clock);

  // Fills the start of `events` and returns how many; fewer than fit only at the end or an error.
  std::size_t read(std::span<Event> events);

  bool done() const { return position_ >= packet_.content_end || !error_.empty(); }
  // Why the event at position() cannot be read; empty if nothing is wrong.
  const std::string& error() const { return error_; }
  std::uint64_t position() const { return position_; }
  std::uint64_t clock() const { return clock_; }
  // Whether an event had an earlier time than the one before it.
  bool went_back() const { return went_back_; }

 private:
  using Loop = Event* (EventReader::*)(Event* out, Event* end);

  // Null if every event needs the Decoder.
  static Loop choose_loop(const HeaderLayout& header);
  template <class Headers>
  Event* read_compiled(Event* out, Event* end);
  void decode_one(Event& event);

  const StreamPlan& plan_;
  TimeScale scale_;
  const PacketView& packet_;
  std::uint64_t compiled_end_;  // bytes; loads that start before it stay within the file
  std::uint64_t position_;
  std::uint64_t clock_;
  std::uint64_t first_position_;
  bool went_back_ = false;
  std::string error_;
};

}  // namespace weft::ctf
