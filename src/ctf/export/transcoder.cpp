#include "ctf/export/transcoder.h"

#include <algorithm>

#include "base/error.h"
#include "ctf/export/tsdl_writer.h"
#include "ctf/unicode.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;
using Meaning = FieldClass::Meaning;

std::uint64_t plain_length(const FieldClass& number) {
  if (number.kind == ClassKind::boolean) return 8;
  if (number.kind == ClassKind::variable_integer) return 64;
  return number.kind == ClassKind::real ? std::max<std::uint64_t>(number.length, 32)
                                        : number.length;
}

std::endian plain_order(const FieldClass& number) {
  return plain_length(number) % 8 == 0 ? number.byte_order() : std::endian::little;
}

FieldClass convert_number(const FieldClass& type) {
  FieldClass number = plain_integer(plain_length(type), type.is_signed);
  number.order = plain_order(type);
  number.base = type.kind == ClassKind::bit_array ? 16 : type.base;
  number.meaning = type.kind == ClassKind::boolean ? Meaning::boolean : type.meaning;
  if (type.kind == ClassKind::real) number.kind = ClassKind::real;
  if (type.is_integer()) number.mappings = type.mappings;
  return number;
}

bool is_wide_text(const FieldClass& type) {
  return (type.kind == ClassKind::string || type.kind == ClassKind::text) &&
         type.encoding != Encoding::utf8;
}

// Whether TSDL, which selects by label, would select the same options.
bool selects_by_label(const FieldClass& variant) {
  if (variant.kind != ClassKind::variant || !variant.source->mappings) return false;
  const std::vector<Mapping>& mappings = *variant.source->mappings;
  const auto same = [](const Range& a, const Range& b) {
    return a.low == b.low && a.high == b.high;
  };
  return std::all_of(
      variant.children.begin(), variant.children.end(), [&](const FieldClass& option) {
        return is_identifier(option.name) &&
               std::any_of(mappings.begin(), mappings.end(), [&](const Mapping& mapping) {
                 return mapping.label == option.name &&
                        std::equal(mapping.ranges.begin(), mapping.ranges.end(),
                                   option.selected_by.begin(), option.selected_by.end(), same);
               });
      });
}

FieldClass hidden_tag(const FieldClass& variant) {
  std::vector<Mapping> labels;
  for (const FieldClass& option : variant.children) {
    const __int128 index = labels.size();
    labels.push_back({option.name, {{index, index}}});
  }
  FieldClass tag = plain_integer(kHiddenLengthBits);
  tag.meaning = Meaning::hidden;
  tag.mappings = std::make_shared<const std::vector<Mapping>>(std::move(labels));
  return tag;
}

}  // namespace

void Transcoder::add_members(FieldClass& root, const std::vector<const FieldClass*>& members,
                             const std::string& path) {
  open_.emplace_back();
  for (const FieldClass* member : members) {
    const bool keep = version_ == 1 && is_identifier(member->name);
    add_converted(root, *member, keep ? member->name : escape_name(member->shown_name()), path);
  }
  open_.pop_back();
}

Root Transcoder::convert_scope(const FieldClass* root, const std::string& path) {
  return root != nullptr ? std::make_unique<FieldClass>(convert(*root, path)) : nullptr;
}

void Transcoder::add_converted(FieldClass& parent, const FieldClass& member,
                               const std::string& name, const std::string& path) {
  const bool reachable = !path.empty() && parent.find(name) == nullptr;
  const std::size_t first = parent.children.size();
  const bool self_described = needs_own_source(member);
  if (self_described) self_described_.insert(&member);
  FieldClass plain = convert(member, reachable ? path + name + "." : "");
  if (!self_described) {
    add_member(parent, std::move(plain), name);
  } else if (plain.kind == ClassKind::variant) {
    locate(plain, add_member(parent, hidden_tag(plain), "_" + name + "_tag"));
    add_member(parent, std::move(plain), name);
  } else {
    add_counted_member(parent, std::move(plain), name);
  }
  for (std::size_t i = first; i < parent.children.size(); ++i)
    open_.back()[parent.children[i].name] = &member;
  names_[&member] = parent.children.back().name;
  if (!path.empty()) paths_[&member] = path + parent.children.back().name;
}

