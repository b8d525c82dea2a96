#include "ctf/tsdl_types.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "ctf/limits.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

std::uint8_t parse_base(const Attribute& attribute) {
  const std::string& text = attribute.text;
  if (is_one_of(text, {"10", "decimal", "dec", "d", "i", "u"})) return 10;
  if (is_one_of(text, {"16", "hexadecimal", "hex", "x", "X", "p"})) return 16;
  if (is_one_of(text, {"8", "octal", "oct", "o"})) return 8;
  if (is_one_of(text, {"2", "binary", "bin", "b"})) return 2;
  fail("`{}` is not a base", text);
}

std::string mapped_clock(const Attribute& attribute) {
  const std::vector<std::string_view> parts = split(attribute.text, '.');
  if (parts.size() != 3 || parts[0] != "clock" || parts[2] != "value") return {};
  return std::string(parts[1]);
}

void set_scalar_attribute(FieldClass& type, const Attribute& attribute) {
  const std::string& key = attribute.key;
  if (key == "size" || key == "exp_dig" || key == "mant_dig") {
    if (attribute.as_unsigned() >> 32 != 0) fail("{} is too large a size", attribute.text);
    type.length = attribute.as_unsigned() + (key == "size" ? 0 : type.length);
  } else if (key == "align") {
    type.alignment = checked_alignment(attribute.as_unsigned());
  } else if (key == "signed") {
    type.is_signed = attribute.as_boolean();
  } else if (key == "byte_order") {
    type.order = attribute.as_byte_order();
  } else if (key == "base") {
    type.base = parse_base(attribute);
  } else if (key == "encoding") {
    type.encoding = is_one_of(attribute.text, {"none", "NONE"}) ? Encoding::none : Encoding::utf8;
  } else if (key == "map") {
    type.clock = mapped_clock(attribute);
  }
}

std::shared_ptr<const Location> parse_location(std::string_view path) {
  constexpr std::string_view kOrigins[kScopes] = {"trace.packet.header.", "stream.packet.context.",
                                                  "stream.event.header.", "stream.event.context.",
                                                  "event.context.",       "event.fields."};
  Location location{.search_outward = true};
  for (int scope = 0; scope < kScopes && !location.origin; ++scope) {
    if (!path.starts_with(kOrigins[scope])) continue;
    path.remove_prefix(kOrigins[scope].size());
    location = {.origin = static_cast<Scope>(scope)};
  }
  for (const std::string_view name : split(path, '.')) location.path.emplace_back(name);
  return std::make_shared<const Location>(std::move(location));
}

// `a` and `_a` would be shown alike, so the second keeps its underscore.
void escape_names(FieldClass& parent) {
  std::unordered_set<std::string_view> names;
  for (const FieldClass& child : parent.children) {
    if (!names.insert(child.name).second) fail("two fields are named `{}`", child.name);
  }
  for (FieldClass& child : parent.children) {
    const std::string_view rest = std::string_view(child.name).substr(1);
    child.name_escaped = child.name[0] == '_' && (rest.starts_with('_') || !names.contains(rest));
  }
}

}  // namespace

Attribute Attribute::read(std::string key, TsdlLexer& lexer) {
  Attribute attribute{std::move(key)};
  if (lexer.at_word()) {
    attribute.text = lexer.dotted_name();
  } else if (lexer.peek().kind == Token::Kind::string) {
    while (lexer.peek().kind == Token::Kind::string) attribute.text += lexer.next().text;
  } else {
    attribute.number = lexer.integer();
    attribute.text = fmt::format("{}", *attribute.number);
  }
  return attribute;
}

std::uint64_t Attribute::as_unsigned() const {
  if (!number || *number < 0) fail("`{}` must be a number, zero or more", key);
  return static_cast<std::uint64_t>(*number);
}

std::int64_t Attribute::as_signed() const {
  if (!number || *number < INT64_MIN || *number > INT64_MAX) {
    fail("`{}` must be a signed 64-bit number", key);
  }
  return static_cast<std::int64_t>(*number);
}

bool Attribute::as_boolean() const {
  if (is_one_of(text, {"true", "TRUE", "1"})) return true;
  if (is_one_of(text, {"false", "FALSE", "0"})) return false;
  fail("`{}` must be true or false", key);
}

std::optional<std::endian> Attribute::as_byte_order() const {
  if (text == "le") return std::endian::little;
  if (text == "be" || text == "network") return std::endian::big;
  if (text != "native") fail("`{}` is not a byte order", text);
  return std::nullopt;
}

