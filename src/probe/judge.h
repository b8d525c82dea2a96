#pragma once

#include <weft/detail/abi.h>

#include <algorithm>
#include <bit>

#include "probe/passed_spans.h"
#include "probe/process.h"
#include "probe/rseq.h"
#include "ring/comparison.h"

// Judging events by the conditions of -u and -x.
//
// A site's first event shows its fields' types, and the conditions that select it are then turned
// into Checks, in the library's own memory. In place of a class, its `id` gets a Mark, which leads
// to those and to a Judge. The events that pass are written through the Judge's own site.
//
// Checks and Judges never change within an epoch. They are handed out in a circle, at most half of
// it in one epoch, so a writer that has just seen its Mark's epoch is long gone when they come
// round again. If it is not, it may judge wrongly, but stays within the arrays and comes to an end.
namespace weft::probe {

struct Check {
  enum Kind : std::uint8_t {
    range,      // holds if ((value - low) & mask) <= width
    remainder,  // of the bits in `mask`, whose sign is the bit `width`, by `low`
    integer,
    integer_by_real,
    real,
    text,
    thread,  // `integer`, on the writer's vtid
    thread_by_real,
  };
  // Where judging goes on: to a verdict, or to a Check before the present one.
  enum Target : std::uint16_t { reject, accept, first };

  // Except in the first two kinds: the constant's bits or address; its sign or size; and the
  // field's type.
  std::uint64_t low;
  std::uint64_t width;
  std::uint64_t mask;
  std::uint16_t if_false;
  std::uint16_t if_true;
  Kind kind;
  ring::Operator op;
  std::uint8_t field;
  std::uint8_t shift : 7;  // its place among small fields, in bits
  bool straddles : 1;      // their two words
};

// What the site is to a span with an id.
enum class Role : std::uint8_t { none, begin, end, resume };

struct alignas(64) Judge {
  weft_site_ site;
  std::uintptr_t spans;  // a handle of PassedSpans
  std::uint64_t salt;
};

inline constexpr std::uint32_t kCheckCount = 2048;
inline constexpr std::uint32_t kJudgeCount = 1024;
[[gnu::visibility("hidden")]] extern Check checks[kCheckCount];
[[gnu::visibility("hidden")]] extern Judge judges[kJudgeCount];

// From the top: a set bit, which no class has; the epoch; the role; the Judge; the first Check.
struct Mark {
  std::uint64_t word;

  static std::uint64_t top_for(std::uint64_t epoch) { return std::uint64_t{1} << 39 | epoch; }
  static Mark of(std::uint64_t epoch, Role role, std::uint32_t judge, std::uint32_t entry) {
    return {top_for(epoch) << 24 | static_cast<std::uint32_t>(role) << 22 | judge << 12 | entry};
  }
  static Mark in(const weft_site_& site) { return {__atomic_load_n(&site.id, __ATOMIC_ACQUIRE)}; }

  bool exists() const { return word >> 63 != 0; }
  bool is_current() const {
    return word >> 24 == top_for(current_epoch->load(std::memory_order_relaxed));
  }
  Role role() const { return static_cast<Role>(word >> 22 & 3); }
  Judge& judge() const { return judges[(word >> 12) % kJudgeCount]; }
  std::uint32_t entry() const { return word % kCheckCount; }
};

// If it only looks unmarked, the fast path finds no class there, and the slow path judges.
inline bool is_marked(const weft_site_& site) {
  return Mark{__atomic_load_n(&site.id, __ATOMIC_RELAXED)}.exists();
}

// The two forms in which an event's fields come.
struct SmallValues {
  std::uint64_t low, high;

  std::uint64_t word(const Check& check) const {
    if (check.straddles) [[unlikely]]
      return low >> check.shift % 64 | high << (64 - check.shift) % 64;
    return (check.shift < 64 ? low : high) >> check.shift % 64;
  }
  const weft_piece_* piece(const Check&) const { return nullptr; }
  std::uint64_t id() const { return low; }
};

struct PieceValues {
  const weft_piece_* pieces;
  std::size_t count;

  std::uint64_t word(const Check& check) const {
    return check.field < count ? pieces[check.field].word : 0;
  }
  const weft_piece_* piece(const Check& check) const {
    return check.field < count ? &pieces[check.field] : nullptr;
  }
  std::uint64_t id() const { return count != 0 ? pieces[0].word : 0; }
};

inline bool is_in_range(const Check& check, std::uint64_t word) {
  return ((word - check.low) & check.mask) <= check.width;
}

// Of a real. Its constant has been rounded to the field's precision.
inline bool holds_for_real(const Check& check, std::uint64_t word) {
  const double value = check.mask == WEFT_F64_
                           ? std::bit_cast<double>(word)
                           : std::bit_cast<float>(static_cast<std::uint32_t>(word));
  return ring::compare(check.op, value, std::bit_cast<double>(check.low));
}

inline bool has_remainder(const Check& check, std::uint64_t word) {
  const std::uint64_t size = ((word & check.width) != 0 ? -word : word) & check.mask;
  return size % std::max<std::uint64_t>(check.low, 1) != 0;
}

// The usual ways to fail, with no call. False means that judge() has to say.
template <class Values>
[[gnu::always_inline]] inline bool is_plainly_rejected(Mark mark, Values values) {
  if (!mark.is_current()) return false;
  std::size_t at = mark.entry();
  while (at >= Check::first) {
    const Check& check = checks[at];
    const std::uint64_t word = values.word(check);
    if (check.kind == Check::range) [[likely]] {
      at = is_in_range(check, word) ? check.if_true : check.if_false;
    } else if (check.kind == Check::text && check.op == ring::Operator::equal &&
               check.mask < WEFT_TERMINATED_TEXT_ && word != check.width) {
      at = check.if_false;
    } else if (check.kind == Check::real) {
      at = holds_for_real(check, word) ? check.if_true : check.if_false;
    } else if (check.kind == Check::remainder) {
      at = has_remainder(check, word) ? check.if_true : check.if_false;
    } else {
      return false;
    }
  }
  if (at != Check::reject) return false;
  return mark.role() == Role::none ||
         PassedSpans(mark.judge().spans, mark.judge().salt, values.id()).is_surely_absent();
}

// For a site with a Mark: the site to write the event through, or null if it is left out. That is
// `site` itself, without its Mark, if the epoch has changed.
weft_site_* judge(weft_site_& site, SmallValues values);
weft_site_* judge(weft_site_& site, PieceValues values);

// Whether a site that the session selects is to record the event. It leaves the site off if it
// never will, and with a Mark if that depends on the fields.
enum class Ruling : std::uint8_t { rejected, accepted_this_time, always_accepted };
Ruling judge_slowly(const SessionUse& session, weft_site_& site, char kind, Pieces fields);

inline bool is_of_judge(const weft_site_& site) {
  return reinterpret_cast<std::uintptr_t>(&site) - reinterpret_cast<std::uintptr_t>(judges) <
         sizeof judges;
}

}  // namespace weft::probe
