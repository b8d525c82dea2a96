#pragma once

#include <string>
#include <string_view>

namespace weft::symbols {

// A function as people say it, such as "Cache::get": demangled, and without its parameters, return
// type, template arguments, version, or the suffix of a compiler's clone.
std::string short_name(std::string_view symbol);

// The same of a name that is not mangled.
std::string shorten(std::string_view name);

}  // namespace weft::symbols
