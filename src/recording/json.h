#pragma once

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace weft {

using Json = nlohmann::json;

// The library casts a real of any size to the integer that is asked for. So a real that is not the
// value of one of `real_keys` becomes null here, and reading that as a number throws.
inline Json parse_json(std::string_view text,
                       std::initializer_list<std::string_view> real_keys = {}) {
  Json whole = Json::parse(text);
  for (std::vector<Json*> parents{&whole}; !parents.empty();) {
    Json& parent = *parents.back();
    parents.pop_back();
    for (auto child = parent.begin(); child != parent.end(); ++child) {
      if (child->is_structured()) parents.push_back(&*child);
      if (!child->is_number_float()) continue;
      if (!parent.is_object() || std::ranges::count(real_keys, child.key()) == 0) *child = nullptr;
    }
  }
  return whole;
}

}  // namespace weft
