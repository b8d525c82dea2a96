#include "capture/programs/tsdl.h"

#include <algorithm>

#include <weft/detail/abi.h>

#include <cstdlib>

#include "base/error.h"
#include "ring/labels.h"
#include "ring/python.h"

namespace weft {
namespace {

constexpr std::string_view kEventStart = "\nevent {\n\tid = ";
constexpr std::string_view kEventEnd = "\n};\n";

constexpr std::string_view kTypes = R"(/* CTF 1.8 */

typealias integer { size = 8; align = 8; signed = true; } := i8;
typealias integer { size = 16; align = 8; signed = true; } := i16;
typealias integer { size = 32; align = 8; signed = true; } := i32;
typealias integer { size = 64; align = 8; signed = true; } := i64;
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 16; align = 8; signed = false; } := u16;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := f32;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;
typealias integer { size = 8; align = 8; signed = false; } := boolean;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := pointer;
typealias integer { size = 8; align = 8; signed = false; encoding = UTF8; } := utf8;
typealias integer { size = 8; align = 8; signed = false; base = 16; } := byte;
)";

constexpr std::string_view kTraceAndClock = R"(
trace {{
	major = 1;
	minor = 8;
	uuid = "{uuid}";
	byte_order = le;
	packet.header := struct {{
		u32 magic;
		u8 uuid[16];
		u32 stream_id;
		u64 stream_instance_id;
	}};
}};

env {{
	hostname = {host};
	domain = "ust";
	tracer_name = "weft";
	tracer_major = {version};
	tracer_minor = 0;
}};

clock {{
	name = "{clock}";{clock_uuid}
	freq = {frequency};
	offset_s = {offset_s};
	offset = {offset};
	absolute = true;
}};

typealias integer {{ size = 27; align = 1; signed = false; map = clock.{clock}.value; }} := time27;
typealias integer {{ size = 64; align = 8; signed = false; map = clock.{clock}.value; }} := time64;
)";

constexpr std::string_view kStream = R"(
stream {
	id = 0;
	packet.context := struct {
		time64 timestamp_begin;
		time64 timestamp_end;
		u64 content_size;
		u64 packet_size;
		u64 packet_seq_num;
		u64 events_discarded;
		i32 cpu_id;
	};
	event.header := struct {
		enum : integer { size = 5; align = 1; signed = false; } { compact = 0 ... 29, wide = 30, full = 31 } id;
		variant <id> {
			struct {
				time27 timestamp;
			} compact;
			struct {
				time27 timestamp;
				integer { size = 16; align = 1; signed = false; } id;
			} wide;
			struct {
				u16 id;
				time64 timestamp;
			} full;
		} v;
	} align(8);
)";

// The same 32 bits either way, so a recording can change from one to the other as it goes.
constexpr std::string_view kThread = "\tevent.context := struct { u32 _vtid; };\n};\n";
constexpr std::string_view kThreadInNamespace =
    "\tevent.context := struct { integer { size = 24; align = 8; signed = false; } _vtid; u8 "
    "_pid_ns; };\n};\n";

// babeltrace2 keeps a field for each option, and `yes` never has a text that could show again.
constexpr std::string_view kTaggedText =
    "\t\tenum : u8 {{ no = 0, yes = 1 ... 255 }} __{0}_empty;\n"
    "\t\tu16 __{0}_length;\n"
    "\t\tvariant <__{0}_empty> {{ utf8 no[__{0}_length]; utf8 yes[__{0}_length]; }} _{0};\n";

struct TypeNames {
  std::string_view hint;  // in model.emf.uri
  std::string_view tsdl;  // of the value, or of a sequence's element
};

