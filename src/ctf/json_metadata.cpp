// CTF 2 metadata: a sequence of JSON fragments.

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "ctf/limits.h"
#include "ctf/metadata.h"

namespace weft::ctf {
namespace {

using Json = nlohmann::json;
using ClassKind = FieldClass::Kind;

const Json* find(const Json& object, const char* key) {
  if (!object.is_object()) fail("expected an object, found a JSON {}", object.type_name());
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

const Json& require(const Json& object, const char* key) {
  const Json* value = find(object, key);
  if (value == nullptr) fail("`{}` is missing", key);
  return *value;
}

const std::string& text_of(const Json& value) {
  if (!value.is_string()) fail("expected a string, found a JSON {}", value.type_name());
  return value.get_ref<const std::string&>();
}

const Json& array_of(const Json& value) {
  if (!value.is_array()) fail("expected an array, found a JSON {}", value.type_name());
  return value;
}

__int128 integer_of(const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (!value.is_number_integer()) fail("expected an integer, found a JSON {}", value.type_name());
  return value.get<std::int64_t>();
}

std::uint64_t unsigned_of(const Json& value) {
  if (integer_of(value) < 0) fail("expected a number of zero or more");
  return value.get<std::uint64_t>();
}

std::string text_or(const Json& object, const char* key, const char* fallback = "") {
  const Json* value = find(object, key);
  return value != nullptr ? text_of(*value) : fallback;
}

std::uint64_t unsigned_or(const Json& object, const char* key, std::uint64_t fallback) {
  const Json* value = find(object, key);
  return value != nullptr ? unsigned_of(*value) : fallback;
}

// The place of `word` among `words`.
int choose(std::string_view what, std::string_view word,
           std::initializer_list<std::string_view> words) {
  const auto* found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) fail("`{}` is not a known {}", word, what);
  return static_cast<int>(found - words.begin());
}

std::vector<Range> read_ranges(const Json& json) {
  std::vector<Range> ranges;
  for (const Json& range : array_of(json)) {
    if (array_of(range).size() != 2) fail("a range must have two bounds");
    ranges.push_back({integer_of(range[0]), integer_of(range[1])});
  }
  return ranges;
}

std::shared_ptr<const std::vector<Mapping>> read_mappings(const Json* json) {
  if (json == nullptr || json->empty()) return nullptr;
  if (!json->is_object()) fail("mappings and flags must be objects");
  std::vector<Mapping> mappings;
  for (const auto& [label, ranges] : json->items())
    mappings.push_back({label, read_ranges(ranges)});
  return std::make_shared<const std::vector<Mapping>>(std::move(mappings));
}

std::uint32_t read_roles(const Json& json) {
  const Json* names = find(json, "roles");
  std::uint32_t roles = 0;
  if (names == nullptr) return roles;
  for (const Json& name : array_of(*names)) {
    // In the order of Role.
    roles |= 1U << choose("role", text_of(name),
                          {"packet-magic-number", "metadata-stream-uuid", "data-stream-class-id",
                           "data-stream-id", "packet-total-length", "packet-content-length",
                           "default-clock-timestamp", "packet-end-default-clock-timestamp",
                           "discarded-event-record-counter-snapshot", "packet-sequence-number",
                           "event-record-class-id"});
  }
  return roles;
}

std::shared_ptr<const Location> read_location(const Json& json) {
  Location location;
  if (const Json* origin = find(json, "origin")) {
    location.origin = static_cast<Scope>(choose(
        "origin", text_of(*origin),
        {"packet-header", "packet-context", "event-record-header", "event-record-common-context",
         "event-record-specific-context", "event-record-payload"}));
  }
  for (const Json& step : array_of(require(json, "path"))) {
    location.path.push_back(step.is_null() ? std::nullopt : std::optional(text_of(step)));
  }
  if (location.path.empty() || !location.path.back()) fail("a field location must end in a name");
  return std::make_shared<const Location>(std::move(location));
}

Encoding read_encoding(const Json& json) {
  return static_cast<Encoding>(1 +
                               choose("encoding", text_or(json, "encoding", "utf-8"),
                                      {"utf-8", "utf-16be", "utf-16le", "utf-32be", "utf-32le"}));
}

void read_integer(const Json& json, std::string_view type, FieldClass& integer) {
  integer.is_signed = type.find("unsigned") == std::string_view::npos;
  const std::uint64_t base = unsigned_or(json, "preferred-display-base", 10);
  if (base != 2 && base != 8 && base != 10 && base != 16) fail("{} is not a base", base);
  integer.base = static_cast<std::uint8_t>(base);
  integer.mappings = read_mappings(find(json, "mappings"));
  integer.roles = read_roles(json);
}

FieldClass read_fixed(const Json& json, std::string_view type) {
  constexpr ClassKind kKinds[] = {ClassKind::integer,   ClassKind::integer,   ClassKind::boolean,
                                  ClassKind::bit_array, ClassKind::bit_array, ClassKind::real};
  FieldClass number;
  number.kind = kKinds[choose(
      "field class", type,
      {"fixed-length-unsigned-integer", "fixed-length-signed-integer", "fixed-length-boolean",
       "fixed-length-bit-array", "fixed-length-bit-map", "fixed-length-floating-point-number"})];
  const bool big = choose("byte order", text_of(require(json, "byte-order")),
                          {"little-endian", "big-endian"}) == 1;
  const std::string bit_order = text_or(json, "bit-order", big ? "last-to-first" : "first-to-last");
  number.order = big ? std::endian::big : std::endian::little;
  number.reversed_bits =
      big != (choose("bit order", bit_order, {"first-to-last", "last-to-first"}) == 1);
  number.length = unsigned_of(require(json, "length"));
  number.alignment = checked_alignment(unsigned_or(json, "alignment", 1));
  if (number.kind == ClassKind::integer) read_integer(json, type, number);
  if (type == "fixed-length-bit-map") number.mappings = read_mappings(&require(json, "flags"));
  narrow_or_make_blob(number);
  return number;
}

// Not JSON, but some writers of CTF 2 leave them.
std::string without_trailing_commas(std::string_view text) {
  std::string result(text);
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string && text[i] == '\\') ++i;
    if (in_string || text[i] != ',') continue;
    const std::size_t next = text.find_first_not_of(" \t\r\n", i + 1);
    if (next != std::string_view::npos && (text[next] == '}' || text[next] == ']')) result[i] = ' ';
  }
  return result;
}