std::optional<std::string> Transcoder::reference(const FieldClass& type) const {
  const auto name = names_.find(type.source);
  if (name == names_.end()) return std::nullopt;
  for (auto structure = open_.rbegin(); structure != open_.rend(); ++structure) {
    const auto nearest = structure->find(name->second);
    if (nearest == structure->end()) continue;
    if (nearest->second == type.source) return name->second;
    break;
  }
  const auto path = paths_.find(type.source);
  return path != paths_.end() ? std::optional(path->second) : std::nullopt;
}

bool Transcoder::needs_own_source(const FieldClass& type) const {
  if (!type.location || is_wide_text(type)) return false;
  const bool is_choice = type.kind == ClassKind::variant || type.kind == ClassKind::optional;
  return !reference(type) || (is_choice ? !selects_by_label(type) : type.source->is_signed);
}

FieldClass Transcoder::convert(const FieldClass& type, const std::string& path) {
  if (type.is_fixed_number() || type.is_integer()) return convert_number(type);
  if (type.kind == ClassKind::string || is_wide_text(type)) return plain_string();
  FieldClass plain{
      .kind = type.kind, .meaning = type.meaning, .encoding = type.encoding, .alignment = 8};
  if (type.kind == ClassKind::structure) {
    std::vector<const FieldClass*> members;
    members.reserve(type.children.size());
    for (const FieldClass& member : type.children) members.push_back(&member);
    add_members(plain, members, path);
  } else if (type.kind == ClassKind::blob) {
    plain = plain_bytes();
  } else if (type.kind == ClassKind::array) {
    plain.children.push_back(convert_inner(type.element()));
  } else if (type.kind != ClassKind::text) {
    plain = convert_choice(type);
  }
  plain.length = type.length;
  if (type.location && !self_described_.contains(&type))
    locate(plain, reference(type).value_or(""));
  return plain;
}

// An element or an option has no place beside it for a hidden field.
FieldClass Transcoder::convert_inner(const FieldClass& type) {
  if (!needs_own_source(type)) return convert(type, "");
  FieldClass wrapper = plain_structure();
  wrapper.meaning = Meaning::wrapper;
  open_.emplace_back();
  add_converted(wrapper, type, "_weft_value", "");
  open_.pop_back();
  return wrapper;
}

FieldClass Transcoder::convert_choice(const FieldClass& type) {
  FieldClass variant{.kind = ClassKind::variant};
  if (type.kind == ClassKind::optional) {
    FieldClass absent = plain_structure();
    absent.meaning = Meaning::absent;
    add_member(variant, std::move(absent), "absent");
  }
  for (const FieldClass& option : type.children) {
    const bool renamed = self_described_.contains(&type);
    add_member(variant, convert_inner(option),
               renamed ? fmt::format("option{}", variant.children.size()) : option.name);
  }
  return variant;
}

bool Transcoder::is_verbatim(const FieldClass& root) const {
  bool verbatim = true;
  for_each_class(root, [&](const FieldClass& type) {
    verbatim &= type.alignment <= 8 && !type.reversed_bits && !is_wide_text(type) &&
                !self_described_.contains(&type) &&
                (!type.is_fixed_number() || plain_length(type) == type.length);
  });
  return verbatim;
}

void Transcoder::number(const FieldClass& type, std::uint64_t bits) {
  if (type.kind == ClassKind::real && type.length < 32) {
    bits = std::bit_cast<std::uint32_t>(static_cast<float>(real_of(bits, type.length)));
  }
  out_.number(bits & low_bits(plain_length(type)), plain_length(type), plain_order(type));
}

void Transcoder::bytes(const FieldClass& type, Bytes bytes) {
  if (type.kind == ClassKind::string || is_wide_text(type))
    return out_.string(decode_text(bytes, type.encoding, scratch_));
  if (type.location && self_described_.contains(&type))
    out_.number(bytes.size(), kHiddenLengthBits);
  out_.bytes(as_text(bytes));
}

bool Transcoder::begin(const FieldClass& type, std::uint64_t count, const std::uint8_t*) {
  if (type.location && self_described_.contains(&type)) {
    if (count >> kHiddenLengthBits != 0) fail("`{}` has too many elements to export", type.name);
    out_.number(count, kHiddenLengthBits);
  }
  out_.align();
  return true;
}

}  // namespace weft::ctf
