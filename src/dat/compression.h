#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace weft::dat {

enum class Compression : std::uint8_t { none, zstd, zlib };

std::string_view name_of(Compression compression);
std::optional<Compression> compression_named(std::string_view name);
// The library's version, which a file's header records.
std::string_view version_of(Compression compression);

// Appends one block: a zstd frame or a zlib stream.
void compress(Compression compression, Bytes plain, std::string& out);

// Returns false unless `block` is intact and fills `plain` exactly.
bool decompress(Compression compression, Bytes block, std::span<std::uint8_t> plain);

}  // namespace weft::dat
