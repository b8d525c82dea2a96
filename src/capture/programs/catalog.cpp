#include "capture/programs/catalog.h"

#include <weft/detail/draft.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "ring/description_table.h"
#include "ring/helper_events.h"
#include "ring/lttng.h"
#include "ring/notes.h"

namespace weft {
namespace {

using ring::Descriptions;

struct RawEntry {
  explicit RawEntry(const ring::EntryCopy& copy)
      : types(copy.bytes, copy.entry.field_count),
        text(copy.bytes + types.size(), copy.entry.text_size) {}

  std::string types;
  std::string text;
};

std::string name_in(const RawEntry& entry) {
  return entry.text.substr(1, entry.text.find(' ', 1) - 1);
}

std::string keep_only(std::string_view text, std::string_view punctuation) {
  std::string kept(text.empty() ? "_" : text);
  for (char& c : kept) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 &&
        punctuation.find(c) == std::string_view::npos)
      c = '_';
  }
  return kept;
}

// C cannot check a name when it compiles.
std::string valid_name(const std::string& given) {
  if (ring::is_helper_event(given)) return given;
  if (given.starts_with(ring::kFunctionPrefix))
    return function_span_name(given.substr(ring::kFunctionPrefix.size()));
  const std::size_t colon = given.find(':');
  const std::string group =
      colon == std::string::npos ? "_" : keep_only(given.substr(0, colon), "_.-");
  return (group == "weft" ? "weft_" : group) + ":" + keep_only(given.substr(colon + 1), "_.-");
}

// Makes names identifiers, distinct from each other and from the fields that come before a
// sequence.
void make_distinct(std::vector<Description::Field>& fields) {
  std::set<std::string> taken;
  for (Description::Field& field : fields) {
    const std::string stem = keep_only(field.name, "_");
    field.name = stem;
    const auto is_taken = [&](const std::string& name) {
      return taken.contains(name) || taken.contains("_" + name + "_length") ||
             (is_tagged_text(field.type) && taken.contains("_" + name + "_empty"));
    };
    for (int n = 2; is_taken(field.name); ++n) field.name = fmt::format("{}_{}", stem, n);
    taken.insert(field.name);
    taken.insert("_" + field.name + "_length");
    if (is_tagged_text(field.type)) taken.insert("_" + field.name + "_empty");
  }
}

// Its notes must fit its type.
bool is_sound(const Description::Field& field) {
  if (field.type <= 0 || element_size(field.type) == 0) return false;
  const bool is_array = field.type > WEFT_ARRAY_OF_ && field.type <= WEFT_ARRAY_OF_ + WEFT_BOOL_;
  const int number = is_array ? field.type - WEFT_ARRAY_OF_ : field.type;
  return (!field.is_hex || number <= WEFT_U64_) &&
         (field.labels.empty() || field.type <= WEFT_U64_) &&
         (!field.length || is_array || field.type == WEFT_PADDED_TEXT_);
}

// `notes` begins after the first one's mark. Unknown ones are a later library's, and only decorate.
void apply_notes(std::string_view notes, std::vector<Description::Field>& fields) {
  const std::vector<std::string_view> all = split(notes, ring::kNoteMark);
  for (std::string_view note : all) {
    if (note.data() != all.back().data() && !note.empty()) note.remove_suffix(1);
    const auto index =
        static_cast<std::size_t>(note.size() < 2 ? -1 : note[0] - ring::kFirstFieldKey);
    if (index >= fields.size()) continue;
    Description::Field& field = fields[index];
    if (note[1] == ring::kHexNote) field.is_hex = true;
    if (note[1] == ring::kLabelsNote) field.labels = note.substr(2);
    if (note[1] == ring::kLengthNote) field.length = whole_number<std::uint32_t>(note.substr(2));
  }
}

// The level's note, which comes first. Returns its size.
std::size_t take_level(std::string_view notes, Description& description) {
  const std::size_t end = notes.find(';');
  if (end == std::string_view::npos || notes[0] != ring::kNoteMark || notes[1] != ring::kLevelKey)
    return 0;
  description.level = whole_number<std::uint8_t>(notes.substr(2, end - 2));
  return description.level ? end + 1 : 0;
}