class JsonParser {
 public:
  Metadata parse(std::string_view text) {
    metadata_.version = 2;
    for (std::size_t start = text.find('\x1e'), end = 0; start < text.size(); start = end) {
      end = std::min(text.find('\x1e', start + 1), text.size());
      std::string_view piece = text.substr(start + 1, end - start - 1);
      piece = piece.substr(0, piece.find_last_not_of(std::string_view(" \t\r\n\0", 5)) + 1);
      place_ = fmt::format("the fragment at byte {}", start);
      if (!piece.empty()) fragment_or_recover(piece);
      metadata_.check_counts();
    }
    if (!saw_preamble_) fail("it has no preamble");
    if (metadata_.streams.empty() && !metadata_.damage.empty())
      fail("{}", metadata_.damage.front());
    return std::move(metadata_);
  }

 private:
  void fragment_or_recover(std::string_view piece) {
    std::string type;
    try {
      const Json json = Json::parse(without_trailing_commas(piece), nullptr, false);
      if (json.is_discarded()) fail("it is not valid JSON");
      type = text_of(require(json, "type"));
      fragment(json, type);
    } catch (const Error& error) {
      const std::string message = fmt::format("{}: {}", place_, error.what());
      if (!saw_preamble_ || type == "trace-class" || budget_.exhausted()) {
        fail("{}", message);
      }
      metadata_.damage.push_back(message);
    }
  }

  void fragment(const Json& json, const std::string& type) {
    if (!saw_preamble_) return preamble(json, type);
    if (type == "field-class-alias") {
      aliases_.insert_or_assign(text_of(require(json, "name")),
                                field_class(require(json, "field-class"), 0));
    } else if (type == "trace-class") {
      trace_class(json);
    } else if (type == "clock-class") {
      clock_class(json);
    } else if (type == "data-stream-class") {
      metadata_.streams.push_back(
          {.id = unsigned_or(json, "id", 0),
           .clock = text_or(json, "default-clock-class-id"),
           .packet_context = root(json, "packet-context-field-class"),
           .event_header = root(json, "event-record-header-field-class"),
           .common_context = root(json, "event-record-common-context-field-class")});
    } else if (type == "event-record-class") {
      event_class(json);
    } else {
      fail("`{}` is not a known fragment", type);
    }
  }

