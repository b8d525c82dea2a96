// Reads what weft says about an event in `model.emf.uri`: a recording's form is in
// docs/internals/format.md, and an export's in docs/reference/ctf.md.

#include "base/text.h"
#include "ctf/metadata.h"
#include "ctf/tagged_text.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;
using Meaning = FieldClass::Meaning;

// The metadata may lie, so a meaning is given only to a field that can have it.
bool can_mean(const FieldClass& field, Meaning meaning) {
  const std::vector<FieldClass>& children = field.children;
  switch (meaning) {
    case Meaning::boolean:
    case Meaning::pointer:
    case Meaning::hidden:
      return field.kind == ClassKind::integer;
    case Meaning::whole_text:
    case Meaning::nullable_text:
      return field.kind == ClassKind::text && field.encoding == Encoding::utf8;
    case Meaning::bytes:
      return field.kind == ClassKind::array && children[0].kind == ClassKind::integer &&
             children[0].length == 8 && children[0].alignment == 8 && children[0].roles == 0;
    case Meaning::wrapper:
      return field.kind == ClassKind::structure && children.size() == 2;
    case Meaning::absent:
      return field.kind == ClassKind::structure && children.empty();
    default:
      return false;
  }
}

void give_meaning(FieldClass& field, Meaning meaning) {
  if (can_mean(field, meaning)) field.meaning = meaning;
}

void apply_type_word(FieldClass& field, std::string_view word) {
  if (word == "bool") give_meaning(field, Meaning::boolean);
  if (word == "pointer") give_meaning(field, Meaning::pointer);
  if (word == "string") give_meaning(field, Meaning::whole_text);
  if (word == "cstring") give_meaning(field, Meaning::nullable_text);
  if (word == "bytes") give_meaning(field, Meaning::bytes);
  if (word == "bool[]" && field.kind == ClassKind::array)
    give_meaning(field.children[0], Meaning::boolean);
}

bool is_length_of(const FieldClass& field, const FieldClass& next) {
  return next.location && next.location->path.back() == field.name;
}

void unwrap_tagged_texts(FieldClass& payload) {
  for (std::size_t i = 0; i < payload.children.size(); ++i) {
    if (!is_text_tag(payload, i)) continue;
    FieldClass& variant = payload.children[i + 2];
    if (variant.kind != ClassKind::variant || variant.children.size() != 2 ||
        variant.children[0].kind != ClassKind::text) {
      continue;
    }
    FieldClass text = std::move(variant.children[0]);
    text.name = variant.name;
    text.name_escaped = variant.name_escaped;
    text.selected_by.clear();
    variant = std::move(text);
  }
}

void apply_type_list(EventClass& event, std::string_view list) {
  const std::vector<std::string_view> words = split(list, ',');
  std::vector<FieldClass>& fields = event.payload->children;
  std::size_t word = 0;
  for (std::size_t i = event.weft_kind == "printf" ? 1 : 0;
       i < fields.size() && word < words.size(); ++i) {
    if (is_text_tag(*event.payload, i)) {
      give_meaning(fields[i], Meaning::hidden);
      word += 2;  // `tag` and `length` keep the words in step for a reader that knows no tags
    } else if (i + 1 < fields.size() && is_length_of(fields[i], fields[i + 1])) {
      give_meaning(fields[i], Meaning::hidden);
    } else {
      apply_type_word(fields[i], words[word++]);
    }
  }
}

// Hiding is honoured only in structures, and a wrapper only with one value, so that a visitor gets
// exactly one value wherever it expects one.
void drop_misplaced_meanings(FieldClass& parent) {
  for (FieldClass& child : parent.children) {
    if (child.meaning == Meaning::hidden && parent.kind != ClassKind::structure)
      child.meaning = Meaning::plain;
  }
  if (parent.meaning == Meaning::wrapper && (parent.children[0].meaning != Meaning::hidden ||
                                             parent.children[1].meaning == Meaning::hidden)) {
    parent.meaning = Meaning::plain;
  }
}

void apply_digits(EventClass& event, std::string_view digits) {
  for (const Root* root : {&event.context, &event.payload}) {
    if (!*root) continue;
    for_each_class(**root, [&](FieldClass& field) {
      if (digits.empty()) return;
      give_meaning(field, static_cast<Meaning>(digits[0] - '0'));
      digits.remove_prefix(1);
    });
    for_each_class(**root, drop_misplaced_meanings);
  }
}

}  // namespace

void apply_weft_uri(EventClass& event) {
  const std::vector<std::string_view> parts = split(event.uri, ':');
  if (parts.size() != 3 || (parts[0] != "weft" && parts[0] != "weft-export")) return;
  event.weft_kind = parts[1];
  if (event.payload) unwrap_tagged_texts(*event.payload);
  if (parts[0] != "weft") return apply_digits(event, parts[2]);
  if (event.payload) apply_type_list(event, parts[2]);
}

}  // namespace weft::ctf
