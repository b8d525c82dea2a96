#include "kevent/format.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/lines.h"
#include "base/numbers.h"
#include "base/text.h"

namespace weft::kevent {
namespace {

constexpr std::uint32_t kLargestOffset = 1 << 24;
constexpr std::size_t kMostFields = 1024;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::optional<std::uint32_t> number_after(std::string_view line, std::string_view key) {
  const std::size_t at = line.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  const auto value = leading_number<std::uint32_t>(trim(line.substr(at + key.size())));
  return value <= kLargestOffset ? value : std::nullopt;
}

std::uint32_t size_of_element(std::string_view type, Abi abi) {
  if (contains(type, "*")) return abi.long_size;
  if (contains(type, "long long") || contains(type, "64")) return 8;
  if (contains(type, "long")) return abi.long_size;
  if (contains(type, "short") || contains(type, "16")) return 2;
  if (contains(type, "char") || contains(type, "8")) return 1;
  return contains(type, "int") || contains(type, "32") ? 4 : 1;
}

// Splits "const char * name[16]" and works out the shape.
void read_declaration(std::string_view declaration, Abi abi, FormatField& field) {
  std::string_view bounds;
  if (declaration.ends_with(']') && contains(declaration, "[")) {
    // Not the first bracket of "__data_loc char[] name", which has no bounds after its name.
    bounds = declaration.substr(declaration.find('['));
    declaration = trim(declaration.substr(0, declaration.size() - bounds.size()));
  }
  const std::size_t name_at = declaration.find_last_of(" *]") + 1;
  const std::string_view type = trim(declaration.substr(0, name_at));
  field.name = declaration.substr(name_at);
  field.type = std::string(type).append(bounds);

  using Shape = FormatField::Shape;
  field.shape = type.starts_with("__data_loc")                 ? Shape::data_loc
                : type.starts_with("__rel_loc")                ? Shape::rel_loc
                : contains(field.type, "[") || field.size == 0 ? Shape::array
                                                               : Shape::scalar;
  field.is_pointer = contains(type, "*");
  field.is_long = contains(type, "long");
  field.is_text = field.shape != Shape::scalar && contains(type, "char") && !field.is_pointer &&
                  !contains(type, "unsigned");
  const std::uint32_t count = number_after(bounds, "[").value_or(0);
  if (field.shape == Shape::scalar) {
    field.element_size = field.size;
  } else if (field.shape == Shape::array && count != 0 && field.size >= count &&
             bounds.find_first_not_of("[0123456789") == bounds.size() - 1) {
    field.element_size = field.size / count;
  } else {
    field.element_size = size_of_element(type, abi);
  }
}

FormatField parse_field(std::string_view line, Abi abi) {
  const std::size_t start = line.find(':') + 1;
  const std::size_t end = line.find(';', start);
  const std::string_view rest = end == std::string_view::npos ? "" : line.substr(end);
  const auto offset = number_after(rest, "offset:");
  const auto size = number_after(rest, "size:");
  if (!offset || !size) fail("the line \"{}\" has no usable offset and size", line.substr(0, 80));
  FormatField field{.offset = *offset, .size = *size};
  field.is_signed = number_after(rest, "signed:").value_or(0) != 0;
  read_declaration(trim(line.substr(start, end - start)), abi, field);
  if (field.name.empty()) fail("the line \"{}\" names no field", line.substr(0, 80));
  return field;
}

}  // namespace

std::int64_t FormatField::number(Bytes record, std::endian order) const {
  const std::uint64_t value = bits(record, order);
  if (!is_signed || size == 0 || size >= 8) return static_cast<std::int64_t>(value);
  const unsigned unused = 64 - 8 * size;
  return static_cast<std::int64_t>(value << unused) >> unused;
}

Bytes FormatField::bytes(Bytes record, std::endian order) const {
  std::size_t start = offset;
  std::size_t length = size == 0 ? record.size() : size;
  if (shape == Shape::data_loc || shape == Shape::rel_loc) {
    const std::uint64_t place = bits(record, order);
    start = (place & 0xffff) + (shape == Shape::rel_loc ? offset + size : 0);
    // Linux 2.6.30 stored the offset alone.
    length = size == 2 ? record.size() : place >> 16 & 0xffff;
  }
  if (start >= record.size()) return {};
  return record.subspan(start, std::min(length, record.size() - start));
}

std::string_view FormatField::text(Bytes record, std::endian order) const {
  const std::string_view content = as_text(bytes(record, order));
  return content.substr(0, content.find('\0'));
}

const FormatField* Format::find(std::string_view field_name) const {
  for (const FormatField& field : fields) {
    if (field.name == field_name) return &field;
  }
  return nullptr;
}

std::vector<FormatField> parse_fields(std::string_view text, Abi abi) {
  std::vector<FormatField> fields;
  while (!text.empty()) {
    const std::string_view line = trim(take_line(text));
    if (!line.starts_with("field:") && !line.starts_with("field special:")) continue;
    if (fields.size() == kMostFields) fail("it has more than {} fields", kMostFields);
    fields.push_back(parse_field(line, abi));
  }
  return fields;
}

Format parse_format(std::string_view text, Abi abi) {
  constexpr std::string_view kPrintFmt = "\nprint fmt:";
  const std::size_t print_at = text.find(kPrintFmt);
  const std::string_view head = text.substr(0, print_at);
  const auto id = number_after(head, "\nID:");
  if (!head.starts_with("name:") || !id || *id > UINT16_MAX) fail("it has no name and ID");

  Format format;
  format.name = trim(head.substr(5, head.find('\n') - 5));
  format.id = *id;
  format.fields = parse_fields(head, abi);
  while (format.common_fields < format.fields.size() &&
         format.fields[format.common_fields].name.starts_with("common_")) {
    ++format.common_fields;
  }
  if (print_at != std::string_view::npos) {
    format.print_fmt = trim(text.substr(print_at + kPrintFmt.size()));
  }
  // Only this tells the bytes of a write() from a path: both are arrays of char.
  const bool prints_arrays = contains(format.print_fmt, "__print_dynamic_array(");
  for (FormatField& field : format.fields) {
    if (prints_arrays && contains(format.print_fmt, "__print_dynamic_array(" + field.name + ","))
      field.is_text = false;
  }
  return format;
}

}  // namespace weft::kevent
