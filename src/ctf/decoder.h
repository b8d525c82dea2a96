#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "ctf/field_class.h"
#include "ctf/limits.h"

namespace weft::ctf {

// `length` bits, 1 to 64, at bit `position`. Touches only the bytes that hold them.
std::uint64_t read_bits(const std::uint8_t* base, std::uint64_t position, unsigned length,
                        std::endian order);

// A fixed-length number's bits in their usual order, sign-extended if it is signed.
std::uint64_t read_number(const std::uint8_t* base, std::uint64_t position, const FieldClass& type);

double real_of(std::uint64_t bits, std::uint64_t length);

constexpr std::uint64_t low_bits(std::uint64_t count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

// The first value from `clock` on whose bits under `mask` are `field`.
constexpr std::uint64_t widen(std::uint64_t clock, std::uint64_t field, std::uint64_t mask) {
  return clock + ((field - clock) & mask);
}

// Receives fields as they are decoded.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void number(const FieldClass& type, std::uint64_t bits) = 0;
  // A string without its terminator, or every byte of a text or blob.
  virtual void bytes(const FieldClass& type, Bytes bytes) = 0;
  // `count` is an array's length, a variant's option, or whether an optional is present; `data` is
  // where the content starts. Returning false skips the content, and end().
  virtual bool begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) = 0;
  virtual void end(const FieldClass& type) = 0;
};

// The values of the fields that have roles. The last one decoded wins.
class RoleValues {
 public:
  void clear() { seen_ = 0; }
  void set(Role role, std::uint64_t value, std::uint64_t mask) {
    seen_ |= bit_of(role);
    values_[static_cast<int>(role)] = value;
    masks_[static_cast<int>(role)] = mask;
  }
  std::optional<std::uint64_t> get(Role role) const {
    if ((seen_ & bit_of(role)) == 0) return std::nullopt;
    return values_[static_cast<int>(role)];
  }
  // The bits that the field holds; only for a role that was seen.
  std::uint64_t mask(Role role) const { return masks_[static_cast<int>(role)]; }

 private:
  std::uint32_t seen_ = 0;
  std::uint64_t values_[kRoles];
  std::uint64_t masks_[kRoles];
};

// The general decoder: reads any linked field class from a packet. Positions count bits from the
// packet's start. Throws an Error, without the place, for data that does not fit its class.
class Decoder {
 public:
  Decoder(const std::uint8_t* packet, std::uint64_t start, std::uint64_t end)
      : position(start), packet_(packet), end_(end) {}

  // With no listener, it only moves on, and notes roles, lengths and selectors.
  void decode(const FieldClass& type, Listener* listener = nullptr);
  void align(std::uint32_t alignment);

  std::uint64_t position;
  std::uint64_t clock = 0;
  RoleValues roles;
  const std::uint8_t* uuid = nullptr;
  std::uint64_t slots[kSlots];  // the user sets those that its classes have

 private:
  const std::uint8_t* here() const { return packet_ + position / 8; }
  void advance(const FieldClass& type, std::uint64_t count, std::uint64_t unit);
  void got_number(const FieldClass& type, std::uint64_t bits, std::uint64_t length,
                  Listener* listener);
  void variable_integer(const FieldClass& type, Listener* listener);
  void string(const FieldClass& type, Listener* listener);
  void array(const FieldClass& type, Listener* listener);
  void choice(const FieldClass& type, Listener* listener);
  std::uint64_t length_of(const FieldClass& type) const {
    return type.location ? slots[type.source_slot] : type.length;
  }

  const std::uint8_t* packet_;
  std::uint64_t end_;
  std::uint64_t fields_seen_ = 0;
  std::uint64_t empty_fields_ = 0;
};

}  // namespace weft::ctf