bool TsdlTypes::accept_declaration() {
  if (accept_alias(0)) return true;
  if (!lexer_.at("struct") && !lexer_.at("enum") && !lexer_.at("variant")) return false;
  // The grammar lets several share one `;`.
  while (!lexer_.accept(";")) {
    if (!lexer_.at("struct") && !lexer_.at("enum") && !lexer_.at("variant"))
      lexer_.fail_expecting("`;`");
    type();
  }
  return true;
}

bool TsdlTypes::accept_alias(int depth) {
  if (lexer_.accept("typealias")) {
    FieldClass target = specifier(depth, false);
    if (lexer_.at("[")) target = declarator(std::move(target), depth);
    lexer_.expect(":=");
    do {
      const std::string name = alias_name(false);
      if (name.ends_with('*')) target.base = 16;
      define(name, target);
    } while (lexer_.accept(","));
  } else if (lexer_.accept("typedef")) {
    const FieldClass base = specifier(depth, true);
    do {
      budget_.spend(base, depth);
      const FieldClass target = declarator(base, depth);
      define(target.name, target);
    } while (lexer_.accept(","));
  } else {
    return false;
  }
  lexer_.expect(";");
  return true;
}

FieldClass TsdlTypes::specifier(int depth, bool name_follows) {
  budget_.spend(depth);
  while (lexer_.accept("const")) {
  }
  const bool keyword =
      lexer_.at_word() && is_one_of(lexer_.peek().text, {"integer", "floating_point", "string",
                                                         "struct", "variant", "enum"});
  if (!keyword) return look_up(alias_name(name_follows), depth);
  // `struct page *` is an alias, and needs no `struct page`.
  TsdlLexer ahead = lexer_;
  ahead.next();
  if (ahead.at_word()) ahead.next();
  return ahead.at("*") ? look_up(alias_name(name_follows), depth) : keyword_type(depth);
}

FieldClass TsdlTypes::keyword_type(int depth) {
  const std::string keyword = lexer_.word();
  if (keyword == "integer") return scalar(ClassKind::integer);
  if (keyword == "floating_point") return scalar(ClassKind::real);
  if (keyword == "string") return scalar(ClassKind::string);
  if (keyword == "enum") return enumeration(depth);
  return compound(keyword == "struct" ? ClassKind::structure : ClassKind::variant, depth);
}

// The words and stars of a name such as `unsigned long`. In `unsigned long x` the last is left.
std::string TsdlTypes::alias_name(bool name_follows) {
  std::string name;
  while (lexer_.at_word() || lexer_.at("*")) {
    const TsdlLexer before = lexer_;
    lexer_.next();
    const std::string& word = before.peek().text;
    if (name_follows && !name.empty() && word != "*" && !lexer_.at_word() && !lexer_.at("*")) {
      lexer_ = before;
      break;
    }
    if (word != "const") name += name.empty() ? word : " " + word;
  }
  if (name.empty()) lexer_.fail_expecting("a type");
  return name;
}

FieldClass TsdlTypes::declarator(FieldClass type, int depth) {
  std::string name = lexer_.at("[") ? "" : lexer_.word();
  std::vector<Attribute> lengths;
  while (lexer_.accept("[")) {
    lengths.push_back(Attribute::read("a length", lexer_));
    lexer_.expect("]");
    budget_.spend(depth + static_cast<int>(lengths.size()));
  }
  if (!lengths.empty()) budget_.spend(type, depth + static_cast<int>(lengths.size()));
  for (; !lengths.empty(); lengths.pop_back()) type = array_of(std::move(type), lengths.back());
  if (lexer_.accept(":")) {
    const __int128 bits = lexer_.integer();
    if (type.kind != ClassKind::integer || bits < 1 || bits > type.length)
      fail("`{}` is no valid bit-field", name);
    type.length = static_cast<std::uint64_t>(bits);
    type.alignment = 1;
  }
  type.name = std::move(name);
  return type;
}

FieldClass TsdlTypes::array_of(FieldClass element, const Attribute& length) {
  FieldClass array{.kind = ClassKind::array,
                   .alignment = element.kind == ClassKind::variant ? 1 : element.alignment};
  if (length.number) {
    array.length = length.as_unsigned();
  } else if (length.text.starts_with("env.")) {
    const std::optional<std::int64_t> value = metadata_.env_integer(length.text.substr(4));
    if (!value || *value < 0) fail("`{}` is not a length", length.text);
    array.length = *value;
  } else {
    array.location = parse_location(length.text);
  }
  if (element.kind == ClassKind::integer && element.encoding != Encoding::none &&
      element.length == 8 && element.alignment == 8) {
    array.kind = ClassKind::text;
    array.encoding = Encoding::utf8;
  } else {
    element.name.clear();
    array.children.push_back(std::move(element));
  }
  return array;
}

