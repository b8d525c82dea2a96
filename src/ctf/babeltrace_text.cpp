#include "ctf/babeltrace_text.h"

#include <charconv>
#include <cmath>
#include <utility>

#include "ctf/unicode.h"

namespace weft::ctf {
namespace {

using ClassKind = FieldClass::Kind;

constexpr std::size_t kRoomForNumber = 80;  // 64 binary digits
constexpr std::size_t kRoomPerCharacter = 4;
constexpr std::string_view kSeparator = ", ";

// For each byte: 0 if it is printed as it is, else what follows its backslash.
constexpr std::array<char, 256> kEscapes = [] {
  std::array<char, 256> escapes{};
  for (int c = 0; c < ' '; ++c) escapes[c] = 'x';
  escapes[0x7f] = 'x';
  const std::string_view from = "\a\b\x1b\f\n\r\t\v\\'\"?";
  for (std::size_t i = 0; i < from.size(); ++i) escapes[from[i]] = "abefnrtv\\'\"?"[i];
  return escapes;
}();

using Block = std::uint8_t __attribute__((vector_size(16)));

// How many of the 16 bytes at `text` come before the first that needs an escape or is NUL.
std::size_t plain_prefix(const std::uint8_t* text) {
  Block block;
  std::memcpy(&block, text, sizeof block);
  const auto special = (block < ' ') | (block == 0x7f) | (block == '\\') | (block == '\'') |
                       (block == '"') | (block == '?');
  const auto low = load<std::uint64_t>(&special, std::endian::little);
  const auto high =
      load<std::uint64_t>(reinterpret_cast<const char*>(&special) + 8, std::endian::little);
  return low != 0 ? std::countr_zero(low) / 8 : 8 + std::countr_zero(high) / 8;
}

// Quotes `text` up to its first NUL. Bytes up to `readable` may be read; those past the text are
// ignored.
char* put_quoted(char* at, Bytes text, const std::uint8_t* readable) {
  const std::uint8_t* from = text.data();
  const std::uint8_t* const end = from + text.size();
  *at++ = '"';
  while (from < end) {
    if (readable - from >= 16) {
      const std::size_t plain = std::min<std::size_t>(plain_prefix(from), end - from);
      std::memcpy(at, from, sizeof(Block));
      at += plain;
      from += plain;
      if (plain == sizeof(Block) || from == end) continue;
    }
    const std::uint8_t c = *from++;
    if (c == 0) break;
    if (kEscapes[c] == 0) {
      *at++ = static_cast<char>(c);
      continue;
    }
    *at++ = '\\';
    *at++ = kEscapes[c];
    if (kEscapes[c] == 'x') at = put_hex(at, c, 2);
  }
  *at = '"';
  return at + 1;
}

void append_quoted(std::string_view text, TextBuffer& out) {
  const Bytes bytes = bytes_of(text);
  char* at = out.reserve(kRoomPerCharacter * text.size() + kRoomForNumber);
  out.commit(put_quoted(at, bytes, bytes.data() + bytes.size()));
}

char* put_integer(char* at, const FieldClass& type, std::uint64_t bits) {
  if (type.base == 10)
    return type.is_signed ? put_signed(at, static_cast<std::int64_t>(bits))
                          : put_unsigned(at, bits);
  // A negative number is shown in two's complement, to the end of its last digit.
  const std::uint64_t length = type.kind == ClassKind::integer ? type.length : 64;
  if (type.base == 16)
    return put_hex(put_text(at, "0x"), bits & low_bits(align_up(length, 4)), 1, true);
  if (type.base == 8) {
    *at = '0';
    return std::to_chars(at + 1, at + kRoomForNumber, bits & low_bits((length + 2) / 3 * 3), 8).ptr;
  }
  at = put_text(at, "0b");
  for (std::uint64_t bit = length; bit-- > 0;) *at++ = static_cast<char>('0' + (bits >> bit & 1));
  return at;
}

// As printf's %g.
char* put_real(char* at, double value) {
  if (value >= 1 && value < 1e6 && value == std::trunc(value))
    return put_unsigned(at, static_cast<std::uint64_t>(value));
  return std::to_chars(at, at + kRoomForNumber, value, std::chars_format::general, 6).ptr;
}

char* put_number(char* at, const FieldClass& type, std::uint64_t bits) {
  if (type.is_integer()) return put_integer(at, type, bits);
  if (type.kind == ClassKind::real) return put_real(at, real_of(bits, type.length));
  if (type.kind == ClassKind::boolean) return put_text(at, bits != 0 ? "true" : "false");
  return put_hex(put_text(at, "0x"), bits, 1, true);
}

bool has_bit_in(const std::vector<Range>& indexes, std::uint64_t bits) {
  for (; bits != 0; bits &= bits - 1) {
    if (contains(indexes, std::countr_zero(bits))) return true;
  }
  return false;
}

void append_labels(const FieldClass& type, std::uint64_t bits, TextBuffer& out) {
  bool any = false;
  for (const Mapping& mapping : *type.mappings) {
    if (!(type.is_integer() ? contains(mapping.ranges, type.value_of(bits))
                            : has_bit_in(mapping.ranges, bits)))
      continue;
    if (std::exchange(any, true)) out.append(kSeparator);
    append_quoted(mapping.label, out);
  }
  if (!any) out.append("<unknown>");
}

}  // namespace

bool FieldPrinter::introduce(const FieldClass& type) {
  if (!type.shown) return false;
  Level& level = levels_[depth_];
  const std::uint64_t index = level.printed++;
  if (level.type == nullptr) {
    if (index != 0) out_.append(kSeparator);
    return true;
  }
  char* at = out_.reserve(type.name.size() + kRoomForNumber);
  *at = ',';
  at += index != 0;
  *at++ = ' ';
  if (level.type->kind == ClassKind::structure)
    at = put_text(put_text(at, type.shown_name()), " = ");
  if (level.type->kind == ClassKind::array)
    at = put_text(put_unsigned(put_text(at, "["), index), "] = ");
  out_.commit(at);
  return true;
}

void FieldPrinter::number(const FieldClass& type, std::uint64_t bits) {
  if (!introduce(type)) return;
  if (type.mappings) {
    out_.append("( ");
    append_labels(type, bits, out_);
    out_.append(" : container = ");
  }
  out_.commit(put_number(out_.reserve(kRoomForNumber), type, bits));
  if (type.mappings) out_.append(" )");
}

void FieldPrinter::bytes(const FieldClass& type, Bytes bytes) {
  if (!introduce(type)) return;
  if (type.kind != ClassKind::blob) {
    std::string scratch;
    return append_quoted(decode_text(bytes, type.encoding, scratch), out_);
  }
  out_.append("{ ");
  for (const std::uint8_t byte : bytes)
    out_.commit(put_text(put_hex(out_.reserve(kRoomForNumber), byte, 2), " "));
  out_.append('}');
}

bool FieldPrinter::begin(const FieldClass& type, std::uint64_t count, const std::uint8_t*) {
  if (!introduce(type)) return false;
  if (type.kind == ClassKind::optional && count == 0) {
    out_.append("<none>");
    return false;
  }
  out_.append(type.kind == ClassKind::array ? '[' : '{');
  levels_[++depth_] = {&type, 0};
  return true;
}

void FieldPrinter::end(const FieldClass& type) {
  --depth_;
  out_.append(type.kind == ClassKind::array ? " ]" : " }");
}

std::string line_prefix(const Metadata& metadata) {
  std::string prefix;
  for (const std::string_view key : {"hostname", "procname", "vpid"}) {
    const EnvEntry* entry = metadata.find_env(key);
    if (entry == nullptr) continue;
    prefix += key == "vpid" ? "(" + entry->value + "):" : entry->value + ":";
  }
  if (!prefix.empty()) prefix.back() = ' ';
  return prefix;
}

LinePrinter::LinePrinter(const EventBody& body, const std::string& head)
    : body_(body), head_(head + ": ") {
  for (const Scope scope : {Scope::common_context, Scope::specific_context, Scope::payload}) {
    has_scopes_ |= body.root(scope) != nullptr && body.root(scope)->shown;
  }
  if (body.layout() != nullptr) compile();
  room_ = head_.room() + tail_.room();
  for (const Step& step : steps_) room_ += step.before.room() + kRoomForNumber;
}

LinePrinter::Code LinePrinter::code_for(const FieldClass& type) {
  if (type.encoding == Encoding::utf8 && !type.is_fixed_number()) return Code::text;
  if (!type.is_fixed_number() || type.mappings) return Code::other;
  if (type.kind != ClassKind::integer || type.base != 10 || type.reversed_bits ||
      type.byte_order() != std::endian::little) {
    return Code::number;
  }
  if (type.length == 32) return type.is_signed ? Code::i32 : Code::u32;
  if (type.length == 64) return type.is_signed ? Code::i64 : Code::u64;
  if (type.is_signed) return Code::number;
  return type.length == 16 ? Code::u16 : type.length == 24 ? Code::u24 : Code::number;
}

void LinePrinter::compile() {
  std::string literal;
  bool first_scope = true;
  for (const Scope scope : {Scope::common_context, Scope::specific_context, Scope::payload}) {
    if (body_.root(scope) == nullptr || !body_.root(scope)->shown) continue;
    literal += std::exchange(first_scope, false) ? "{" : ", {";
    bool first = true;
    for (const EventBody::Member& member : body_.members(scope)) {
      if (!member.type->shown) continue;
      literal += std::exchange(first, false) ? " " : ", ";
      literal.append(member.type->shown_name()).append(" = ");
      steps_.push_back({Snippet(literal), code_for(*member.type), *member.place});
      literal.clear();
    }
    literal += " }";
  }
  tail_ = Snippet(literal);
  is_plain_ = has_scopes_ && body_.layout()->size() &&
              std::ranges::all_of(steps_, [](const Step& it) { return it.code < Code::number; });
}

inline char* LinePrinter::put_integer(char* at, Code code, const std::uint8_t* field) {
  constexpr std::endian kLittle = std::endian::little;
  if (code == Code::i32) return put_signed(at, load<std::int32_t>(field, kLittle));
  if (code == Code::u32) return put_unsigned(at, load<std::uint32_t>(field, kLittle));
  if (code == Code::u64) return put_unsigned(at, load<std::uint64_t>(field, kLittle));
  if (code == Code::i64) return put_signed(at, load<std::int64_t>(field, kLittle));
  const std::uint32_t high = code == Code::u24 ? field[2] << 16 : 0;
  return put_unsigned(at, load<std::uint16_t>(field, kLittle) | high);
}

[[gnu::flatten]] void LinePrinter::write(const Event& event, TextBuffer& out) const {
  const Snippet& context = packet_of(event).context_text;
  const std::uint8_t* const data = event.data;
  const std::size_t room = room_ + kRoomPerCharacter * event.size;
  char* at = context.put(head_.put(out.reserve(room + context.room())));
  if (!is_plain_) return write_any(event, at, room, out);
  for (const Step& step : steps_)
    at = put_integer(step.before.put(at), step.code, data + step.place.offset);
  out.commit(tail_.put(at));
}

[[gnu::noinline, gnu::flatten]] void LinePrinter::write_any(const Event& event, char* at,
                                                            std::size_t room,
                                                            TextBuffer& out) const {
  const PacketView& packet = packet_of(event);
  if (!has_scopes_ && packet.context_text.size() != 0) at -= kSeparator.size();
  if (body_.layout() == nullptr) {
    out.commit(at);
    FieldPrinter printer(out);
    return body_.decode_scopes(event, printer);
  }
  BodyLayout::Runs runs;
  body_.find_runs(event, runs);
  for (const Step& step : steps_) {
    at = step.before.put(at);
    const std::uint8_t* field = runs[step.place.run] + step.place.offset;
    switch (step.code) {
      case Code::number:
        at = put_number(at, *step.place.type, read_number(field, 0, *step.place.type));
        break;
      case Code::text:
        at = put_quoted(at, BodyLayout::bytes(step.place, runs),
                        packet.start + packet.content_end / 8);
        break;
      case Code::other: {
        out.commit(at);
        FieldPrinter printer(out);
        body_.decode(event, step.place, runs, printer);
        at = out.reserve(room);
        break;
      }
      default:
        at = put_integer(at, step.code, field);
    }
  }
  out.commit(tail_.put(at));
}

}  // namespace weft::ctf
