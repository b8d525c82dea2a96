#include "output/parquet/field_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/escape.h"
#include "output/field_list.h"

namespace weft::parquet {
namespace {

// Taken in every table, whether it has them or not, so that a field's column has one name in all.
constexpr std::string_view kOwnColumns[] = {
    "ts",   "wall", "cpu",  "pid",  "tid",     "vpid",     "vtid",           "comm",
    "kind", "name", "host", "date", "span_id", "error_ns", "unsynchronised", "recording"};

using Form = std::pair<Shape, ColumnType>;

std::optional<ColumnType> column_type(Value::Type type) {
  switch (type) {
    case Value::Type::boolean:
      return ColumnType::boolean;
    case Value::Type::signed_integer:
      return ColumnType::int64;
    case Value::Type::unsigned_integer:
    case Value::Type::pointer:
      return ColumnType::uint64;
    case Value::Type::real32:
      return ColumnType::float32;
    case Value::Type::real64:
      return ColumnType::float64;
    case Value::Type::text:
      return ColumnType::string;
    case Value::Type::bytes:
      return ColumnType::binary;
    default:
      return std::nullopt;
  }
}

// Structures, variants and nested arrays are JSON.
Form form_of(const Field& field) {
  const std::optional<ColumnType> element = column_type(field.element);
  if (element && element != ColumnType::string) return {Shape::list, *element};
  return {Shape::scalar, column_type(field.type).value_or(ColumnType::string)};
}

std::string suffix_of(Form form) {
  constexpr std::string_view kNames[] = {"int64", "uint64", "double", "float",
                                         "bool",  "string", "bytes"};
  return fmt::format("_{}{}", kNames[static_cast<int>(form.second)],
                     form.first == Shape::list ? "_list" : "");
}

// Gives names that every engine takes, and that differ in more than case.
class ColumnNamer {
 public:
  std::string name(std::string_view wanted) {
    constexpr std::size_t kLongest = 128;
    std::string plain(wanted.substr(0, kLongest));
    std::replace_if(
        plain.begin(), plain.end(),
        [](unsigned char c) { return c > 0x7f || std::isalnum(c) == 0; }, '_');
    const bool is_own =
        std::count(std::begin(kOwnColumns), std::end(kOwnColumns), lower(plain)) != 0;
    if (is_own || plain.empty() || std::isdigit(plain[0]) != 0) plain = "field_" + plain;
    std::string unique = plain;
    for (int& copies = copies_[lower(plain)]; !taken_.insert(lower(unique)).second;)
      unique = fmt::format("{}_{}", plain, ++copies + 1);
    return unique;
  }

 private:
  static std::string lower(std::string text) {
    for (char& c : text) c = static_cast<char>(std::tolower(c));
    return text;
  }

  std::set<std::string> taken_;
  std::map<std::string, int> copies_;
};

// A kernel event may have two fields of one name, so `second` counts them.
using FieldName = std::pair<std::string_view, int>;

template <class Visit>
void for_each_payload(const EventType& type, Visit visit) {
  std::map<std::string_view, int> seen;
  for (const Field& field : type.fields) {
    if (field.role == Field::Role::payload) visit(FieldName(field.name, seen[field.name]++), field);
  }
}

}  // namespace

FieldColumns::FieldColumns(Table& table, std::span<const EventType* const> types) {
  std::vector<FieldName> names;
  std::map<FieldName, std::map<Form, std::size_t>> places;
  for (const EventType* type : types) {
    for_each_payload(*type, [&](const FieldName& name, const Field& field) {
      if (!places.contains(name)) names.push_back(name);
      places[name][form_of(field)];
    });
  }
  ColumnNamer namer;
  for (const FieldName& name : names) {
    bool is_first = true;
    for (auto& [form, place] : places[name]) {
      const std::string suffix = std::exchange(is_first, false) ? "" : suffix_of(form);
      place = columns_.size();
      columns_.push_back(
          &table.add_column(namer.name(std::string(name.first) + suffix), form.second, form.first));
    }
  }
  for (const EventType* type : types) {
    auto& sources = sources_.get(type, [&] { return std::vector<const Field*>(columns_.size()); });
    for_each_payload(*type, [&](const FieldName& name, const Field& field) {
      sources[places[name][form_of(field)]] = &field;
    });
  }
}

inline void FieldColumns::add_value(Column& column, const Value& value, Level level) {
  switch (column.type()) {
    case ColumnType::boolean:
      return column.add(value.bits != 0, level);
    case ColumnType::float32:
      return column.add(static_cast<float>(value.as_real()), level);
    case ColumnType::string:
      return column.add_bytes(valid_utf8(value.text, valid_), level);
    case ColumnType::binary:
      return column.add_bytes(value.text, level);
    default:
      return column.add(value.bits, level);
  }
}

inline void FieldColumns::add_field(Column& column, const Event& event, const Field& field) {
  const Value value = event.type->read(event, field, scratch_);
  if (value.type == Value::Type::null) return column.add_null();
  if (column.shape() == Shape::list) {
    Level level = Level::first_element;
    for_each_element(event, field, [&](const Value& element) {
      add_value(column, element, std::exchange(level, Level::later_element));
    });
    if (level == Level::first_element) column.add_level(Level::empty_list);
  } else if (field.type == Value::Type::compound) {
    json_.clear();
    append_compound(json_, event, field, Notation::json);
    column.add_bytes(json_.view());
  } else {
    add_value(column, value, Level::value);
  }
}

void FieldColumns::add(const Event& event) {
  const auto& sources =
      sources_.get(event.type, [&] { return std::vector<const Field*>(columns_.size()); });
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    if (sources[i] == nullptr) {
      columns_[i]->add_null();
    } else {
      add_field(*columns_[i], event, *sources[i]);
    }
  }
}

}  // namespace weft::parquet