FieldClass TsdlTypes::scalar(ClassKind kind) {
  FieldClass type{.kind = kind, .alignment = 0};
  if (kind != ClassKind::string || lexer_.at("{")) {
    lexer_.expect("{");
    while (!lexer_.accept("}")) {
      std::string key = lexer_.dotted_name();
      lexer_.expect("=");
      set_scalar_attribute(type, Attribute::read(std::move(key), lexer_));
      lexer_.expect(";");
    }
  }
  if (kind == ClassKind::string) return {.kind = kind, .encoding = Encoding::utf8, .alignment = 8};
  if (type.alignment == 0) type.alignment = type.length % 8 == 0 ? 8 : 1;
  narrow_or_make_blob(type);
  return type;
}

FieldClass TsdlTypes::enumeration(int depth) {
  const std::string name = lexer_.at_word() ? "enum " + lexer_.word() : "";
  if (!lexer_.at(":") && !lexer_.at("{")) return look_up(name, depth);
  FieldClass type = lexer_.accept(":") ? specifier(depth + 1, false) : look_up("int", depth);
  if (type.kind != ClassKind::integer) fail("an enumeration must be stored in an integer");
  type.mappings = std::make_shared<const std::vector<Mapping>>(enumerators());
  if (!name.empty()) define(name, type);
  return type;
}

std::vector<Mapping> TsdlTypes::enumerators() {
  std::vector<Mapping> mappings;
  std::unordered_map<std::string, std::size_t> places;
  __int128 next = 0;
  lexer_.expect("{");
  while (!lexer_.accept("}")) {
    std::string label =
        lexer_.peek().kind == Token::Kind::string ? lexer_.next().text : lexer_.word();
    Range range{next, next};
    if (lexer_.accept("=")) {
      range.low = lexer_.integer();
      range.high = lexer_.accept("...") ? lexer_.integer() : range.low;
    }
    next = range.high + 1;
    const auto [place, added] = places.emplace(label, mappings.size());
    if (added) mappings.push_back({std::move(label)});
    mappings[place->second].ranges.push_back(range);
    if (!lexer_.at("}")) lexer_.expect(",");
  }
  return mappings;
}

FieldClass TsdlTypes::compound(ClassKind kind, int depth) {
  std::string name;
  if (lexer_.at_word())
    name = (kind == ClassKind::structure ? "struct " : "variant ") + lexer_.word();
  std::shared_ptr<const Location> tag;
  if (kind == ClassKind::variant && lexer_.accept("<")) {
    tag = parse_location(lexer_.dotted_name());
    lexer_.expect(">");
  }
  const bool has_body = name.empty() || lexer_.at("{");
  FieldClass type = has_body ? FieldClass{.kind = kind} : look_up(name, depth);
  if (has_body) members(type, depth + 1);
  if (tag) type.location = std::move(tag);
  if (kind == ClassKind::structure && lexer_.at("align")) {
    TsdlLexer ahead = lexer_;
    ahead.next();
    if (ahead.accept("(")) {
      lexer_ = ahead;
      type.alignment = std::max(type.alignment,
                                checked_alignment(Attribute::read("align", lexer_).as_unsigned()));
      lexer_.expect(")");
    }
  }
  if (has_body && !name.empty()) define(name, type);
  return type;
}

void TsdlTypes::members(FieldClass& parent, int depth) {
  const NameScope scope(*this);
  lexer_.expect("{");
  while (!lexer_.accept("}")) {
    if (accept_alias(depth)) continue;
    const FieldClass base = specifier(depth, true);
    for (bool first = true; !lexer_.accept(";"); first = false) {
      if (!first) {
        lexer_.expect(",");
        budget_.spend(base, depth);
      }
      if (!lexer_.at_word()) lexer_.fail_expecting("a field's name");
      parent.children.push_back(declarator(base, depth));
      if (parent.kind == ClassKind::structure) {
        parent.alignment = std::max(parent.alignment, parent.children.back().alignment);
      }
    }
  }
  escape_names(parent);
}

void TsdlTypes::define(const std::string& name, const FieldClass& type) {
  budget_.spend(type, 0);
  names_.back().insert_or_assign(name, type);
}

FieldClass TsdlTypes::look_up(const std::string& name, int depth) {
  for (auto scope = names_.rbegin(); scope != names_.rend(); ++scope) {
    const auto found = scope->find(name);
    if (found == scope->end()) continue;
    budget_.spend(found->second, depth);
    return found->second;
  }
  fail("the type `{}` is not declared", name);
}

}  // namespace weft::ctf
