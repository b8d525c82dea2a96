#include "ctf/decoder.h"

#include <cmath>

#include "base/error.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;

std::uint64_t reverse(std::uint64_t bits, std::uint64_t length) {
  std::uint64_t reversed = 0;
  for (std::uint64_t i = 0; i < length; ++i) reversed = reversed << 1 | (bits >> i & 1);
  return reversed;
}

std::uint64_t extend_sign(std::uint64_t bits, std::uint64_t length) {
  if (length >= 64) return bits;
  return static_cast<std::int64_t>(bits << (64 - length)) >> (64 - length);
}

double half_of(std::uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double magnitude = exponent == 0    ? std::ldexp(fraction, -24)
                           : exponent != 31 ? std::ldexp(fraction + 1024, exponent - 25)
                           : fraction == 0  ? INFINITY
                                            : NAN;
  return (bits >> 15 & 1) != 0 ? -magnitude : magnitude;
}

[[noreturn]] void fail_past_end(const FieldClass& type) {
  if (type.name.empty()) fail("a field runs past the end of the packet");
  fail("the field `{}` runs past the end of the packet", type.shown_name());
}

Listener* enter(Listener* listener, const FieldClass& type, std::uint64_t count,
                const std::uint8_t* data) {
  return listener != nullptr && listener->begin(type, count, data) ? listener : nullptr;
}

}  // namespace

std::uint64_t read_bits(const std::uint8_t* base, std::uint64_t position, unsigned length,
                        std::endian order) {
  const std::uint8_t* at = base + position / 8;
  const unsigned skipped = position % 8;
  if (skipped == 0) {
    if (length == 32) return load<std::uint32_t>(at, order);
    if (length == 64) return load<std::uint64_t>(at, order);
    if (length == 8) return *at;
    if (length == 16) return load<std::uint16_t>(at, order);
  }
  const unsigned count = (skipped + length + 7) / 8;
  const bool big = order == std::endian::big;
  unsigned __int128 window = 0;
  for (unsigned i = 0; i < count; ++i) window = window << 8 | at[big ? i : count - 1 - i];
  return static_cast<std::uint64_t>(window >> (big ? 8 * count - skipped - length : skipped)) &
         low_bits(length);
}

std::uint64_t read_number(const std::uint8_t* base, std::uint64_t position,
                          const FieldClass& type) {
  std::uint64_t bits = read_bits(base, position, type.length, type.byte_order());
  if (type.reversed_bits) bits = reverse(bits, type.length);
  return type.is_signed ? extend_sign(bits, type.length) : bits;
}

double real_of(std::uint64_t bits, std::uint64_t length) {
  if (length == 64) return std::bit_cast<double>(bits);
  return length == 32 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : half_of(bits);
}

void Decoder::align(std::uint32_t alignment) {
  position = align_up(position, alignment);
  if (position > end_) fail("padding runs past the end of the packet");
}

void Decoder::advance(const FieldClass& type, std::uint64_t count, std::uint64_t unit) {
  if (static_cast<unsigned __int128>(count) * unit > end_ - position) fail_past_end(type);
  position += count * unit;
}

void Decoder::decode(const FieldClass& type, Listener* listener) {
  align(type.alignment);
  ++fields_seen_;
  const std::uint64_t start = position;
  switch (type.kind) {
    case ClassKind::integer:
    case ClassKind::boolean:
    case ClassKind::bit_array:
    case ClassKind::real:
      advance(type, 1, type.length);
      if (listener == nullptr && type.roles == 0 && type.saves_to.empty()) return;
      return got_number(type, read_number(packet_, start, type), type.length, listener);
    case ClassKind::variable_integer:
      return variable_integer(type, listener);
    case ClassKind::string:
      return string(type, listener);
    case ClassKind::text:
    case ClassKind::blob:
      advance(type, length_of(type), 8);
      if (type.has(Role::uuid) && position - start == 128) uuid = packet_ + start / 8;
      if (listener != nullptr) listener->bytes(type, {packet_ + start / 8, here()});
      return;
    case ClassKind::structure:
      listener = enter(listener, type, type.children.size(), here());
      for (const FieldClass& member : type.children) decode(member, listener);
      if (listener != nullptr) listener->end(type);
      return;
    case ClassKind::array:
      return array(type, listener);
    case ClassKind::variant:
    case ClassKind::optional:
      return choice(type, listener);
  }
}

