#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "ctf/decoder.h"

// Compiled forms of the usual event headers and bodies, which need no Decoder. What they cannot
// express is left to the Decoder, so they only ever change the speed.
namespace weft::ctf {

// The size of a field that is whole bytes, always the same, and does not move the clock.
std::optional<std::uint32_t> fixed_size(const FieldClass& type);

// An event's contexts and payload as runs of fixed-size fields, with a step after each run but the
// last: a string, a counted array or padding.
class BodyLayout {
 public:
  static constexpr std::size_t kMostRuns = 64;
  using Runs = const std::uint8_t* [kMostRuns];

  // Where a member of a scope is. One of variable size ends where the next run starts.
  struct Place {
    const FieldClass* type = nullptr;
    std::uint32_t run = 0;
    std::uint32_t offset = 0;
    std::optional<std::uint32_t> size;
  };

  // `roots` are the scopes that are present, in order.
  static std::optional<BodyLayout> compile(std::span<const FieldClass* const> roots);

  // Finds the runs of the body at `at`, and returns its end; null if that would be past `end`.
  const std::uint8_t* measure(const std::uint8_t* at, const std::uint8_t* end,
                              const std::uint8_t* packet, Runs& runs) const {
    const std::uint8_t** run = runs;
    for (const Step& step : steps_) {
      *run++ = at;
      if (step.run_size > end - at) return nullptr;
      at += step.run_size;
      if (step.kind == Step::Kind::string) {
        at = static_cast<const std::uint8_t*>(std::memchr(at, 0, end - at));
        if (at == nullptr) return nullptr;
        ++at;
        continue;
      }
      const std::uint64_t size = step.kind == Step::Kind::padding ? (packet - at) & (step.unit - 1)
                                                                  : step.count(runs) * step.unit;
      if (size > static_cast<std::uint64_t>(end - at)) return nullptr;
      at += size;
    }
    *run = at;
    return last_run_size_ > end - at ? nullptr : at + last_run_size_;
  }

  // One for each member of each root, in order.
  const std::vector<Place>& places() const { return places_; }
  std::optional<std::uint32_t> size() const {
    return steps_.empty() ? std::optional(last_run_size_) : std::nullopt;
  }
  // The value of the field that gives a counted member's length.
  std::uint64_t count(const Place& place, const Runs& runs) const {
    return steps_[place.run].count(runs);
  }

  static Bytes bytes(const Place& place, const Runs& runs) {
    const std::uint8_t* start = runs[place.run] + place.offset;
    if (place.size) return {start, *place.size};
    return {start, runs[place.run + 1] - (place.type->kind == FieldClass::Kind::string)};
  }

 private:
  struct Step {
    enum class Kind : std::uint8_t { string, counted, padding };
    Kind kind = Kind::string;
    std::uint32_t run_size = 0;
    std::uint32_t unit = 0;  // an element's size, or the alignment
    std::uint32_t length_run = 0;
    std::uint32_t length_offset = 0;
    std::uint32_t length_bits = 0;
    std::endian length_order = std::endian::native;

    // Saturates, so that the product with `unit` cannot wrap.
    std::uint64_t count(const Runs& runs) const {
      const std::uint8_t* at = runs[length_run] + length_offset;
      if (length_bits == 16) return load<std::uint16_t>(at, length_order);
      if (length_bits == 32) return load<std::uint32_t>(at, length_order);
      return std::min(read_bits(at, 0, length_bits, length_order), std::uint64_t{1} << 39);
    }
  };

  void align(std::uint32_t bits);
  bool add(const FieldClass& member);
  bool add_counted(const FieldClass& member);
  void add_step(Step step, std::uint32_t next_alignment);

  std::vector<Step> steps_;
  std::vector<Place> places_;
  std::uint32_t last_run_size_ = 0;
  std::uint32_t last_run_alignment_ = 1;  // bytes; of its start
};

// What the start of a body is aligned to, in bits.
std::uint32_t body_alignment(std::span<const FieldClass* const> roots);

// An unsigned field that one 8-byte load holds. An absent one has no mask, and reads as 0.
struct BitField {
  std::uint32_t offset = 0;
  std::uint32_t shift = 0;
  std::uint64_t mask = 0;

  // Unset if the field is not in `order`, or one load does not hold it.
  static std::optional<BitField> of(const FieldClass& type, std::uint64_t position,
                                    std::endian order);

  template <std::endian kOrder>
  std::uint64_t read(const std::uint8_t* base) const {
    return load<std::uint64_t>(base + offset, kOrder) >> shift & mask;
  }
  bool operator==(const BitField&) const = default;
};

// An event header as a list of fixed forms, one for each option of its variant.
struct HeaderLayout {
  static constexpr std::uint32_t kMostPhases = 16;
  // Reading a form, with the padding before it, touches no more bytes than this.
  static constexpr std::size_t kReach = 128;

  struct Form {
    std::uint64_t low = 0;  // the selector is from `low` to `low + span`
    std::uint64_t span = 0;
    std::uint64_t size = 0;
    BitField id;
    BitField time;

    bool operator==(const Form&) const = default;
  };

  // Options that cannot be compiled have no form.
  static HeaderLayout compile(const FieldClass* header);

  std::endian order = std::endian::native;
  std::uint32_t alignment = 1;  // bytes

  BitField selector;
  // With natural alignment, padding depends on where the header starts. There is then a row of
  // forms for each start within the largest alignment, its phase.
  std::uint32_t phase_mask = 0;
  std::size_t forms_per_phase = 0;
  std::vector<Form> forms;
};

inline constexpr std::uint32_t kPidNamespaceShift = 24;

}  // namespace weft::ctf
