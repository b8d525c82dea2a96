#pragma once

#include <string>
#include <string_view>

#include "ctf/metadata.h"

// Plain field classes, and their TSDL. A plain class is one that CTF 1.8 can state as it is, with
// every field on a byte boundary: an integer, a 32- or 64-bit real, UTF-8 text, or a structure, an
// array or a variant of those. Its `location` has one step, the whole TSDL path.
namespace weft::ctf {

FieldClass plain_integer(std::uint64_t bits, bool is_signed = false);
FieldClass plain_structure();
FieldClass plain_string();
// Its length is yet to be given.
FieldClass plain_bytes();
void locate(FieldClass& type, const std::string& path);

// Appends `member` with a name like `wanted` that `parent` does not have yet. Returns that name.
std::string add_member(FieldClass& parent, FieldClass member, const std::string& wanted);
// Appends a hidden length for `member`, and then `member`.
void add_counted_member(FieldClass& parent, FieldClass member, const std::string& wanted);
inline constexpr std::uint64_t kHiddenLengthBits = 32;

// `name` with what an identifier cannot hold replaced, after an underscore that readers strip.
std::string escape_name(std::string_view name);
bool is_identifier(std::string_view name);
std::string quote(std::string_view text);

// `key := struct {...};` on lines of its own, or nothing for an absent scope.
std::string write_scope(std::string_view key, const FieldClass* root);
std::string write_event(const EventClass& event);

}  // namespace weft::ctf
