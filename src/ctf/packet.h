#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "ctf/trace_plan.h"

namespace weft::ctf {

// A packet in which weft tells of a loss ends with padding that holds this, in 32, 32 and 64 bits.
// Other readers skip padding, while they warn of unknown header fields.
struct LossNote {
  LossReason reason = LossReason::unknown;
  std::uint32_t suspect = 0;  // see event/suspect.h
  std::uint64_t until = 0;
};
inline constexpr std::size_t kLossNoteBytes = 16;
// In place of the suspect of damage: all the rest of the stream is missing.
inline constexpr std::uint32_t kNoteOfFinalDamage = 1;

// What a packet's header and context say. Sizes are as claimed, and may reach past the file's end.
struct PacketHead {
  std::uint64_t offset = 0;  // in the file
  std::uint64_t size = 0;    // bytes
  std::uint64_t context_position = 0;
  std::uint64_t events_position = 0;
  std::uint64_t content_end = 0;  // bits, like the positions
  const StreamPlan* stream = nullptr;
  bool foreign = false;  // its UUID is not the trace's
  RoleValues roles;
  std::optional<LossNote> note;
  std::uint64_t clock = 0;  // after the context
  std::array<std::uint64_t, kStreamSlots> slots{};

  std::optional<std::uint64_t> begin_time() const {
    return roles.get(Role::clock) ? std::optional(clock) : std::nullopt;
  }
  // Unset also where a crash left it unwritten.
  std::optional<std::uint64_t> end_time() const;
  // The begin time, if it does not depend on earlier packets.
  std::optional<std::uint64_t> whole_begin_time() const;
};

// The packets of one stream file. It owns nothing.
class PacketFile {
 public:
  PacketFile(const TracePlan& plan, Bytes bytes) : plan_(plan), bytes_(bytes) {}

  // `clock` is the stream's before the packet. Throws an Error, without the place, for a bad one.
  PacketHead read(std::uint64_t offset, std::uint64_t clock = 0) const;
  std::optional<PacketHead> try_read(std::uint64_t offset) const;

  // The first good packet from `offset` on, found by its magic number.
  std::optional<PacketHead> search(std::uint64_t offset) const;

  // What the packet's events point to. `owner` keeps the file's bytes alive.
  std::shared_ptr<const PacketView> view(const PacketHead& head, const Stream& stream,
                                         std::shared_ptr<const void> owner) const;

  std::uint64_t size() const { return bytes_.size(); }

 private:
  const TracePlan& plan_;
  Bytes bytes_;
};

}  // namespace weft::ctf
