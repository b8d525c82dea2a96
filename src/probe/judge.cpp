#include "probe/judge.h"

#include <weft/detail/draft.h>

#include <bit>
#include <cstring>

#include "probe/describe.h"
#include "probe/site_checks.h"
#include "probe/thread.h"
#include "ring/event_header.h"
#include "ring/filters.h"

namespace weft::probe {
namespace {

using ring::Operator;

// Hands out places in a circle, at most half of them in one epoch.
template <std::uint32_t kFirst, std::uint32_t kEnd>
class Circle {
 public:
  static constexpr std::uint32_t kFull = UINT32_MAX;

  std::uint32_t take(std::uint64_t epoch, std::uint32_t count) {
    constexpr std::uint32_t kHalf = (kEnd - kFirst) / 2;
    for (std::uint64_t old = state_.load();;) {
      if (old >> 16 > epoch) return kFull;
      const bool is_new = old >> 16 != epoch;
      const std::uint32_t half = (old >> 15 & 1) ^ is_new;
      const std::uint32_t used = is_new ? 0 : old & 0x7fff;
      if (used + count > kHalf) return kFull;
      if (state_.compare_exchange_weak(old, epoch << 16 | half << 15 | (used + count)))
        return kFirst + half * kHalf + used;
    }
  }

 private:
  std::atomic<std::uint64_t> state_{0};
};

constinit Circle<Check::first, kCheckCount> check_places;
constinit Circle<0, kJudgeCount> judge_places;

bool holds_for_text(const Check& check, const weft_piece_& piece) {
  const std::string_view constant(reinterpret_cast<const char*>(check.low), check.width);
  std::string_view text(static_cast<const char*>(piece.data), piece.data_size);
  // LTTng's texts end at their first NUL.
  if (piece.type >= WEFT_TERMINATED_TEXT_)
    text = {text.data(), std::min(text.size(), text.find('\0'))};
  if (piece.type == WEFT_CSTRING_ &&
      text == std::string_view(WEFT_NULL_TEXT_, sizeof WEFT_NULL_TEXT_)) {
    return false;
  }
  const bool is_like =
      check.op <= Operator::not_equal ? text == constant : ring::automaton_matches(constant, text);
  return is_like != ring::asks_for_difference(check.op);
}

std::uint32_t own_vtid() {
  if (this_thread.epoch == current_epoch->load(std::memory_order_relaxed))
    return ring::vtid_in(this_thread.word);
  const ErrnoKeeper keeper;
  const SessionUse session;
  return session ? ring::vtid_in(meet_thread(session).word) : 0;
}

bool holds(const Check& check, std::uint64_t word, const weft_piece_* piece) {
  if (check.kind == Check::range) return is_in_range(check, word);
  if (check.kind == Check::text) return piece != nullptr && holds_for_text(check, *piece);
  if (check.kind == Check::real) return holds_for_real(check, word);
  if (check.kind == Check::remainder) return has_remainder(check, word);
  const auto real = std::bit_cast<double>(check.low);
  const int type = static_cast<int>(check.mask % 16);
  if (check.kind >= Check::thread) word = own_vtid();
  const bool is_signed = type <= WEFT_I64_;
  const std::size_t spare = (64 - 8 * weft_size_of_(type)) % 64;
  word = is_signed ? static_cast<std::int64_t>(word << spare) >> spare : word << spare >> spare;
  return ring::holds_for_integer(
      check.op, word, is_signed, check.kind == Check::integer || check.kind == Check::thread,
      check.width != 0 ? -__int128{check.low} : __int128{check.low}, real);
}

// `is_intact` says whether the Check that was last copied can be believed.
template <class Values, class IsIntact>
bool passes(const Check* all, std::uint32_t at, Values values, IsIntact is_intact) {
  while (at >= Check::first) {
    const Check check = all[at];
    std::atomic_thread_fence(std::memory_order_acquire);
    if (!is_intact()) return false;
    at = holds(check, values.word(check), values.piece(check)) ? check.if_true : check.if_false;
  }
  return at == Check::accept;
}

// The verdict on an event of a span with an id, given that on its own fields.
bool follow_span(Role role, const PassedSpans& span, bool has_passed) {
  if (role == Role::end) return span.remove();
  if (role == Role::resume) return span.may_be_there();
  if (!has_passed) {
    // An earlier span with this id never ended, and the next end is not its.
    span.remove();
  } else if (!span.add()) {
    if (const SessionUse session{}) session->header().has_stray_ends.store(1);
  }
  return has_passed;
}

template <class Values>
weft_site_* judge_by_mark(weft_site_& site, Values values) {
  Mark mark = Mark::in(site);
  if (!mark.exists()) return &site;
  Judge& own = mark.judge();
  bool passed = passes(checks, mark.entry(), values, [mark] { return mark.is_current(); });
  if (!mark.is_current()) {
    __atomic_compare_exchange_n(&site.id, &mark.word, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return &site;
  }
  if (mark.role() != Role::none)
    passed = follow_span(mark.role(), {own.spans, own.salt, values.id()}, passed);
  return passed ? &own.site : nullptr;
}

std::uint64_t salt_of(const SessionUse& session, std::string_view span) {
  meet_thread(session);
  std::uint64_t salt = 0xcbf29ce484222325;  // FNV-1a
  const auto mix = [&salt](std::uint64_t part) { salt = (salt ^ part) * 0x100000001b3; };
  mix(static_cast<std::uint32_t>(process->wiped->identity.load()));
  for (const char c : span) mix(static_cast<std::uint8_t>(c));
  return salt;
}

// Without room, the site is judged slowly each time.
void leave_mark(weft_site_& site, std::uint64_t epoch, const SiteChecks& made, const Judge& own) {
  const std::uint32_t first = check_places.take(epoch, made.count - Check::first);
  if (first == check_places.kFull) return;
  const std::uint32_t place = judge_places.take(epoch, 1);
  if (place == judge_places.kFull) return;
  const auto moved = [first](std::uint32_t target) {
    return static_cast<std::uint16_t>(target < Check::first ? target
                                                            : target - Check::first + first);
  };
  for (std::uint32_t i = Check::first; i < made.count; ++i) {
    Check check = made.checks[i];
    check.if_false = moved(check.if_false);
    check.if_true = moved(check.if_true);
    checks[moved(i)] = check;
  }
  judges[place] = own;
  __atomic_store_n(&site.id, Mark::of(epoch, made.role, place, moved(made.entry)).word,
                   __ATOMIC_RELEASE);
}

}  // namespace

constinit Check checks[kCheckCount] = {};
constinit Judge judges[kJudgeCount] = {};

weft_site_* judge(weft_site_& site, SmallValues values) {
  return judge_by_mark(site, values);
}

weft_site_* judge(weft_site_& site, PieceValues values) {
  return judge_by_mark(site, values);
}

Ruling judge_slowly(const SessionUse& session, weft_site_& site, char kind, Pieces fields) {
  const char* text = __atomic_load_n(&site.text, __ATOMIC_RELAXED);
  const SiteChecks made(*session, text, kind, fields);
  if (made.role == Role::none && made.entry == Check::accept) return Ruling::always_accepted;
  if (made.role == Role::none && made.entry == Check::reject) {
    std::uint64_t on = session->layout.token + 1;
    __atomic_compare_exchange_n(&site.seen, &on, on - 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return Ruling::rejected;
  }
  const ring::Layout& layout = session->layout;
  const Judge own{
      .site = {.text = text},
      .spans = PassedSpans::handle_of(session->base + layout.spans_offset(), layout.span_slots()),
      .salt = made.role != Role::none ? salt_of(session, made.name) : 0};
  if (!Mark::in(site).is_current()) leave_mark(site, session.epoch(), made, own);

  const PieceValues values{fields.begin, static_cast<std::size_t>(fields.end - fields.begin)};
  bool passed = passes(made.checks, made.entry, values, [] { return true; });
  if (made.role != Role::none)
    passed = follow_span(made.role, {own.spans, own.salt, values.id()}, passed);
  return passed ? Ruling::accepted_this_time : Ruling::rejected;
}

}  // namespace weft::probe