TypeNames names_of(int type) {
  constexpr TypeNames kNames[] = {{},
                                  {"i8", "i8"},
                                  {"i16", "i16"},
                                  {"i32", "i32"},
                                  {"i64", "i64"},
                                  {"u8", "u8"},
                                  {"u16", "u16"},
                                  {"u32", "u32"},
                                  {"u64", "u64"},
                                  {"f32", "f32"},
                                  {"f64", "f64"},
                                  {"bool", "boolean"},
                                  {"pointer", "pointer"},
                                  {"cstring", "utf8"},
                                  {"string", "utf8"},
                                  {"bytes", "byte"}};
  if (type == WEFT_TERMINATED_TEXT_) return {"text", "string"};
  if (type == WEFT_PADDED_TEXT_) return {"text", "utf8"};
  return kNames[type % WEFT_ARRAY_OF_];
}

std::string literal(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    // An octal escape has at most three digits, so it cannot swallow a digit that follows.
    if (code < 0x20 || code >= 0x7f) {
      result += fmt::format("\\{:03o}", code);
      continue;
    }
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

bool is_signed(int type) {
  return type % WEFT_ARRAY_OF_ <= WEFT_I64_;
}

std::string without_backslashes(std::string_view label) {
  std::string text;
  for (std::size_t i = 0; i < label.size(); ++i) {
    if (label[i] == '\\' && i + 1 < label.size()) ++i;
    text += label[i];
  }
  return text;
}

// Those that the field's type can hold: readers refuse others.
std::string enumerators(const Description::Field& field) {
  const bool has_sign = is_signed(field.type);
  const __int128 values = __int128{1} << 8 * element_size(field.type);
  const __int128 least = has_sign ? -values / 2 : 0;
  const auto value_of = [&](std::uint64_t bits) {
    return has_sign ? __int128{static_cast<std::int64_t>(bits)} : __int128{bits};
  };
  std::string text;
  ring::LabelReader reader(field.labels);
  for (ring::Label label; reader.next(label);) {
    const __int128 first = std::max(value_of(label.first), least);
    const __int128 last = std::min(value_of(label.last), least + values - 1);
    if (first > last) continue;
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ",
                        literal(without_backslashes(label.name)), first);
    if (last != first) text += fmt::format(" ... {}", last);
  }
  return text;
}

// Of the value, or of its elements.
std::string tsdl_type(const Description::Field& field) {
  std::string type(names_of(field.type).tsdl);
  if (field.is_hex) {
    type = fmt::format("integer {{ size = {}; align = 8; signed = {}; base = 16; }}",
                       8 * element_size(field.type), is_signed(field.type));
  }
  const std::string labels = enumerators(field);
  return labels.empty() ? type : fmt::format("enum : {} {{ {} }}", type, labels);
}

std::string tsdl_field(const Description::Field& field) {
  const std::string type = tsdl_type(field);
  if (field.length) return fmt::format("\t\t{} _{}[{}];\n", type, field.name, *field.length);
  if (!is_sequence(field.type) || field.type == WEFT_TERMINATED_TEXT_)
    return fmt::format("\t\t{} _{};\n", type, field.name);
  return fmt::format("\t\tu16 __{1}_length;\n\t\t{0} _{1}[__{1}_length];\n", type, field.name);
}

std::string uuid_text(const Uuid& uuid) {
  std::string text;
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    text += fmt::format("{}{:02x}", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  }
  return text;
}

std::string_view kind_hint(char kind) {
  switch (kind) {
    case 'b':
    case 'B':
      return "begin";
    case 'e':
    case 'E':
      return "end";
    case 'c':
      return "counter";
    case 'p':
      return "printf";
    default:
      return "instant";
  }
}

}  // namespace

