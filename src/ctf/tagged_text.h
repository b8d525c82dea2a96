#pragma once

#include <string>

#include "ctf/field_class.h"

// A tagged string is three members: a tag that says whether it is empty, its length, and a variant
// with the same text in both options. The variant is there only for babeltrace2
// (docs/internals/format.md), so the reader takes the text in its place, and an export puts it
// back.
namespace weft::ctf {

// Whether the member at `index` is the tag of the text or variant two after it.
inline bool is_text_tag(const FieldClass& parent, std::size_t index) {
  if (index + 2 >= parent.children.size()) return false;
  const FieldClass& tag = parent.children[index];
  const FieldClass& value = parent.children[index + 2];
  return tag.kind == FieldClass::Kind::integer && tag.mappings && tag.mappings->size() == 2 &&
         (*tag.mappings)[0].label == "no" && (*tag.mappings)[1].label == "yes" &&
         tag.name == "_" + value.name + "_empty" &&
         parent.children[index + 1].name == "_" + value.name + "_length";
}

}  // namespace weft::ctf
