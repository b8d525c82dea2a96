#include "ctf/field_class.h"

#include "base/error.h"
#include "ctf/limits.h"

namespace weft::ctf {

bool contains(const std::vector<Range>& ranges, __int128 value) {
  for (const Range& range : ranges) {
    if (value >= range.low && value <= range.high) return true;
  }
  return false;
}

int code_unit_bytes(Encoding encoding) {
  return encoding >= Encoding::utf32be ? 4 : encoding >= Encoding::utf16be ? 2 : 1;
}

FieldClass* FieldClass::find(std::string_view member_name) {
  for (FieldClass& child : children) {
    if (child.name == member_name) return &child;
  }
  return nullptr;
}

std::uint32_t checked_alignment(std::uint64_t bits) {
  if (!std::has_single_bit(bits) || bits > kMostAlignment) {
    fail("the alignment {} is not a power of two up to the limit of {}", bits, kMostAlignment);
  }
  return static_cast<std::uint32_t>(bits);
}

void narrow_or_make_blob(FieldClass& number) {
  if (number.length == 0) fail("a number has no bits");
  if (number.length <= 64) {
    const bool known = number.length == 16 || number.length == 32 || number.length == 64;
    if (number.kind == FieldClass::Kind::real && !known) number.kind = FieldClass::Kind::bit_array;
    return;
  }
  if (number.length % 8 != 0 || number.alignment < 8) {
    fail("a number has {} bits; past the limit of 64 it must be whole, aligned bytes",
         number.length);
  }
  number = {
      .kind = FieldClass::Kind::blob, .alignment = number.alignment, .length = number.length / 8};
}

void ClassBudget::spend(int depth) {
  if (depth > kMostNesting) fail("types are nested deeper than the limit of {}", kMostNesting);
  ++spent_;
  if (exhausted()) fail("the types hold more fields than the limit of {}", kMostFieldClasses);
}

void ClassBudget::spend(const FieldClass& tree, int depth) {
  // Long names and range lists are copied with the class, so they count too.
  spent_ += (tree.name.size() + tree.clock.size() + sizeof(Range) * tree.selected_by.size()) /
            sizeof(FieldClass);
  spend(depth);
  for (const FieldClass& child : tree.children) spend(child, depth + 1);
}

bool ClassBudget::exhausted() const {
  return spent_ > kMostFieldClasses;
}

}  // namespace weft::ctf
