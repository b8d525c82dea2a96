#include "ctf/export/tsdl_writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/word.h"
#include "ctf/decoder.h"
#include "ctf/tagged_text.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;

std::string byte_order_of(const FieldClass& type) {
  return type.byte_order() == std::endian::big ? " byte_order = be;" : "";
}

std::string write_labels(const FieldClass& type) {
  const __int128 lowest = type.is_signed ? INT64_MIN : 0;
  const __int128 highest = type.is_signed ? __int128{INT64_MAX} : __int128{UINT64_MAX};
  std::string text;
  for (const Mapping& mapping : *type.mappings) {
    for (const Range& range : mapping.ranges) {
      const __int128 low = std::max(range.low, lowest);
      const __int128 high = std::min(range.high, highest);
      if (low > high) continue;
      text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", quote(mapping.label), low);
      if (high != low) text += fmt::format(" ... {}", high);
    }
  }
  return text;
}

std::string write_integer(const FieldClass& type) {
  std::string text =
      fmt::format("integer {{ size = {}; align = 8; signed = {}; base = {};{}{} }}", type.length,
                  type.is_signed, type.base, byte_order_of(type),
                  type.clock.empty() ? "" : fmt::format(" map = clock.{}.value;", type.clock));
  const std::string labels = type.mappings ? write_labels(type) : "";
  return labels.empty() ? text : fmt::format("enum : {} {{ {} }}", text, labels);
}

std::string write_type(const FieldClass& type, int depth);

std::string write_members(const FieldClass& parent, int depth) {
  std::string text = "{\n";
  for (std::size_t i = 0; i < parent.children.size(); ++i) {
    const FieldClass& member = parent.children[i];
    if (i >= 2 && member.kind == ClassKind::text && is_text_tag(parent, i - 2) &&
        parent.children[i - 2].meaning == FieldClass::Meaning::hidden) {
      text += fmt::format("{0}variant <{1}> {{ {2} no[{3}]; {2} yes[{3}]; }} {4};\n",
                          std::string(depth + 1, '\t'), parent.children[i - 2].name,
                          write_type(member, depth + 1), parent.children[i - 1].name, member.name);
      continue;
    }
    std::string lengths;
    const FieldClass* inner = &member;
    for (; inner->kind == ClassKind::array || inner->kind == ClassKind::text;
         inner = &inner->element()) {
      lengths += "[" +
                 (inner->location ? inner->location->path[0].value_or("")
                                  : std::to_string(inner->length)) +
                 "]";
      if (inner->kind == ClassKind::text) break;
    }
    text += fmt::format("{}{} {}{};\n", std::string(depth + 1, '\t'), write_type(*inner, depth + 1),
                        member.name, lengths);
  }
  return text + std::string(depth, '\t') + "}";
}

// For text, the type of a character.
std::string write_type(const FieldClass& type, int depth) {
  switch (type.kind) {
    case ClassKind::real:
      return fmt::format("floating_point {{ exp_dig = {}; mant_dig = {}; align = 8;{} }}",
                         type.length == 32 ? 8 : 11, type.length == 32 ? 24 : 53,
                         byte_order_of(type));
    case ClassKind::string:
      return "string";
    case ClassKind::text:
      return "integer { size = 8; align = 8; encoding = UTF8; }";
    case ClassKind::structure:
      return "struct " + write_members(type, depth) + " align(8)";
    case ClassKind::variant:
      return fmt::format("variant <{}> {}", type.location->path[0].value_or(""),
                         write_members(type, depth));
    default:
      return write_integer(type);
  }
}

// Empty if CTF 1.8 says all there is to say.
std::string weft_uri(const EventClass& event) {
  std::string digits;
  for (const Root* root : {&event.context, &event.payload}) {
    if (*root)
      for_each_class(**root, [&](const FieldClass& type) {
        digits += static_cast<char>('0' + static_cast<int>(type.meaning));
      });
  }
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.empty() && event.weft_kind.empty()) return {};
  return fmt::format("weft-export:{}:{}", event.weft_kind.empty() ? "instant" : event.weft_kind,
                     digits);
}

}  // namespace

FieldClass plain_integer(std::uint64_t bits, bool is_signed) {
  return {.kind = ClassKind::integer, .is_signed = is_signed, .alignment = 8, .length = bits};
}

FieldClass plain_structure() {
  return {.kind = ClassKind::structure, .alignment = 8};
}

FieldClass plain_string() {
  return {.kind = ClassKind::string, .encoding = Encoding::utf8, .alignment = 8};
}

FieldClass plain_bytes() {
  return {.kind = ClassKind::array,
          .meaning = FieldClass::Meaning::bytes,
          .alignment = 8,
          .children = {plain_integer(8)}};
}

void locate(FieldClass& type, const std::string& path) {
  type.location = std::make_shared<const Location>(Location{.path = {path}});
}

std::string add_member(FieldClass& parent, FieldClass member, const std::string& wanted) {
  member.name = wanted;
  for (std::size_t copy = parent.children.size(); parent.find(member.name) != nullptr; ++copy) {
    member.name = fmt::format("{}_{}", wanted, copy);
  }
  return parent.children.emplace_back(std::move(member)).name;
}

void add_counted_member(FieldClass& parent, FieldClass member, const std::string& wanted) {
  FieldClass length = plain_integer(kHiddenLengthBits);
  length.meaning = FieldClass::Meaning::hidden;
  locate(member, add_member(parent, std::move(length), "_" + wanted + "_length"));
  add_member(parent, std::move(member), wanted);
}

std::string escape_name(std::string_view name) {
  std::string result = "_";
  // Leaves room for suffixes within the reader's limit.
  for (const char c : name.substr(0, kMostNameBytes / 2)) result += is_word_character(c) ? c : '_';
  return name.empty() ? "_unnamed" : result;
}

bool is_identifier(std::string_view name) {
  constexpr std::string_view kKeywords[] = {
      "align",   "callsite", "char",    "clock",  "const",          "double",   "enum",
      "env",     "event",    "float",   "int",    "integer",        "long",     "short",
      "signed",  "stream",   "string",  "struct", "floating_point", "trace",    "typealias",
      "typedef", "unsigned", "variant", "void",   "_Bool",          "_Complex", "_Imaginary"};
  return !name.empty() && name.size() <= kMostNameBytes / 2 && (name[0] < '0' || name[0] > '9') &&
         std::all_of(name.begin(), name.end(), is_word_character) &&
         std::find(std::begin(kKeywords), std::end(kKeywords), name) == std::end(kKeywords);
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    const bool control = static_cast<unsigned char>(c) < ' ';
    quoted += control ? fmt::format("\\{:03o}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + "\"";
}

std::string write_scope(std::string_view key, const FieldClass* root) {
  return root != nullptr ? fmt::format("\t{} := {};\n", key, write_type(*root, 1)) : "";
}

std::string write_event(const EventClass& event) {
  std::string text = fmt::format("event {{\n\tname = {};\n\tid = {};\n\tstream_id = {};\n",
                                 quote(event.name), event.id, event.stream_class.value_or(0));
  if (event.log_level && *event.log_level >= 0)
    text += fmt::format("\tloglevel = {};\n", *event.log_level);
  std::string uri = weft_uri(event);
  if (uri.empty() && !event.uri.starts_with("weft")) uri = event.uri;
  if (!uri.empty()) text += fmt::format("\tmodel.emf.uri = {};\n", quote(uri));
  return text + write_scope("context", event.context.get()) +
         write_scope("fields", event.payload.get()) + "};\n\n";
}

}  // namespace weft::ctf
