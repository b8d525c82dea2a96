// <weft/dynamic.h>. It makes at run time the site and the draft that a macro has from the compiler.

#include <weft/detail/draft.h>
#include <weft/dynamic.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <span>

#include "probe/site_text.h"
#include "ring/labels.h"
#include "ring/segment.h"

#undef weft_is_on

// Followed by its text.
struct weft_event {
  weft_span_site_ site;
  bool is_span;
  std::uint8_t value_count;
  std::uint8_t types[WEFT_MOST_FIELDS + 1];

  char* text() { return reinterpret_cast<char*>(this + 1); }
};

namespace weft::probe {
namespace {

using Fields = std::span<const weft_field>;
static_assert(WEFT_MOST_FIELDS + 1 <= ring::Descriptions::kMostFields);

bool is_word(std::string_view word, std::string_view punctuation) {
  return !word.empty() && std::ranges::all_of(word, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           punctuation.find(c) != std::string_view::npos;
  });
}

bool is_event_name(const char* name) {
  const char* colon = name != nullptr ? std::strchr(name, ':') : nullptr;
  if (colon == nullptr) return false;
  const std::string_view group(name, colon - name);
  return group != "weft" && is_word(group, "_.-") && is_word(colon + 1, "_.-");
}

bool is_sound_field(const weft_field& field) {
  const bool is_array = field.type > WEFT_ARRAY_OF_;
  const int type = is_array ? field.type - WEFT_ARRAY_OF_ : field.type;
  const bool is_integer = type >= WEFT_I8_ && type <= WEFT_U64_;
  if (field.name == nullptr || !is_word(field.name, "_") || type < WEFT_I8_ ||
      type > (is_array ? WEFT_BOOL_ : WEFT_RAW_BYTES_) || type == WEFT_CSTRING_) {
    return false;
  }
  if (field.labels == nullptr) return field.is_hex == 0 || is_integer;
  return is_integer && !is_array && std::strchr(field.labels, ring::kNoteMark) == nullptr &&
         ring::LabelReader(field.labels).is_sound();
}

bool is_count(Fields fields) {
  return fields.size() == 1 && std::strcmp(fields[0].name, "value") == 0 &&
         (fields[0].type == WEFT_I64_ || fields[0].type == WEFT_F64_);
}

bool has_id(int kind) {
  return kind == WEFT_KIND_BEGIN || kind == WEFT_KIND_END;
}

std::size_t write_text(char* place, int kind, const char* name, int level, Fields fields) {
  SiteText text(place);
  text.add("ibBEc"[kind]).add(name);
  for (const weft_field& field : fields) text.add(' ').add(field.name);
  if (level != WEFT_NO_LEVEL) text.add_level(level);
  std::size_t index = has_id(kind) ? 1 : 0;
  for (const weft_field& field : fields) {
    if (field.is_hex != 0) text.add_note(index, ring::kHexNote);
    if (field.labels != nullptr) text.add_note(index, ring::kLabelsNote).add(field.labels);
    ++index;
  }
  return text.size();
}

weft_event* refuse(int error) {
  errno = error;
  return nullptr;
}

[[gnu::always_inline]] inline void add_values(weft_draft_& draft, const weft_event& event,
                                              const weft_value* values) {
  for (std::size_t i = 0; i < event.value_count; ++i) {
    const weft_value& value = values[i];
    const int type = event.types[i];
    if (type == WEFT_F32_) {
      weft_add_float_(&draft, type, static_cast<float>(value.d));
    } else if (type <= WEFT_POINTER_) {
      weft_add_scalar_(&draft, type, type == WEFT_BOOL_ ? value.u != 0 : value.u);
    } else {
      const weft_bytes_ bytes = weft_bytes_of_(value.bytes.data, value.bytes.size);
      // Only a begin or an end has a 33rd value, and `empties` has no bit for it.
      if (type == WEFT_STRING_VIEW_ && i < 32) {
        weft_add_text_(&draft, type, static_cast<const char*>(bytes.data), bytes.size);
      } else {
        weft_add_sequence_(&draft, type, bytes.data, bytes.size,
                           type > WEFT_ARRAY_OF_ ? weft_size_of_(type - WEFT_ARRAY_OF_) : 1);
      }
    }
  }
}

[[gnu::always_inline]] inline bool is_recorded(weft_event* event) {
  return event != nullptr && weft_is_on_(&event->site.begin, event->text()) != 0;
}

}  // namespace
}  // namespace weft::probe

using namespace weft::probe;

WEFT_API_ weft_event* weft_describe(int kind, const char* name, int level, const weft_field* first,
                                    size_t field_count) {
  if (field_count > WEFT_MOST_FIELDS) return refuse(E2BIG);
  if (first == nullptr && field_count != 0) return refuse(EINVAL);
  const Fields fields(first, field_count);
  if (kind < WEFT_KIND_EVENT || kind > WEFT_KIND_COUNTER || !is_event_name(name) ||
      level < WEFT_NO_LEVEL || level > weft::ring::kLastLevel ||
      !std::ranges::all_of(fields, is_sound_field) ||
      (kind == WEFT_KIND_COUNTER && !is_count(fields))) {
    return refuse(EINVAL);
  }
  const std::size_t size = write_text(nullptr, kind, name, level, fields);
  if (size > weft::ring::Descriptions::kLongestText) return refuse(E2BIG);
  auto* event = static_cast<weft_event*>(std::calloc(1, sizeof(weft_event) + size + 1));
  if (event == nullptr) return refuse(ENOMEM);
  write_text(event->text(), kind, name, level, fields);
  event->is_span = kind == WEFT_KIND_SPAN;
  if (has_id(kind)) event->types[event->value_count++] = WEFT_U64_;
  for (const weft_field& field : fields) event->types[event->value_count++] = field.type;
  return event;
}

WEFT_API_ void weft_forget(weft_event* event) {
  std::free(event);
}

WEFT_API_ int weft_is_on(weft_event* event) {
  return is_recorded(event);
}

WEFT_API_ int weft_write(weft_event* event, const weft_value* values) {
  if (!is_recorded(event) || event->is_span) return 0;
  weft_piece_ pieces[WEFT_MOST_FIELDS + 1];
  weft_draft_ draft{.pieces = pieces, .is_small = 1};
  add_values(draft, *event, values);
  return weft_send_(&event->site.begin, &draft) != 0;
}

WEFT_API_ weft_scope weft_enter(weft_event* span, const weft_value* values) {
  if (!is_recorded(span) || !span->is_span) return {};
  weft_piece_ pieces[WEFT_MOST_FIELDS];
  weft_draft_ draft{.pieces = pieces, .is_small = 1};
  add_values(draft, *span, values);
  weft_span_ open{.site = &span->site};
  weft_begin_span_(&open, &draft);
  return {open.begun.began, open.begun.outer};
}

WEFT_API_ void weft_leave(weft_event* span, weft_scope scope) {
  if (span != nullptr && scope.began != 0) weft_exit_span_(&span->site, scope.began, scope.outer);
}
