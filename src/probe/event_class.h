#pragma once

#include "probe/rseq.h"
#include "ring/description_table.h"

// Which of a tracepoint's classes an event has, and how its site remembers them.
//
// babeltrace2 2.0 prints an empty string as the last text that the field had in that class. So
// events without an empty string have one class, and the first kPlainPatterns patterns of empty
// strings that a recording sees have one each. All other patterns share one class, in which a tag
// before each string selects between two fields. That is kept for last because babeltrace2 prints
// the tags too.
//
// Each of a site's words stands alone: its low 48 bits are an id plus Session::first_id.
//
//   id                   no empty strings
//   ids_with_empties[0]  one pattern, which is in the top 16 bits
//   ids_with_empties[1]  the tagged class; the top 16 bits are the site's place in more_patterns
namespace weft::probe {

inline constexpr int kPlainPatterns = 3;
inline constexpr std::uint64_t kIdBits = (std::uint64_t{1} << 48) - 1;

// Further words like ids_with_empties[0], for the sites that need them first. Place 0 stays empty.
inline constexpr std::uint32_t kSitesWithMorePatterns = 1024;
[[gnu::visibility(
    "hidden")]] extern std::uint64_t more_patterns[kSitesWithMorePatterns][kPlainPatterns - 1];

struct EventClass {
  std::uint64_t id;  // plus Session::first_id
  bool is_tagged = false;
  bool is_kept = false;  // by --keep

  bool is_of(std::uint64_t first_id) const { return id - first_id <= 0xffff; }
};

// The class, if the site knows it in that session; else one that is not is_of() the session.
inline EventClass known_class(const weft_site_& site, std::uint32_t empties,
                              std::uint64_t first_id) {
  if (empties == 0) return {__atomic_load_n(&site.id, __ATOMIC_ACQUIRE)};
  const std::uint64_t tagged = __atomic_load_n(&site.ids_with_empties[1], __ATOMIC_ACQUIRE);
  const std::uint64_t* more = more_patterns[(tagged >> 48) % kSitesWithMorePatterns];
  for (const std::uint64_t* word : {&site.ids_with_empties[0], &more[0], &more[1]}) {
    const std::uint64_t value = __atomic_load_n(word, __ATOMIC_ACQUIRE);
    if (const EventClass plain{value & kIdBits}; value >> 48 == empties && plain.is_of(first_id))
      return plain;
  }
  return {tagged & kIdBits, true};
}

// Finds or adds the class in the segment, and has the site remember it. Its id stands for
// ring::kUndescribedId if the table is full. `kind` and `more_text` are as in ring::Shape.
EventClass describe_class(const Session& session, weft_site_& site, char kind,
                          const char* more_text, Pieces fields, std::uint32_t empties);

inline weft_span_site_& span_site_of(weft_site_& end) {
  return *reinterpret_cast<weft_span_site_*>(reinterpret_cast<char*>(&end) -
                                             offsetof(weft_span_site_, end));
}

inline bool is_text(const weft_piece_& piece) {
  return piece.type == WEFT_CSTRING_ || piece.type == WEFT_STRING_VIEW_;
}

// An event's fields as the tagged class has them.
class TaggedFields {
 public:
  TaggedFields(Pieces fields, std::size_t size, std::uint32_t empties) : size_(size) {
    for (const weft_piece_* from = fields.begin; from != fields.end; ++from, empties >>= 1) {
      weft_piece_& piece = pieces_[count_++] = *from;
      if (!is_text(piece)) continue;
      piece.word = piece.word << 8 | (empties & 1);
      ++piece.word_size;
      ++size_;
    }
  }

  Pieces pieces() const { return {pieces_, pieces_ + count_}; }
  std::size_t size() const { return size_; }

 private:
  weft_piece_ pieces_[ring::Descriptions::kMostFields];
  std::size_t count_ = 0;
  std::size_t size_;
};

}  // namespace weft::probe
