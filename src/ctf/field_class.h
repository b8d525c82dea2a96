#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::ctf {

// The root structures, in decoding order.
enum class Scope : std::uint8_t {
  packet_header,
  packet_context,
  event_header,
  common_context,
  specific_context,
  payload,
};
inline constexpr int kScopes = 6;

// What an integer tells the reader.
enum class Role : std::uint8_t {
  magic,
  uuid,
  stream_class,
  stream_id,
  packet_size,
  content_size,
  clock,
  end_time,
  discarded,
  sequence,
  event_id,
  // The rest are conventions, found by name.
  cpu,
  tid,
  pid_ns,

};
inline constexpr int kRoles = 14;

constexpr std::uint32_t bit_of(Role role) {
  return 1U << static_cast<int>(role);
}
inline constexpr std::uint32_t kFormatRoles = bit_of(Role::cpu) - 1;

// Inclusive. Wide enough for both signed and unsigned fields.
struct Range {
  __int128 low = 0;
  __int128 high = 0;
};

bool contains(const std::vector<Range>& ranges, __int128 value);

// An enumeration's label, or a bit map's flag.
struct Mapping {
  std::string label;
  std::vector<Range> ranges;
};

// Where the length or the selector of a field is.
struct Location {
  std::optional<Scope> origin;
  std::vector<std::optional<std::string>> path;  // nullopt steps out of a structure
  bool search_outward = false;                   // TSDL tries each enclosing structure in turn
};

enum class Encoding : std::uint8_t { none, utf8, utf16be, utf16le, utf32be, utf32le };

int code_unit_bytes(Encoding encoding);

// The type of one field, as TSDL or CTF 2 declared it, with its name where it is a member.
struct FieldClass {
  enum class Kind : std::uint8_t {
    integer,
    boolean,
    bit_array,
    real,
    variable_integer,  // LEB128
    string,            // ends with a zero code unit
    text,              // a counted string
    blob,
    structure,
    array,
    variant,
    optional,
  };
  // What weft's own metadata adds to CTF 1.8. Exports store these numbers.
  enum class Meaning : std::uint8_t {
    plain,
    boolean,
    pointer,
    whole_text,  // may hold NUL
    nullable_text,
    bytes,
    hidden,   // a length or a tag that is there only for CTF's sake
    wrapper,  // a structure of a hidden field and the value
    absent,   // an empty structure that stands for null
  };

  Kind kind = Kind::structure;
  Meaning meaning = Meaning::plain;
  Encoding encoding = Encoding::none;
  std::uint8_t base = 10;
  bool is_signed = false;
  bool reversed_bits = false;
  bool shown = true;                 // babeltrace2 prints it
  std::optional<std::endian> order;  // unset for TSDL's `native`, until the metadata is linked
  std::uint32_t roles = 0;
  std::uint32_t alignment = 1;  // bits
  // Bits of a number, bytes of a text or blob, elements of an array; unused with a `location`.
  std::uint64_t length = 0;

  std::string name;           // as the metadata spells it
  bool name_escaped = false;  // TSDL: the first underscore is not shown
  std::string clock;          // TSDL: the clock that it is mapped to
  std::shared_ptr<const std::vector<Mapping>> mappings;
  std::vector<FieldClass> children;  // members, options, or the one element
  std::vector<Range> selected_by;    // of an option, or of an optional's field
  std::shared_ptr<const Location> location;

  // Set by linking.
  const FieldClass* source =
      nullptr;  // the field at `location`; one of them, if a variant lies between
  std::uint16_t source_slot = 0;
  std::vector<std::uint16_t> saves_to;

  std::string_view shown_name() const { return std::string_view(name).substr(name_escaped); }
  std::endian byte_order() const { return order.value_or(std::endian::little); }
  bool has(Role role) const { return (roles & bit_of(role)) != 0; }
  bool is_integer() const { return kind == Kind::integer || kind == Kind::variable_integer; }
  bool is_fixed_number() const { return kind <= Kind::real; }
  const FieldClass& element() const { return children.front(); }

  __int128 value_of(std::uint64_t bits) const {
    return is_signed ? __int128{static_cast<std::int64_t>(bits)} : __int128{bits};
  }
  FieldClass* find(std::string_view member_name);
};

// Calls `visit` on a field class and all inside it, parents first.
template <class Class, class Visit>
void for_each_class(Class& root, const Visit& visit) {
  visit(root);
  for (auto& child : root.children) for_each_class(child, visit);
}

// Throws unless `bits` is a power of two within the limit.
std::uint32_t checked_alignment(std::uint64_t bits);

// Numbers of more than 64 bits are read as their bytes. Throws if they are not whole bytes.
void narrow_or_make_blob(FieldClass& number);

// Enforces the limits on nesting and on the number of field classes while metadata is parsed.
class ClassBudget {
 public:
  // Accounts for one new class, `depth` levels inside others.
  void spend(int depth);
  // Likewise for a copy of a whole tree.
  void spend(const FieldClass& tree, int depth);
  bool exhausted() const;

 private:
  std::size_t spent_ = 0;
};

}  // namespace weft::ctf