  void preamble(const Json& json, const std::string& type) {
    if (type != "preamble") fail("the first fragment must be the preamble");
    const std::uint64_t version = unsigned_of(require(json, "version"));
    if (version != 2) fail("this is CTF {}, and weft reads 1.8 and 2", version);
    if (const Json* extensions = find(json, "extensions")) {
      for (const auto& [name_space, names] : extensions->items()) {
        if (!names.empty())
          fail("the trace needs an extension of `{}`, which weft lacks", name_space);
      }
    }
    if (const Json* bytes = find(json, "uuid")) {
      Uuid& uuid = metadata_.uuid.emplace();
      if (array_of(*bytes).size() != uuid.size()) fail("a UUID must have 16 bytes");
      for (std::size_t i = 0; i < uuid.size(); ++i)
        uuid[i] = static_cast<std::uint8_t>(unsigned_of((*bytes)[i]));
    }
    saw_preamble_ = true;
  }

  void trace_class(const Json& json) {
    if (const Json* env = find(json, "environment")) {
      for (const auto& [key, value] : env->items()) {
        metadata_.env.push_back(
            {key, value.is_string() ? text_of(value) : fmt::format("{}", integer_of(value)),
             !value.is_string()});
      }
    }
    metadata_.packet_header = root(json, "packet-header-field-class");
  }

  void clock_class(const Json& json) {
    ClockClass clock{.id = text_of(require(json, "id")),
                     .uid = text_or(json, "uid"),
                     .description = text_or(json, "description"),
                     .frequency = unsigned_of(require(json, "frequency"))};
    clock.name = text_or(json, "name", clock.id.c_str());
    if (clock.frequency == 0) fail("the clock `{}` has a frequency of zero", clock.name);
    const Json* origin = find(json, "origin");
    clock.from_unix_epoch =
        origin != nullptr && origin->is_string() && text_of(*origin) == "unix-epoch";
    if (const Json* offset = find(json, "offset-from-origin")) {
      const Json* seconds = find(*offset, "seconds");
      clock.offset_seconds = static_cast<std::int64_t>(
          seconds != nullptr ? std::min<__int128>(integer_of(*seconds), INT64_MAX) : 0);
      clock.offset_cycles = unsigned_or(*offset, "cycles", 0);
    }
    metadata_.clocks.push_back(std::move(clock));
  }

  void event_class(const Json& json) {
    EventClass event{.id = unsigned_or(json, "id", 0),
                     .stream_class = unsigned_or(json, "data-stream-class-id", 0),
                     .name = text_or(json, "name")};
    read_lttng_attributes(json, event);
    try {
      event.context = root(json, "specific-context-field-class");
      event.payload = root(json, "payload-field-class");
    } catch (const Error& error) {
      if (budget_.exhausted()) throw;
      event.error = fmt::format("{}: {}", place_, error.what());
    }
    metadata_.events.push_back(std::move(event));
  }

  // Attributes may hold anything, so nothing in them is an error.
  static void read_lttng_attributes(const Json& json, EventClass& event) {
    constexpr std::string_view kLevels[] = {
        "emergency",    "alert",      "critical",       "error",         "warning",
        "notice",       "info",       "debug:system",   "debug:program", "debug:process",
        "debug:module", "debug:unit", "debug:function", "debug:line",    "debug"};
    const Json* attributes = find(json, "attributes");
    if (attributes == nullptr || !attributes->is_object()) return;
    for (const char* name_space : {"lttng.org,2009", "babeltrace.org,2020"}) {
      const Json* own = find(*attributes, name_space);
      if (own == nullptr || !own->is_object()) continue;
      const Json* uri = find(*own, "emf-uri");
      const Json* level = find(*own, "log-level");
      if (uri != nullptr && uri->is_string()) event.uri = text_of(*uri);
      if (level == nullptr || !level->is_string()) continue;
      const auto* found = std::find(std::begin(kLevels), std::end(kLevels), text_of(*level));
      if (found != std::end(kLevels)) event.log_level = found - kLevels;
    }
  }

