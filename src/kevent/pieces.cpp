#include "kevent/pieces.h"

#include "base/error.h"

namespace weft::kevent {
namespace {

// trace-cmd goes by the brackets alone, which "__data_loc cpumask_t" lacks, and the rest of a
// record in old kernels.
bool is_declared_array(const FormatField& field) {
  return field.type.ends_with(']');
}

// How a field is shown when the print fmt is no guide.
Piece by_type(const FormatField& field) {
  const Expression value{.op = Op::field, .field = &field};
  if (is_declared_array(field)) {
    return {"", Substitution{{.letter = 's'}, {.op = Op::raw_array, .field = &field}}};
  }
  if (field.is_pointer || (field.is_long && (!field.is_signed || field.size == 4))) {
    return {"0x", Substitution{{.letter = 'x', .size = 8}, value}};
  }
  if (!field.is_signed || !field.is_number())
    return {"", Substitution{{.letter = 'u', .size = 8}, value}};
  const auto size = static_cast<std::uint8_t>(field.size);
  return {"", Substitution{{.letter = 'd', .size = size, .width = size == 2 ? 2 : 0}, value}};
}

bool shows(const Piece& piece, const FormatField& field) {
  if (!piece.substitution || piece.substitution->conversion.letter == 'c') return false;
  const Expression& value = piece.substitution->value.without_casts();
  return value.op == Op::field && value.field == &field;
}

}  // namespace

std::vector<Piece> split_into_pieces(const PrintFormat& print) {
  std::vector<Piece> pieces;
  std::size_t used = 0;
  const auto argument = [&] {
    if (used == print.arguments.size()) fail("it has too few arguments");
    return print.arguments[used++];
  };
  TextBuffer literal;
  for (std::string_view format = print.format;; literal.clear()) {
    const std::optional<Conversion> conversion = next_conversion(format, literal);
    Piece& piece = pieces.emplace_back(Piece{std::string(literal.view())});
    if (!conversion) break;
    const char letter = conversion->letter;
    if (!conversion->is_integer() && letter != 's' && letter != 'p' && letter != 'c')
      fail("a conversion is not known");
    Substitution& substitution = piece.substitution.emplace(Substitution{*conversion});
    if (conversion->width_is_argument) substitution.width = argument();
    if (conversion->precision_is_argument) substitution.precision = argument();
    substitution.value = argument();
  }
  if (pieces.back().literal.empty()) pieces.pop_back();
  return pieces;
}

std::vector<Piece> raw_pieces(const Format& format, const std::vector<Piece>& pieces) {
  std::vector<Piece> raw;
  // trace-cmd searches on from its last find, round the end. A find in the very last piece ends
  // all searching.
  std::size_t next = 0;
  for (std::size_t i = format.common_fields; i < format.fields.size(); ++i) {
    const FormatField& field = format.fields[i];
    Piece piece = by_type(field);
    const bool searches = next < pieces.size() && !is_declared_array(field);
    for (std::size_t tried = 0; searches && tried < pieces.size(); ++tried) {
      const std::size_t at = (next + tried) % pieces.size();
      if (!shows(pieces[at], field)) continue;
      piece = {pieces[at].literal.ends_with("0x") ? "0x" : "", pieces[at].substitution};
      next = at + 1;
      break;
    }
    piece.literal = fmt::format(" {}={}", field.name, piece.literal);
    raw.push_back(std::move(piece));
  }
  return raw;
}

}  // namespace weft::kevent
