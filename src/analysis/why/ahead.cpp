#include "analysis/why/ahead.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "model/request_ids.h"
#include "model/spans.h"
#include "model/window.h"

namespace weft::why {
namespace {

constexpr std::size_t kMostAhead = 1 << 16;
constexpr std::size_t kLongestValue = 200;

// For how long each other request was served during the wait, by its id.
using Served = std::map<std::uint64_t, std::int64_t>;

std::string_view pool_of(const Thread& thread) {
  return std::string_view(thread.comm).substr(0, thread.comm.find_last_not_of("0123456789") + 1);
}

// A request is served in the span that marks the subject's own work. Failing that, it is served
// from when its thread ended the one before.
class ServiceFinder final : SpanListener {
 public:
  ServiceFinder(Inquirer& inquirer, const Subject& subject, std::int64_t begin, const Stretch& next)
      : subject_(subject),
        next_(next),
        wait_(begin, next.begin),
        directory_(inquirer.directory()),
        tracker_(inquirer.timeline(), directory_, *this) {}

  void add(const Event& event) { tracker_.add(event, true); }

  Served finish() {
    tracker_.for_each_open([&](const Span& span) { end_marked(span, INT64_MAX); });
    return std::move(served_);
  }
  std::size_t threads() const { return threads_.size(); }

 private:
  bool is_in_pool(const Thread& thread) const {
    return thread.process == next_.thread->process && pool_of(thread) == pool_of(*next_.thread);
  }

  void count(const Thread& thread, std::uint64_t id, std::int64_t begin, std::int64_t end) {
    const std::int64_t ns = wait_.total_between(begin, end);
    if (ns == 0 || served_.size() == kMostAhead) return;
    served_[id] = later_by(served_[id], ns);
    threads_.insert(thread.shown_tid());
  }

  void begin(Span& span, const Event& event) override {
    const bool is_mark = !span.has_id && event.type->name == next_.span && is_in_pool(*span.author);
    const std::optional<std::uint64_t> id = is_mark ? request_id_of(event) : std::nullopt;
    span.tag = id.has_value();
    if (id) ids_[span.slot] = *id;
    // One that came later may have been served after the wait, by a thread that was idle in it.
    if (span.has_id) span.tag = event.ts >= subject_.begin;
  }

  void end_marked(const Span& span, std::int64_t end) {
    if (!span.has_id && span.tag != 0) count(*span.author, ids_[span.slot], span.begin, end);
  }

  void end(const Span& span, const Event& event) override {
    end_marked(span, event.ts);
    if (!next_.span.empty() || !span.has_id || event.type->kind != Kind::end ||
        event.type->name != subject_.name) {
      return;
    }
    const Thread& ender = directory_.author_of(event);
    if (!is_in_pool(ender)) return;
    std::int64_t& last = last_ends_.try_emplace(ender.shown_tid(), INT64_MIN).first->second;
    const std::int64_t since = std::max(std::exchange(last, event.ts), span.begin);
    if (span.tag == 0 || event.ts <= wait_.end())
      count(ender, request_id_of(event).value_or(0), since, event.ts);
  }

  const Subject& subject_;
  const Stretch& next_;
  const Ranges wait_;
  ThreadDirectory& directory_;
  SpanTracker tracker_;
  std::map<SpanSlot, std::uint64_t> ids_;
  std::map<std::int32_t, std::int64_t> last_ends_;
  std::set<std::int32_t> threads_;
  Served served_;
};

struct FieldValue {
  std::string field;
  std::string value;
  bool is_text;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const FieldValue&) const = default;
};

std::vector<FieldValue> values_of(const Event& event) {
  std::vector<FieldValue> values;
  std::string scratch;
  for (const Field& field : event.type->fields) {
    if (field.role != Field::Role::payload) continue;
    const Value value = event.type->read(event, field, scratch);
    if (value.type == Value::Type::text) {
      values.push_back({field.name, std::string(value.text.substr(0, kLongestValue)), true});
    } else if (value.type == Value::Type::signed_integer) {
      values.push_back({field.name, std::to_string(value.as_signed()), false});
    } else if (value.type == Value::Type::unsigned_integer) {
      values.push_back({field.name, std::to_string(value.bits), false});
    } else if (value.type == Value::Type::boolean) {
      values.push_back({field.name, value.bits != 0 ? "true" : "false", false});
    }
  }
  return values;
}

// Returns false if most of the begins lie before `from`.
bool find_common_value(Inquirer& inquirer, const Subject& subject, const Stretch& next,
                       const Served& served, std::int64_t from, Ahead& ahead) {
  const std::array parts = {&inquirer.timeline().parts[subject.part]};
  std::map<std::uint64_t, std::vector<FieldValue>> begins;
  std::vector<FieldValue> own;
  for_each_between(open_window(parts, from, inquirer.progress()), next.begin, [&](const Event& it) {
    if (it.type->kind != Kind::begin || it.type->name != subject.name ||
        inquirer.directory().author_of(it).process != next.thread->process) {
      return true;
    }
    if (it.ts == subject.begin && it.tid == subject.tid) own = values_of(it);
    if (const auto id = request_id_of(it); id && served.contains(*id)) begins[*id] = values_of(it);
    return true;
  });
  std::map<FieldValue, std::pair<std::uint64_t, std::int64_t>> sums;
  std::int64_t total = 0;
  for (const auto& [id, ns] : served) {
    total = later_by(total, ns);
    const auto begin = begins.find(id);
    if (begin == begins.end()) continue;
    for (const FieldValue& value : begin->second)
      sums[value] = {sums[value].first + 1, later_by(sums[value].second, ns)};
  }
  // What the subject has too tells less, and then a value that many have tells more.
  std::pair<bool, std::uint64_t> best;
  for (const auto& [value, sum] : sums) {
    const std::pair rank(std::ranges::count(own, value) == 0, sum.first);
    if (sum.second <= total / 2 || rank <= best) continue;
    best = rank;
    ahead = {ahead.count, ahead.threads, value.field, value.value, value.is_text, sum.first};
  }
  return begins.size() > served.size() / 4 * 3;
}

}  // namespace

std::optional<Ahead> find_ahead(Inquirer& inquirer, const Subject& subject, std::int64_t begin,
                                const Stretch& next) {
  constexpr std::int64_t kLongestLookBack = 16;  // times the wait
  const std::array parts = {&inquirer.timeline().parts[subject.part]};
  const std::int64_t ns = next.begin - begin;
  const std::int64_t from = later_by(begin, -ns);
  ServiceFinder finder(inquirer, subject, begin, next);
  for_each_between(open_window(parts, from, inquirer.progress()),
                   next.span.empty() ? later_by(next.begin, ns) : next.begin,
                   [&](const Event& event) {
                     finder.add(event);
                     return true;
                   });
  const Served served = finder.finish();
  // Its span may have begun long before.
  if (served.empty()) return next.follows_others ? std::optional(Ahead{1, 1}) : std::nullopt;
  Ahead ahead{served.size(), finder.threads()};
  if (!find_common_value(inquirer, subject, next, served, std::min(from, subject.begin), ahead) &&
      ns < INT64_MAX / kLongestLookBack) {
    find_common_value(inquirer, subject, next, served,
                      later_by(subject.begin, -ns * kLongestLookBack), ahead);
  }
  return ahead;
}

}  // namespace weft::why
