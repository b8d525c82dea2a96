#include "lttng/channels.h"

#include <algorithm>
#include <cstring>

#include "lttng/event.h"
#include "lttng/readers.h"
#include "probe/slow_path.h"
#include "ring/event_header.h"

namespace weft::lttng {
namespace {

Event& event_of(const abi::Context& context) {
  return *static_cast<Event*>(context.recorder);
}

template <class Word>
std::uint64_t load(const void* data) {
  Word word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

std::uint64_t load_number(const void* data, std::size_t size) {
  return size == 4   ? load<std::uint32_t>(data)
         : size == 8 ? load<std::uint64_t>(data)
         : size == 2 ? load<std::uint16_t>(data)
                     : load<std::uint8_t>(data);
}

int reserve_small(abi::Context* context) {
  Event& event = event_of(*context);
  context->low = context->high = context->size = 0;
  return is_recorded(event.site, event.text()) ? 0 : -1;
}

void write_small(abi::Context* context, const void* data, std::size_t size,
                 std::size_t /*alignment*/) {
  const std::uint64_t bits = load_number(data, size);
  const std::size_t at = context->size;
  context->size = at + size;
  if (at >= 8) {
    context->high |= bits << 8 * (at - 8);
    return;
  }
  context->low |= bits << 8 * at;
  if (at + size > 8) context->high = bits >> (64 - 8 * at);
}

void commit_small(abi::Context* context) {
  Event& event = event_of(*context);
  weft_write_small_(&event.site, context->low, context->high, context->size, event.small_types);
}

// The general channel keeps the fields as LTTng would without alignment, in the thread's room.

// One that is too big is counted as lost. Its pieces serve only to describe it.
void count_as_lost(Event& event) {
  weft_piece_ pieces[ring::Descriptions::kMostFields];
  for (std::size_t i = 0; i < event.field_count; ++i) pieces[i] = {.type = event.fields[i].type};
  weft_write_(&event.site, pieces, event.field_count, probe::kUnreadSize, 0);
}

int reserve_general(abi::Context* context) {
  Event& event = event_of(*context);
  if (!is_recorded(event.site, event.text())) return -1;
  context->next = context->start = this_reader().take(context->size);
  if (context->start != nullptr) return 0;
  count_as_lost(event);
  return -1;
}

// A provider whose lengths overflow may write more than it reserved. `next` is then null.
std::uint8_t* advance(abi::Context& context, std::size_t size) {
  std::uint8_t* const place = context.next;
  const bool fits =
      place != nullptr && size <= context.size - static_cast<std::size_t>(place - context.start);
  context.next = fits ? place + size : nullptr;
  return fits && size != 0 ? place : nullptr;
}

void write_general(abi::Context* context, const void* data, std::size_t size,
                   std::size_t /*alignment*/) {
  if (std::uint8_t* place = advance(*context, size)) std::memcpy(place, data, size);
}

void copy_padded(std::uint8_t* place, const char* text, std::size_t size, char padding) {
  const std::size_t length = strnlen(text, size);
  std::memcpy(place, text, length);
  if (length != size) std::memset(place + length, padding, size - length);
}

// As in LTTng, a string that has shrunk since it was measured is filled up with '#'.
void write_string(abi::Context* context, const char* text, std::size_t size) {
  std::uint8_t* place = advance(*context, size);
  if (place == nullptr) return;
  copy_padded(place, text, size - 1, '#');
  place[size - 1] = 0;
  // Another thread may have changed it during the copy, too.
  while (auto* nul = static_cast<std::uint8_t*>(std::memchr(place, 0, size - 1))) *nul = '#';
}

void write_padded_text(abi::Context* context, const char* text, std::size_t size) {
  if (std::uint8_t* place = advance(*context, size)) copy_padded(place, text, size, '\0');
}

// Moves `at` past the field. False if that is not there in full.
bool take_piece(const Event::Field& field, std::uint8_t*& at, const std::uint8_t* end,
                weft_piece_& piece) {
  const auto left = [&] { return static_cast<std::size_t>(end - at); };
  piece = {.type = field.type};
  std::size_t count = field.type <= WEFT_F64_ ? 1 : field.length;
  if (field.type == WEFT_TERMINATED_TEXT_) count = strnlen(reinterpret_cast<char*>(at), left()) + 1;
  if (field.length_size != 0) {
    if (field.length_size > left()) return false;
    piece.word = count = load_number(at, field.length_size);
    piece.word_size = sizeof(std::uint16_t);
    at += field.length_size;
  }
  if (count > left() || count * field.size > left()) return false;
  const std::size_t size = count * field.size;
  for (std::size_t i = 0; field.is_reversed && i < size; i += field.size)
    std::reverse(at + i, at + i + field.size);
  if (field.type <= WEFT_F64_) {
    piece.word = load_number(at, size);
    piece.word_size = field.size;
  } else {
    piece.data = at;
    piece.data_size = static_cast<std::uint32_t>(size);
  }
  at += size;
  return true;
}

bool send(Event& event, std::uint8_t* at, const std::uint8_t* end) {
  weft_piece_ pieces[ring::Descriptions::kMostFields];
  std::size_t size = 0;
  std::uint64_t empties = 0;
  for (std::size_t i = 0; i < event.field_count; ++i) {
    weft_piece_& piece = pieces[i];
    if (!take_piece(event.fields[i], at, end, piece)) return false;
    size += piece.word_size + piece.data_size;
    if (piece.type >= WEFT_TERMINATED_TEXT_ &&
        (piece.data_size == 0 || *static_cast<const char*>(piece.data) == 0)) {
      empties |= std::uint64_t{1} << i;
    }
  }
  if (at != end) return false;
  weft_write_(&event.site, pieces, event.field_count, size, static_cast<std::uint32_t>(empties));
  return true;
}

void commit_general(abi::Context* context) {
  Event& event = event_of(*context);
  if (context->next == nullptr || !send(event, context->start, context->next)) count_as_lost(event);
  this_reader().give_back(context->start);
}

constexpr abi::Session kSession;
constexpr abi::ChannelCommon kCommon{.session = &kSession};
constexpr abi::Operations kSmallOperations{
    .reserve = reserve_small, .commit = commit_small, .write = write_small};
constexpr abi::Operations kGeneralOperations{.reserve = reserve_general,
                                             .commit = commit_general,
                                             .write = write_general,
                                             .write_string = write_string,
                                             .write_padded_text = write_padded_text};

}  // namespace

constinit const abi::Channel kSmallChannel{.common = &kCommon, .operations = &kSmallOperations};
constinit const abi::Channel kGeneralChannel{.common = &kCommon, .operations = &kGeneralOperations};

}  // namespace weft::lttng
