#include "capture/catalog.h"

#include <weft/detail/draft.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace weft {
namespace {

using ring::Descriptions;

struct RawEntry {
  std::uint32_t id;
  std::string types;
  std::string text;
};

Descriptions& table_of(const SegmentFile& segment) {
  return *reinterpret_cast<Descriptions*>(segment.at(segment.layout().descriptions_offset));
}

std::optional<RawEntry> copy_entry(const SegmentFile& segment, std::uint64_t place) {
  const std::uint64_t capacity = segment.layout().description_bytes;
  Descriptions::Entry entry{};
  if (place == 0 || place - 1 + sizeof entry > capacity) return std::nullopt;
  const char* at = reinterpret_cast<const char*>(table_of(segment).entries()) + place - 1;
  std::memcpy(&entry, at, sizeof entry);
  if (entry.field_count > Descriptions::kMostFields || entry.text_size < 2 ||
      entry.text_size > Descriptions::kLongestText ||
      place - 1 + sizeof entry + entry.field_count + entry.text_size > capacity) {
    return std::nullopt;
  }
  at += sizeof entry;
  return RawEntry{entry.id, {at, entry.field_count}, {at + entry.field_count, entry.text_size}};
}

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
  const std::size_t colon = given.find(':');
  const std::string group =
      colon == std::string::npos ? "_" : keep_only(given.substr(0, colon), "_.-");
  return (group == "weft" ? "weft_" : group) + ":" + keep_only(given.substr(colon + 1), "_.-");
}

// Makes names identifiers, distinct from each other and from the sequences' length fields.
void make_distinct(std::vector<Description::Field>& fields) {
  std::set<std::string> taken;
  for (Description::Field& field : fields) {
    const std::string stem = keep_only(field.name, "_");
    field.name = stem;
    for (int n = 2; taken.contains(field.name) || taken.contains("_" + field.name + "_length");
         ++n) {
      field.name = fmt::format("{}_{}", stem, n);
    }
    taken.insert(field.name);
    taken.insert("_" + field.name + "_length");
  }
}

std::optional<Description> parse(const RawEntry& entry) {
  Description description{.kind = entry.text[0], .name = valid_name(name_in(entry))};
  const std::string_view rest = std::string_view(entry.text).substr(1 + name_in(entry).size());
  std::vector<std::string> names;
  int first_type = 0;
  if (description.kind == 'p') {
    if (rest.empty() || rest.find('\0') != std::string_view::npos) return std::nullopt;
    description.name = "weft:printf";
    description.format = rest.substr(1);
    first_type = WEFT_U8_;
    names.emplace_back("format");
    for (std::size_t i = 1; i < entry.types.size(); ++i) names.push_back(fmt::format("arg{}", i));
  } else if (description.kind == 'B' || description.kind == 'E') {
    first_type = WEFT_U64_;
    names.emplace_back("weft_span_id");
  } else if (std::string_view("ibec").find(description.kind) == std::string_view::npos) {
    return std::nullopt;
  }
  if (description.kind != 'p' && !rest.empty()) {
    for (const std::string_view name : split(rest.substr(1), ' ')) names.emplace_back(name);
  }
  if (names.size() != entry.types.size() || (first_type != 0 && entry.types[0] != first_type))
    return std::nullopt;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const int type = static_cast<unsigned char>(entry.types[i]) & ~WEFT_EMPTY_;
    if (element_size(type) == 0) return std::nullopt;
    description.fields.push_back({names[i], type});
  }
  make_distinct(description.fields);
  return description;
}

}  // namespace

Catalog::Shape shape_of(const Description& description) {
  Catalog::Shape shape{.known = true};
  for (const Description::Field& field : description.fields) {
    if (is_sequence(field.type)) {
      shape.sequences.push_back({element_size(field.type), 0});
    } else {
      (shape.sequences.empty() ? shape.fixed : shape.sequences.back().fixed_after) +=
          element_size(field.type);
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
  return std::equal(fields.begin(), fields.end(), distinct.begin(),
                    [](const auto& a, const auto& b) {
                      return a.name == b.name && a.type > 0 && element_size(a.type) != 0;
                    });
}

bool is_sequence(int type) {
  return type >= WEFT_CSTRING_;
}

std::uint32_t element_size(int type) {
  if (type <= WEFT_POINTER_) return weft_size_of_(type);
  if (type <= WEFT_RAW_BYTES_) return 1;
  return type <= WEFT_ARRAY_OF_ + WEFT_BOOL_ ? weft_size_of_(type - WEFT_ARRAY_OF_) : 0;
}

void Catalog::update() {
  Descriptions& table = table_of(segment_);
  const std::uint32_t count = std::min(table.next_id.load(), Descriptions::kMostIds);
  if (shapes_.size() < count) shapes_.resize(count);
  for (std::uint32_t id = 0; id < count; ++id) {
    if (shapes_[id].known) continue;
    const std::optional<RawEntry> entry = copy_entry(segment_, table.by_id[id].load());
    std::optional<Description> description =
        entry && entry->id == id ? parse(*entry) : std::nullopt;
    if (!description) continue;
    if (description->name != name_in(*entry) && description->kind != 'e')
      invalid_names_.push_back(name_in(*entry));
    shapes_[id] = shape_of(*description);
    descriptions_.emplace(id, std::move(*description));
  }
}

std::vector<std::string> Catalog::names_reached() const {
  std::set<std::string> names;
  for (const std::atomic<std::uint32_t>& place : table_of(segment_).by_hash) {
    if (const std::optional<RawEntry> entry = copy_entry(segment_, place.load()))
      names.insert(name_in(*entry));
  }
  return {names.begin(), names.end()};
}

}  // namespace weft
