#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "event/event_type.h"

// What ties a scoped span to a span with an id.
namespace weft {

// WEFT_RESUME(NAME, ID) is a scoped span whose name is NAME with this ending, and whose `id` is ID.
inline constexpr std::string_view kResumeSuffix = ".resume";

inline bool is_resume(std::string_view name) {
  return name.ends_with(kResumeSuffix);
}

// The id of a WEFT_BEGIN or a WEFT_END, or else an integer field named `id`.
inline std::optional<std::uint64_t> request_id_of(const Event& event) {
  const Field* field = event.type->find_field(Field::Role::span_id);
  if (field == nullptr) field = event.type->find_field("id");
  if (field == nullptr) return std::nullopt;
  std::string scratch;
  const Value id = event.type->read(event, *field, scratch);
  const bool is_integer = id.type >= Value::Type::signed_integer && id.type <= Value::Type::pointer;
  return is_integer ? std::optional(id.bits) : std::nullopt;
}

}  // namespace weft