void Decoder::got_number(const FieldClass& type, std::uint64_t bits, std::uint64_t length,
                         Listener* listener) {
  if (type.kind == ClassKind::boolean) bits = bits != 0;
  for (const std::uint16_t slot : type.saves_to) slots[slot] = bits;
  for (std::uint32_t rest = type.roles; rest != 0; rest &= rest - 1) {
    roles.set(static_cast<Role>(std::countr_zero(rest)), bits, low_bits(length));
  }
  if (type.has(Role::clock)) clock = widen(clock, bits, low_bits(length));
  if (listener != nullptr) listener->number(type, bits);
}

void Decoder::variable_integer(const FieldClass& type, Listener* listener) {
  std::uint64_t bits = 0;
  std::uint64_t length = 0;
  for (std::uint64_t byte = 0x80; byte >= 0x80; length += 7) {
    advance(type, 1, 8);
    byte = here()[-1];
    if (length < 64) bits |= (byte & 0x7f) << length;
    // Past the 64th bit there may only be padding: zeros, or copies of the sign.
    const std::uint64_t padding = type.is_signed && bits >> 63 != 0 ? 0x7f : 0;
    if (length >= 63 && ((byte & 0x7f) ^ padding) >> (length == 63 ? 1 : 0) != 0) {
      fail("the integer `{}` is past the limit of 64 bits", type.name);
    }
  }
  got_number(type, type.is_signed ? extend_sign(bits, length) : bits, length, listener);
}

void Decoder::string(const FieldClass& type, Listener* listener) {
  const Bytes rest(here(), (end_ - position) / 8);
  const std::size_t unit = code_unit_bytes(type.encoding);
  std::size_t size = 0;
  if (unit == 1) {
    size = std::min(as_text(rest).find('\0'), rest.size());
  } else {
    while (size + unit <= rest.size() && std::memcmp(&rest[size], "\0\0\0", unit) != 0)
      size += unit;
  }
  advance(type, size + unit, 8);
  if (listener != nullptr) listener->bytes(type, rest.first(size));
}

void Decoder::array(const FieldClass& type, Listener* listener) {
  const std::uint64_t count = length_of(type);
  const FieldClass& element = type.element();
  const std::uint8_t* data = here();
  if (element.is_fixed_number() && element.length % element.alignment == 0 && element.roles == 0) {
    const std::uint64_t start = position;
    advance(type, count, element.length);
    if (enter(listener, type, count, data) == nullptr) return;
    for (std::uint64_t at = start; at < position; at += element.length) {
      got_number(element, read_number(packet_, at, element), element.length, listener);
    }
    return listener->end(type);
  }
  listener = enter(listener, type, count, data);
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t start = position;
    const std::uint64_t seen = fields_seen_;
    decode(element, listener);
    if (position != start) continue;
    empty_fields_ += element.kind == ClassKind::array ? 1 : fields_seen_ - seen;
    if (empty_fields_ > kMostEmptyElements) {
      fail("`{}` has more empty elements than the limit of {}", type.shown_name(),
           kMostEmptyElements);
    }
  }
  if (listener != nullptr) listener->end(type);
}

void Decoder::choice(const FieldClass& type, Listener* listener) {
  const __int128 selector = type.source->value_of(slots[type.source_slot]);
  std::size_t index = 0;
  while (index < type.children.size() && !contains(type.children[index].selected_by, selector))
    ++index;
  const bool selected = index < type.children.size();
  if (!selected && type.kind == ClassKind::variant) {
    fail("the variant `{}` has no option for the value {}", type.shown_name(), selector);
  }
  listener = enter(listener, type, type.kind == ClassKind::variant ? index : selected, here());
  if (selected) decode(type.children[index], listener);
  if (listener != nullptr) listener->end(type);
}

}  // namespace weft::ctf
