// Reads what weft says about an event in `model.emf.uri`; see docs/format.md.

#include "base/text.h"
#include "ctf/metadata.h"

namespace weft::ctf {
namespace {

using Meaning = FieldClass::Meaning;

// The metadata may lie, so a meaning is given only to a field that can have it.
void give_meaning(FieldClass& field, std::string_view word) {
  if (field.kind == FieldClass::Kind::integer) {
    if (word == "bool") field.meaning = Meaning::boolean;
    if (word == "pointer") field.meaning = Meaning::pointer;
  } else if (field.kind == FieldClass::Kind::text && field.encoding == Encoding::utf8) {
    if (word == "string") field.meaning = Meaning::whole_text;
    if (word == "cstring") field.meaning = Meaning::nullable_text;
  } else if (field.kind == FieldClass::Kind::array) {
    FieldClass& element = field.children.front();
    if (word.ends_with("[]")) give_meaning(element, word.substr(0, word.size() - 2));
    if (word == "bytes" && element.kind == FieldClass::Kind::integer && element.length == 8 &&
        element.alignment == 8 && element.roles == 0) {
      field.meaning = Meaning::bytes;
    }
  }
}

bool is_length_of(const FieldClass& field, const FieldClass& next) {
  return next.location && next.location->path.back() == field.name && !next.location->origin;
}

}  // namespace

void apply_weft_uri(EventClass& event) {
  const std::vector<std::string_view> parts = split(event.uri, ':');
  if (parts.size() != 3 || parts[0] != "weft") return;
  event.weft_kind = parts[1];
  if (!event.payload) return;
  const std::vector<std::string_view> words = split(parts[2], ',');
  std::vector<FieldClass>& fields = event.payload->children;
  std::size_t word = 0;
  for (std::size_t i = event.weft_kind == "printf" ? 1 : 0;
       i < fields.size() && word < words.size(); ++i) {
    if (i + 1 < fields.size() && is_length_of(fields[i], fields[i + 1])) {
      fields[i].meaning = Meaning::length;
    } else {
      give_meaning(fields[i], words[word++]);
    }
  }
}

}  // namespace weft::ctf
