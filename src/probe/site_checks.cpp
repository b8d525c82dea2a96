#include "probe/site_checks.h"

#include <weft/detail/draft.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "probe/describe.h"
#include "probe/event_class.h"
#include "ring/helper_events.h"

namespace weft::probe {
namespace {

using ring::Constant;
using ring::Filters;
using ring::Operator;

void note(Filters::Test& test, Filters::Finding finding) {
  if ((__atomic_load_n(&test.findings, __ATOMIC_RELAXED) & finding) == 0)
    __atomic_fetch_or(&test.findings, finding, __ATOMIC_RELAXED);
}

// The recorder puts '_' for what cannot be in a field's name.
bool is_recorded_as(char given, char recorded) {
  const bool is_plain = (given >= '0' && given <= '9') || (given >= 'a' && given <= 'z') ||
                        (given >= 'A' && given <= 'Z');
  return recorded == (is_plain ? given : '_');
}

bool is_whole_number(int type) {
  return (type >= WEFT_I8_ && type <= WEFT_U64_) || type == WEFT_BOOL_ || type == WEFT_POINTER_;
}

}  // namespace

SiteChecks::SiteChecks(const Session& session, const char* site_text, char kind, Pieces fields)
    : name(site_text + 1, name_size(site_text)),
      table_(filters_of(session)),
      site_text_(site_text),
      kind_(kind),
      fields_(fields) {
  if (ring::is_helper_event(name)) return;
  // A WEFT_RESUME goes with the span that it is for.
  const std::string_view resumed = span_of_resume(name);
  const bool is_resume = kind == 'b' && !resumed.empty() && fields.end - fields.begin == 1 &&
                         fields.begin->type == WEFT_U64_ && table_.selecting(resumed) != 0;
  if (is_resume) name = resumed;

  const bool is_included = is_selected(session, site_text, Choice::by_globs);
  const std::uint32_t selecting = table_.selecting(name);
  const std::span<Filters::Filter> filters = table_.filters();
  for (std::size_t i = 0; i < filters.size(); ++i) {
    if ((selecting >> i & 1) != 0 && filters[i].matched == 0) filters[i].matched = 1;
  }
  const std::uint32_t excluding = selecting & table_.those_that(true);
  const std::uint32_t including = selecting & ~excluding;

  if (!is_resume) {
    for (std::size_t i = 0; i < filters.size(); ++i) {
      if ((excluding >> i & 1) != 0) entry = add_filter(i, entry, Check::reject);
    }
    const Target if_included = entry;
    if (!is_included) entry = Check::reject;
    for (std::size_t i = 0; i < filters.size(); ++i) {
      if ((including >> i & 1) != 0) entry = add_filter(i, entry, if_included);
    }
  }
  if (excluding == 0 && (is_included || including == 0)) return;
  role = is_resume ? Role::resume : kind == 'B' ? Role::begin : kind == 'E' ? Role::end : role;
  // Their own fields have no say.
  if (role == Role::end || role == Role::resume) {
    entry = Check::reject;
    count = Check::first;
  }
}

SiteChecks::Target SiteChecks::add_filter(std::size_t index, Target if_fails, Target if_holds) {
  Target targets[Filters::first_test + Filters::kMostTests] = {if_fails, if_holds};
  const auto target = [&](std::size_t shared) {
    return shared < std::size(targets) ? targets[shared] : if_fails;
  };
  const std::span<Filters::Test> tests = table_.tests();
  for (std::size_t i = 0; i < tests.size(); ++i) {
    if (tests[i].filter != index) continue;
    targets[Filters::first_test + i] =
        add_test(tests[i], target(tests[i].if_false), target(tests[i].if_true));
  }
  const std::span<const Filters::Filter> filters = table_.filters();
  return index < filters.size() ? target(filters[index].entry) : if_fails;
}

const weft_piece_* SiteChecks::find_field(std::string_view wanted) const {
  if (kind_ == 'p') return nullptr;
  const bool has_id = (kind_ == 'B' || kind_ == 'E') && fields_.begin != fields_.end;
  const char* at = site_text_ + 1 + name_size(site_text_);
  for (const weft_piece_* field = fields_.begin + has_id; field != fields_.end && *at == ' ';
       ++field) {
    const std::string_view own(at + 1, name_size(at));
    if (std::ranges::equal(own, wanted, is_recorded_as)) return field;
    at += 1 + own.size();
  }
  return has_id && wanted == "span_id" ? fields_.begin : nullptr;
}

SiteChecks::Target SiteChecks::add_test(Filters::Test& shared, Target if_false, Target if_true) {
  const Filters::Test test = shared;
  const std::string_view wanted = table_.at(test.field);
  const weft_piece_* const field = find_field(wanted);
  const bool is_of_thread = field == nullptr && wanted == "vtid";
  if (field == nullptr && !is_of_thread) {
    if (kind_ == 'B') note(shared, Filters::not_in_begin);
    return if_false;
  }
  const int type = is_of_thread ? int{WEFT_U32_} : field->type;
  const bool is_real = type == WEFT_F32_ || type == WEFT_F64_;
  const bool wants_text = test.constant == Constant::text;
  const bool has_text = !is_of_thread && (is_text(*field) || type >= WEFT_TERMINATED_TEXT_);
  const bool fits = wants_text ? has_text : is_real || is_whole_number(type);
  note(shared, kind_ == 'E' ? Filters::in_end : fits ? Filters::fits : Filters::misfits);
  if (!fits)
    return is_whole_number(type) && ring::asks_for_difference(test.op) ? if_true : if_false;

  Check check{.low = std::bit_cast<std::uint64_t>(test.real),
              .mask = static_cast<std::uint64_t>(type),
              .op = test.op};
  for (const weft_piece_* before = fields_.begin; !is_of_thread && before != field; ++before) {
    ++check.field;
    check.shift = (check.shift + 8 * before->word_size) % 128;
  }
  check.straddles = check.shift < 64 && !is_of_thread && check.shift + 8 * field->word_size > 64;
  if (wants_text) {
    const std::string_view text = table_.at(test.text);
    check.kind = Check::text;
    check.low = reinterpret_cast<std::uintptr_t>(text.data());
    check.width = text.size();
  } else if (is_real) {
    check.kind = Check::real;
    if (type == WEFT_F32_)
      check.low = std::bit_cast<std::uint64_t>(double{static_cast<float>(test.real)});
  } else if (test.constant == Constant::real) {
    check.kind = is_of_thread ? Check::thread_by_real : Check::integer_by_real;
  } else {
    check.kind = is_of_thread ? Check::thread : Check::integer;
    check.low = test.magnitude;
    check.width = test.is_negative;
    if (!is_of_thread) return add_whole(check, type, test.whole(), if_false, if_true);
  }
  return add(check, if_false, if_true);
}

// Makes one of the quick kinds of it if it can.
SiteChecks::Target SiteChecks::add_whole(Check check, int type, __int128 constant, Target if_false,
                                         Target if_true) {
  const bool is_signed = type <= WEFT_I64_;
  const std::uint64_t all = UINT64_MAX >> (64 - 8 * weft_size_of_(type));
  const __int128 least = is_signed ? -__int128{all / 2} - 1 : 0;
  __int128 from = least;
  __int128 to = least + all;
  std::uint64_t mask = all;
  constant = ring::constant_for(check.op, is_signed, constant);
  switch (check.op) {
    case Operator::not_equal:
      std::swap(if_false, if_true);
      [[fallthrough]];
    case Operator::equal:
      from = std::max(from, constant);
      to = std::min(to, constant);
      break;
    case Operator::less:
    case Operator::less_or_equal:
      to = std::min(to, constant - (check.op == Operator::less));
      break;
    case Operator::greater:
    case Operator::greater_or_equal:
      from = std::max(from, constant + (check.op == Operator::greater));
      break;
    case Operator::bit_and:
      // The bits above a signed field's own are copies of its sign.
      mask = static_cast<std::uint64_t>(constant);
      mask = (mask & all) | (is_signed && mask > all ? all / 2 + 1 : 0);
      from = to = 0;
      std::swap(if_false, if_true);
      break;
    case Operator::remainder:
      check.kind = Check::remainder;
      check.width = is_signed ? all / 2 + 1 : 0;
      check.mask = all;
      [[fallthrough]];
    default:
      return add(check, if_false, if_true);
  }
  if (from > to) return if_false;
  check.kind = Check::range;
  check.low = static_cast<std::uint64_t>(from);
  check.width = static_cast<std::uint64_t>(to - from);
  check.mask = mask;
  return add(check, if_false, if_true);
}

SiteChecks::Target SiteChecks::add(Check check, Target if_false, Target if_true) {
  if (if_false == if_true || count == std::size(checks)) return if_false;
  check.if_false = if_false;
  check.if_true = if_true;
  checks[count] = check;
  return count++;
}

}  // namespace weft::probe
