#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "ctf/metadata.h"
#include "ctf/tsdl_lexer.h"

namespace weft::ctf {

// The right side of `key = value;`. The accessors throw if it has another form.
struct Attribute {
  std::string key;
  std::string text;  // of a string or a dotted name; a number in decimal
  std::optional<__int128> number;

  static Attribute read(std::string key, TsdlLexer& lexer);
  std::uint64_t as_unsigned() const;
  std::int64_t as_signed() const;
  bool as_boolean() const;
  // Unset for `native`.
  std::optional<std::endian> as_byte_order() const;
};

// Parses TSDL's type specifiers and declarations, and keeps their lexically scoped names.
class TsdlTypes {
 public:
  // Array lengths may name entries of `metadata`'s environment.
  TsdlTypes(TsdlLexer& lexer, const Metadata& metadata) : lexer_(lexer), metadata_(metadata) {}

  // Names declared while it lives are then forgotten.
  class NameScope {
   public:
    explicit NameScope(TsdlTypes& types) : types_(types) { types_.names_.emplace_back(); }
    NameScope(const NameScope&) = delete;
    ~NameScope() { types_.names_.pop_back(); }

   private:
    TsdlTypes& types_;
  };

  // Parses a typealias, a typedef or a named type with its `;`, if one comes next.
  bool accept_declaration();
  // Parses a type that no field name follows.
  FieldClass type() { return specifier(0, false); }
  bool over_budget() const { return budget_.exhausted(); }

 private:
  bool accept_alias(int depth);
  FieldClass specifier(int depth, bool name_follows);
  FieldClass keyword_type(int depth);
  std::string alias_name(bool name_follows);
  FieldClass declarator(FieldClass type, int depth);
  FieldClass array_of(FieldClass element, const Attribute& length);
  FieldClass scalar(FieldClass::Kind kind);
  FieldClass enumeration(int depth);
  std::vector<Mapping> enumerators();
  FieldClass compound(FieldClass::Kind kind, int depth);
  void members(FieldClass& parent, int depth);
  void define(const std::string& name, const FieldClass& type);
  FieldClass look_up(const std::string& name, int depth);

  TsdlLexer& lexer_;
  const Metadata& metadata_;
  ClassBudget budget_;
  std::vector<std::unordered_map<std::string, FieldClass>> names_{1};
};

}  // namespace weft::ctf