std::string tsdl_preamble(const Uuid& trace, const Manifest& manifest, bool with_namespaces) {
  const RecordingClock& clock = manifest.clock;
  // Cycles from the epoch to the clock's zero, split so that `offset` is never negative.
  const auto frequency = static_cast<__int128>(clock.scale.frequency());
  const __int128 zero =
      clock.anchor_wall_ns * frequency / 1'000'000'000 - static_cast<std::uint64_t>(clock.anchor);
  const __int128 offset = (zero % frequency + frequency) % frequency;
  std::string name = clock.name == "mono" ? "monotonic" : clock.name;
  std::replace(name.begin(), name.end(), '-', '_');

  return std::string(kTypes) +
         fmt::format(kTraceAndClock, fmt::arg("uuid", uuid_text(trace)),
                     fmt::arg("host", literal(manifest.host)),
                     fmt::arg("version", kRecordingVersion), fmt::arg("clock", name),
                     fmt::arg("clock_uuid", manifest.boot_id.size() == 36
                                                ? "\n\tuuid = " + literal(manifest.boot_id) + ";"
                                                : ""),
                     fmt::arg("frequency", clock.scale.frequency()),
                     fmt::arg("offset_s", static_cast<std::int64_t>((zero - offset) / frequency)),
                     fmt::arg("offset", static_cast<std::uint64_t>(offset))) +
         std::string(kStream) + std::string(with_namespaces ? kThreadInNamespace : kThread);
}

bool tsdl_has_namespaces(const std::string& metadata) {
  return metadata.find(kThreadInNamespace) != std::string::npos;
}

std::string tsdl_event(std::uint32_t id, const Description& description) {
  const std::string_view kind = kind_hint(description.kind);
  const bool has_span_id = description.kind == 'B' || description.kind == 'E';
  const bool is_printf = description.kind == 'p';
  const bool is_crossed = description.kind == 'e' && !description.fields.empty() &&
                          description.fields[0].type == WEFT_U64_;
  const bool is_in_task = description.kind == 'B' && description.fields.size() > 1 &&
                          description.fields[1].name == WEFT_PYTHON_PARENT_FIELD &&
                          description.fields[1].type == WEFT_U64_;
  const std::string_view context = is_in_task    ? " u64 _span_id; u64 _span_parent;"
                                   : has_span_id ? " u64 _span_id;"
                                   : is_crossed  ? " u64 _span_began;"
                                                 : "";
  std::string hints;
  std::string fields;
  if (is_printf)
    fields = fmt::format("\t\tenum : u8 {{ {} = 0 }} _format;\n", literal(description.format));
  const std::size_t first = is_in_task ? 2 : !context.empty() || is_printf ? 1 : 0;
  for (std::size_t i = first; i < description.fields.size(); ++i) {
    const Description::Field& field = description.fields[i];
    const int type = field.type;
    if (!hints.empty()) hints += ',';
    if (is_tagged_text(type)) {
      hints += fmt::format("tag,length,{}", names_of(type).hint);
      fields += fmt::format(kTaggedText, field.name);
      continue;
    }
    const bool is_array = type > WEFT_ARRAY_OF_ && type < WEFT_TERMINATED_TEXT_;
    hints += fmt::format("{}{}", names_of(type).hint, is_array ? "[]" : "");
    fields += tsdl_field(field);
  }
  std::string text =
      fmt::format("{}{};\n\tstream_id = 0;\n\tname = \"{}\";\n\tmodel.emf.uri = \"weft:{}:{}\";\n",
                  kEventStart, id, description.name, kind, hints);
  if (description.level) text += fmt::format("\tloglevel = {};\n", *description.level);
  if (kind == "begin" || kind == "end") {
    text += fmt::format("\tcontext := struct {{ struct {{ }} _{};{} }};\n", kind, context);
  }
  return text + "\tfields := struct {\n" + fields + "\t};\n};\n";
}

std::map<std::uint32_t, std::string> tsdl_events_in(const std::string& metadata) {
  std::map<std::uint32_t, std::string> events;
  for (std::size_t start = metadata.find(kEventStart); start != std::string::npos;) {
    const std::size_t next = metadata.find(kEventStart, start + 1);
    const std::string text = metadata.substr(start, next - start);
    // A recorder that was killed as it wrote one had written no packet that needs it.
    if (const std::size_t end = text.find(kEventEnd); end != std::string::npos) {
      events[std::strtoul(&text[kEventStart.size()], nullptr, 10)] =
          text.substr(0, end + kEventEnd.size());
    }
    start = next;
  }
  return events;
}

}  // namespace weft
