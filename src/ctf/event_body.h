#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "base/text_buffer.h"
#include "ctf/layout.h"
#include "ctf/metadata.h"
#include "event/event.h"

namespace weft::ctf {

// The `packet` of a CTF event. The event's `data` is its first context or payload, and its `detail`
// the position of its header in the packet, in bits.
struct PacketView : Packet {
  const std::uint8_t* start = nullptr;
  std::uint64_t context_position = 0;  // bits
  std::uint64_t content_end = 0;       // bits
  std::array<std::uint64_t, kStreamSlots> slots{};
  Snippet context_text;  // as babeltrace2 prints it, with the separator that follows
  std::shared_ptr<const void> file;
};

inline const PacketView& packet_of(const Event& event) {
  return static_cast<const PacketView&>(*event.packet);
}

// Reaches the fields of one class of events, which a stream reader has already checked.
class EventBody {
 public:
  // A field at the top level of a scope.
  struct Member {
    Scope scope = Scope::payload;
    const FieldClass* type = nullptr;
    const BodyLayout::Place* place = nullptr;  // null without a layout, and outside the body
  };

  EventBody(const StreamClass& stream, const EventClass& event);
  EventBody(const EventBody&) = delete;

  const FieldClass* root(Scope scope) const { return roots_[static_cast<int>(scope)]; }
  std::vector<Member> members(Scope scope) const;
  const BodyLayout* layout() const { return layout_ ? &*layout_ : nullptr; }
  std::uint32_t alignment() const { return alignment_; }  // bits

  // Readies a decoder's slots for this class, once it has read the header.
  void clear_slots(Decoder& decoder) const {
    std::fill(decoder.slots + kStreamSlots, decoder.slots + slots_end_, 0);
  }

  // Only with a layout.
  void find_runs(const Event& event, BodyLayout::Runs& runs) const {
    layout_->measure(event.data, event.data + event.size, packet_of(event).start, runs);
  }
  void decode(const Event& event, const BodyLayout::Place& place, const BodyLayout::Runs& runs,
              Listener& listener) const;

  void decode(const Event& event, const Member& member, Listener& listener) const;
  // Each of the contexts and the payload that is present.
  void decode_scopes(const Event& event, Listener& listener) const;

 private:
  // Brings a new decoder to the start of `scope`.
  void prepare(const Event& event, Scope scope, Decoder& decoder) const;

  std::array<const FieldClass*, kScopes> roots_;
  std::optional<BodyLayout> layout_;
  std::uint32_t alignment_ = 1;
  std::size_t slots_end_;
  bool needs_header_;
};

}  // namespace weft::ctf