  Root root(const Json& json, const char* key) {
    const Json* value = find(json, key);
    if (value == nullptr) return nullptr;
    Root type = std::make_unique<FieldClass>(field_class(*value, 0));
    if (type->kind != ClassKind::structure) fail("`{}` must be a structure", key);
    return type;
  }

  FieldClass field_class(const Json& json, int depth) {
    budget_.spend(depth);
    if (json.is_string()) {
      const auto found = aliases_.find(text_of(json));
      if (found == aliases_.end()) fail("the alias `{}` is not declared", text_of(json));
      budget_.spend(found->second, depth);
      return found->second;
    }
    const std::string& type = text_of(require(json, "type"));
    if (type.starts_with("fixed-length-")) return read_fixed(json, type);
    if (type == "variable-length-unsigned-integer" || type == "variable-length-signed-integer") {
      FieldClass integer{.kind = ClassKind::variable_integer, .alignment = 8};
      read_integer(json, type, integer);
      return integer;
    }
    if (type == "null-terminated-string") {
      return {.kind = ClassKind::string, .encoding = read_encoding(json), .alignment = 8};
    }
    if (type == "structure") return structure(json, depth);
    if (type == "variant" || type == "optional") return choice(json, type == "variant", depth);
    return counted(json, type, depth);
  }

  FieldClass counted(const Json& json, std::string_view type, int depth) {
    constexpr ClassKind kKinds[] = {ClassKind::text, ClassKind::blob, ClassKind::array};
    const int which =
        choose("field class", type,
               {"static-length-string", "static-length-blob", "static-length-array",
                "dynamic-length-string", "dynamic-length-blob", "dynamic-length-array"});
    FieldClass result{.kind = kKinds[which % 3], .alignment = 8};
    if (which < 3) {
      result.length = unsigned_of(require(json, "length"));
    } else {
      result.location = read_location(require(json, "length-field-location"));
    }
    if (result.kind == ClassKind::text) result.encoding = read_encoding(json);
    if (result.kind == ClassKind::blob) result.roles = read_roles(json);
    if (result.kind == ClassKind::array) {
      result.children.push_back(field_class(require(json, "element-field-class"), depth + 1));
      result.alignment = std::max(minimum_alignment(json), result.element().alignment);
    }
    return result;
  }

  FieldClass structure(const Json& json, int depth) {
    FieldClass result{.kind = ClassKind::structure, .alignment = minimum_alignment(json)};
    const Json* members = find(json, "member-classes");
    if (members == nullptr) return result;
    for (const Json& member : array_of(*members)) {
      FieldClass& child = add_child(result, member, depth);
      child.name = text_of(require(member, "name"));
      result.alignment = std::max(result.alignment, child.alignment);
    }
    return result;
  }

  FieldClass choice(const Json& json, bool is_variant, int depth) {
    FieldClass result{.kind = is_variant ? ClassKind::variant : ClassKind::optional};
    result.location = read_location(require(json, "selector-field-location"));
    if (!is_variant) {
      const Json* ranges = find(json, "selector-field-ranges");
      FieldClass& child = add_child(result, json, depth);
      if (ranges != nullptr) child.selected_by = read_ranges(*ranges);
      return result;
    }
    for (const Json& option : array_of(require(json, "options"))) {
      FieldClass& child = add_child(result, option, depth);
      child.name = text_or(option, "name");
      child.selected_by = read_ranges(require(option, "selector-field-ranges"));
    }
    return result;
  }

  FieldClass& add_child(FieldClass& parent, const Json& json, int depth) {
    return parent.children.emplace_back(field_class(require(json, "field-class"), depth + 1));
  }

  static std::uint32_t minimum_alignment(const Json& json) {
    return checked_alignment(unsigned_or(json, "minimum-alignment", 1));
  }

  Metadata metadata_;
  ClassBudget budget_;
  std::unordered_map<std::string, FieldClass> aliases_;
  std::string place_;
  bool saw_preamble_ = false;
};

}  // namespace

Metadata parse_json_sequence(std::string_view text) {
  return JsonParser().parse(text);
}

}  // namespace weft::ctf