std::optional<Description> parse(const RawEntry& entry) {
  Description description{.kind = entry.text[0], .name = valid_name(name_in(entry))};
  std::string_view rest = std::string_view(entry.text).substr(1 + name_in(entry).size());
  std::vector<std::string> names;
  int first_type = 0;
  if (description.kind == 'p') {
    if (rest.empty() || rest.find('\0') != std::string_view::npos) return std::nullopt;
    description.name = "weft:printf";
    description.format = rest.substr(1 + take_level(rest.substr(1), description));
    first_type = WEFT_U8_;
    names.emplace_back("format");
    for (std::size_t i = 1; i < entry.types.size(); ++i) names.push_back(fmt::format("arg{}", i));
  } else if (description.kind == 'B' || description.kind == 'E') {
    first_type = WEFT_U64_;
    names.emplace_back("weft_span_id");
  } else if (std::string_view("ibec").find(description.kind) == std::string_view::npos) {
    return std::nullopt;
  }
  std::string_view notes;
  if (const std::size_t mark = rest.find(ring::kNoteMark);
      description.kind != 'p' && mark != std::string_view::npos) {
    take_level(rest.substr(mark), description);
    notes = rest.substr(mark + 1);
    rest = rest.substr(0, mark - 1);
  }
  if (description.kind != 'p' && !rest.empty()) {
    for (const std::string_view name : split(rest.substr(1), ' ')) names.emplace_back(name);
  }
  if (names.size() != entry.types.size() || (first_type != 0 && entry.types[0] != first_type))
    return std::nullopt;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const int type = static_cast<unsigned char>(entry.types[i]) & ~WEFT_EMPTY_;
    description.fields.push_back({names[i], type});
  }
  apply_notes(notes, description.fields);
  if (!std::ranges::all_of(description.fields, is_sound)) return std::nullopt;
  make_distinct(description.fields);
  return description;
}

}  // namespace

std::string function_span_name(std::string_view function) {
  constexpr std::size_t kLongest = 400;
  return std::string(ring::kFunctionPrefix) +
         keep_only(function.substr(0, kLongest), "_.-:~<>=!+*/%^&|,;()[]{}$@#'");
}

Catalog::Shape shape_of(const Description& description) {
  Catalog::Shape shape{.known = true};
  for (const Description::Field& field : description.fields) {
    std::uint32_t& fixed =
        shape.sequences.empty() ? shape.fixed : shape.sequences.back().fixed_after;
    if (field.length) {
      // No event of a longer one is ever written, and the sums must not wrap.
      fixed += std::min<std::uint32_t>(*field.length, ring::kLargestPayload + 1) *
               element_size(field.type);
    } else if (field.type == WEFT_TERMINATED_TEXT_) {
      shape.sequences.push_back({0, 0});
    } else if (is_sequence(field.type)) {
      fixed += is_tagged_text(field.type) ? 1 : 0;
      shape.sequences.push_back({element_size(field.type), 0});
    } else {
      fixed += element_size(field.type);
    }
  }
  return shape;
}

bool is_valid(const Description& description) {
  const bool is_printf = description.kind == 'p';
  const bool has_span_id = description.kind == 'B' || description.kind == 'E';
  const std::vector<Description::Field>& fields = description.fields;
  if (std::string_view("ibecpBE").find(description.kind) == std::string_view::npos ||
      description.name != (is_printf ? "weft:printf" : valid_name(description.name)) ||
      fields.size() > Descriptions::kMostFields) {
    return false;
  }
  if ((is_printf || has_span_id) &&
      (fields.empty() || fields[0].type != (is_printf ? WEFT_U8_ : WEFT_U64_))) {
    return false;
  }
  std::vector<Description::Field> distinct = fields;
  make_distinct(distinct);
  return fields == distinct && std::ranges::all_of(fields, is_sound);
}

bool is_sequence(int type) {
  return type >= WEFT_CSTRING_;
}

bool is_tagged_text(int type) {
  return type == ring::kTaggedText + WEFT_CSTRING_ || type == ring::kTaggedText + WEFT_STRING_VIEW_;
}

std::uint32_t element_size(int type) {
  if (type <= WEFT_POINTER_) return weft_size_of_(type);
  if (type <= WEFT_RAW_BYTES_ || is_tagged_text(type) || type == WEFT_TERMINATED_TEXT_ ||
      type == WEFT_PADDED_TEXT_)
    return 1;
  return type <= WEFT_ARRAY_OF_ + WEFT_BOOL_ ? weft_size_of_(type - WEFT_ARRAY_OF_) : 0;
}

void Catalog::update() {
  const ring::DescriptionTable table = segment_.descriptions();
  ring::EntryCopy copy;
  table.for_each_id([&](std::uint32_t id) {
    if ((id < shapes_.size() && shapes_[id].known) || !table.read(id, copy)) return;
    const RawEntry entry(copy);
    std::optional<Description> description = parse(entry);
    if (!description) return;
    if (description->name != name_in(entry) && description->kind != 'e')
      invalid_names_.push_back(name_in(entry));
    if (shapes_.size() <= id) shapes_.resize(id + 1);
    shapes_[id] = shape_of(*description);
    descriptions_.emplace(id, std::move(*description));
    order_.push_back(id);
  });
}

std::vector<std::string> Catalog::names_reached() const {
  std::set<std::string> names;
  for (const SegmentFile* part : segment_.parts()) {
    part->descriptions().for_each_entry([&](const ring::EntryCopy& copy) {
      if (copy.shape().kind != ring::kRefusalKind) names.insert(name_in(RawEntry(copy)));
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace weft
