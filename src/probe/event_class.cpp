#include "probe/event_class.h"

#include <cstring>

#include "probe/describe.h"
#include "ring/notes.h"

namespace weft::probe {
namespace {

constinit std::atomic<std::uint32_t> last_place{0};

// Where the site can keep one more pattern; null if nowhere.
std::uint64_t* free_word(weft_site_& site, std::uint64_t first_id) {
  const auto is_free = [first_id](const std::uint64_t& word) {
    return !EventClass{__atomic_load_n(&word, __ATOMIC_RELAXED) & kIdBits}.is_of(first_id);
  };
  if (is_free(site.ids_with_empties[0])) return &site.ids_with_empties[0];
  std::uint64_t tagged = __atomic_load_n(&site.ids_with_empties[1], __ATOMIC_RELAXED);
  std::uint64_t place = tagged >> 48;
  if (place == 0) {
    if (last_place.load() >= kSitesWithMorePatterns) return nullptr;
    place = last_place.fetch_add(1) + 1;
    if (place >= kSitesWithMorePatterns ||
        !__atomic_compare_exchange_n(&site.ids_with_empties[1], &tagged, tagged | place << 48,
                                     false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      return nullptr;
    }
  }
  for (std::uint64_t& word : more_patterns[place % kSitesWithMorePatterns]) {
    if (is_free(word)) return &word;
  }
  return nullptr;
}

// The tracepoint's processes share its kPlainPatterns, and each that is taken is listed.
bool take_plain_pattern(const ring::DescriptionTable& table, ring::Shape tagged) {
  // The kind moves into the types, so that a begin and an end of one name do not share theirs.
  std::uint8_t types[ring::Descriptions::kMostFields];
  std::memcpy(types, tagged.types, tagged.field_count);
  types[0] = tagged.kind;
  tagged.types = types;
  for (tagged.kind = '1'; tagged.kind < '1' + kPlainPatterns; ++tagged.kind) {
    if (table.list(tagged)) return true;
  }
  return false;
}

}  // namespace

constinit std::uint64_t more_patterns[kSitesWithMorePatterns][kPlainPatterns - 1] = {};

EventClass describe_class(const Session& session, weft_site_& site, char kind,
                          const char* more_text, Pieces fields, std::uint32_t empties) {
  const ring::DescriptionTable table = descriptions_of(session);
  std::uint8_t types[ring::Descriptions::kMostFields];
  const auto count = static_cast<std::size_t>(fields.end - fields.begin);
  for (std::size_t i = 0; i < count; ++i)
    types[i] = fields.begin[i].type + (std::uint64_t{empties} >> i & 1) * WEFT_EMPTY_;
  const char* text = __atomic_load_n(&site.text, __ATOMIC_RELAXED);
  const bool takes_notes = session.layout.takes_tagged_text >= ring::kTakesNotes;
  const std::size_t text_size = kind == 'e'   ? name_size(text)
                                : takes_notes ? std::strlen(text + 1)
                                              : ring::size_without_notes(text) - 1;
  const ring::Shape plain{kind, text + 1, text_size, more_text, types, count};
  if (empties == 0) {
    const std::uint64_t id = session.first_id + table.find_or_add(plain);
    if (kind == 'e') {
      auto* span = reinterpret_cast<weft_span_site_*>(reinterpret_cast<char*>(&site) -
                                                      offsetof(weft_span_site_, end));
      __atomic_store_n(&span->longest, longest_allowed(session, text), __ATOMIC_RELAXED);
    }
    __atomic_store_n(&site.id, id, __ATOMIC_RELEASE);
    return {id};
  }

  std::uint8_t tagged_types[ring::Descriptions::kMostFields];
  for (std::size_t i = 0; i < count; ++i)
    tagged_types[i] = fields.begin[i].type + (is_text(fields.begin[i]) ? ring::kTaggedText : 0);
  ring::Shape tagged = plain;
  tagged.types = tagged_types;

  std::uint64_t* word = empties <= 0xffff ? free_word(site, session.first_id) : nullptr;
  if (session.layout.takes_tagged_text == 0 ||
      (word != nullptr &&
       (table.find(plain) != ring::kUndescribedId || take_plain_pattern(table, tagged)))) {
    const std::uint64_t id = session.first_id + table.find_or_add(plain);
    if (word != nullptr)
      __atomic_store_n(word, std::uint64_t{empties} << 48 | id, __ATOMIC_RELEASE);
    return {id};
  }
  // An earlier session's pattern there would keep such events from the fast path.
  if (word != nullptr) __atomic_store_n(word, 0, __ATOMIC_RELAXED);
  const std::uint64_t id = session.first_id + table.find_or_add(tagged);
  const std::uint64_t place = __atomic_load_n(&site.ids_with_empties[1], __ATOMIC_RELAXED) >> 48;
  __atomic_store_n(&site.ids_with_empties[1], place << 48 | id, __ATOMIC_RELEASE);
  return {id, true};
}

}  // namespace weft::probe
