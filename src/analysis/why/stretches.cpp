#include "analysis/why/stretches.h"

#include <algorithm>
#include <array>
#include <map>

#include "model/request_ids.h"
#include "model/spans.h"
#include "model/window.h"

namespace weft::why {
namespace {

constexpr std::size_t kMostTouches = 1 << 16;
constexpr std::size_t kMostChildNames = 64;

// What a scoped span says of whose work it is.
enum class Sign : std::uint8_t { resume, id_field };
constexpr std::array kSigns = {Sign::resume, Sign::id_field};

// A time at which a thread is known to have had the request.
struct Touch {
  enum class Kind : std::uint8_t { resume, id_field, takes_child, gives_child, ends };

  Kind kind;
  const Thread* thread;
  std::int64_t begin;
  std::int64_t end;
  // When the thread was last done with another request: by its end, and by each Sign.
  std::int64_t others_end;
  std::array<std::int64_t, 2> others_spans;
  std::uint32_t name = 0;

  bool is_span() const { return kind <= Kind::id_field; }
};

class TouchFinder final : SpanListener {
 public:
  TouchFinder(const Timeline& timeline, const Subject& subject, const SpanEvents& events,
              ThreadDirectory& directory)
      : subject_(subject),
        events_(events),
        resume_name_(subject.name + std::string(kResumeSuffix)),
        may_cross_(crossing_names(*timeline.parts[subject.part].trace).contains(resume_name_)),
        directory_(directory),
        tracker_(timeline, directory, *this) {}

  bool add(const Event& event) {
    saw_loss_ |= event.type->kind == Kind::lost;
    tracker_.add(event, true);
    return !has_ended_ && touches_.size() < kMostTouches;
  }

  Stretches finish() {
    if (!has_ended_) return {};
    const auto has = [&](Touch::Kind kind, const Thread* thread) {
      return std::ranges::any_of(touches_, [&](const Touch& touch) {
        return touch.kind == kind && (thread == nullptr || is_same(touch.thread, thread));
      });
    };
    Stretches found{.are_stated = has(Touch::Kind::resume, nullptr)};
    found.are_certain = found.are_stated && !may_cross_ && !saw_loss_;
    // A field named `id` may be of something else, unless it was this one's up to its end.
    const bool trusts_ids = !found.are_stated && has(Touch::Kind::id_field, events_.ender) &&
                            !state_of(*events_.ender).is_last_id_another;
    std::erase_if(touches_, [&](const Touch& touch) {
      if (touch.kind == Touch::Kind::id_field) return !trusts_ids;
      const bool is_childs =
          touch.kind == Touch::Kind::takes_child || touch.kind == Touch::Kind::gives_child;
      return is_childs && (found.are_stated || !is_same(touch.thread, events_.ender));
    });
    std::ranges::stable_sort(touches_, {}, &Touch::begin);
    found.list = {{events_.beginner, subject_.begin, subject_.begin}};
    for (const Touch& touch : touches_) {
      const std::int64_t by_spans = found.are_stated ? touch.others_spans[0]
                                    : trusts_ids     ? touch.others_spans[1]
                                                     : INT64_MIN;
      add_stretch(found, touch, std::max(touch.others_end, by_spans));
    }
    found.children = std::move(children_);
    return found;
  }

 private:
  enum Tag : std::uint32_t { kNobodys, kOwn, kOthers = kOwn + 2 };  // plus the Sign
  struct State {
    std::int64_t others_end = INT64_MIN;
    std::array<std::int64_t, 2> others_spans{INT64_MIN, INT64_MIN};
    std::array<std::uint32_t, 2> own_depth{};
    std::array<std::optional<Touch>, 2> open;
    bool is_last_id_another = false;
  };

  static bool is_same(const Thread* one, const Thread* other) {
    return one->shown_tid() == other->shown_tid();
  }

  State& state_of(const Thread& thread) { return states_[thread.shown_tid()]; }

  Touch touch_at(Touch::Kind kind, const Thread& thread, std::int64_t ts, std::uint32_t name = 0) {
    const State& state = state_of(thread);
    return {kind, &thread, ts, ts, state.others_end, state.others_spans, name};
  }

  void close(State& state, std::size_t sign, std::int64_t ts) {
    if (!state.open[sign]) return;
    touches_.push_back(*std::exchange(state.open[sign], std::nullopt));
    touches_.back().end = ts;
  }

  void add_stretch(Stretches& found, const Touch& touch, std::int64_t others_until) const {
    Stretch& last = found.list.back();
    const bool ends = touch.kind == Touch::Kind::ends;
    // Of threads that work side by side, the one that began first has the time.
    if (touch.end <= last.end && !ends) return;
    const std::int64_t end = std::max(touch.end, last.end);
    const bool follows_others = others_until > last.end;
    if (is_same(touch.thread, last.thread) && !follows_others && (!found.are_stated || ends)) {
      last.end = end;
      return;
    }
    const std::int64_t free_at = std::clamp(others_until, last.end, end);
    const bool is_marked = touch.is_span() || touch.kind == Touch::Kind::takes_child;
    std::int64_t begin = std::max(touch.begin, last.end);
    // The moment that a free thread needs to wake up is no queue.
    if (!is_marked ||
        (!found.are_stated && begin - free_at < (subject_.end - subject_.begin) / 20)) {
      begin = std::min(begin, free_at);
    }
    found.list.push_back({touch.thread, begin, end, !is_marked && follows_others, follows_others,
                          touch.is_span() ? tracker_.names()[touch.name] : ""});
  }

  void begin(Span& span, const Event& event) override {
    span.tag = kNobodys;
    if (has_ended_ || span.author->process != events_.beginner->process) return;
    if (span.has_id) {
      if (!id_ && event.ts == subject_.begin && event.tid == subject_.tid &&
          event.type->name == subject_.name) {
        id_ = span.id;
      } else if (span.id == id_) {
        span.tag = kOwn;
        touches_.push_back(touch_at(Touch::Kind::gives_child, *span.author, event.ts));
      }
      return;
    }
    const std::optional<std::uint64_t> id = id_ ? request_id_of(event) : std::nullopt;
    const bool resumes = event.type->name == resume_name_;
    if (!id || (!resumes && is_resume(event.type->name))) return;
    const std::size_t sign = resumes ? 0 : 1;
    State& state = state_of(*span.author);
    if (id == id_) {
      span.tag = kOwn + sign;
      ++state.own_depth[sign];
      if (!resumes) state.is_last_id_another = false;
      if (!state.open[sign])
        state.open[sign] = touch_at(Touch::Kind(sign), *span.author, event.ts, span.name);
    } else if (resumes || state.own_depth[sign] == 0) {
      span.tag = kOthers + sign;
      if (!resumes) state.is_last_id_another = true;
      close(state, sign, event.ts);
    }
  }

  void end(const Span& span, const Event& event) override {
    if (has_ended_ || span.author->process != events_.beginner->process) return;
    if (span.has_id) return end_with_id(span, event);
    State& state = state_of(*span.author);
    if (span.extent == Span::Extent::end_only) {
      if (event.type->name == resume_name_) state.others_spans[0] = event.ts;
      return;
    }
    if (span.tag == kNobodys) return;
    const std::size_t sign = (span.tag - kOwn) % 2;
    if (span.tag < kOthers) {
      if (--state.own_depth[sign] == 0) close(state, sign, event.ts);
      return;
    }
    state.others_spans[sign] = event.ts;
    // Where scopes outlive a coroutine's turn, one that is still open says nothing more.
    if (state.own_depth[sign] != 0 && !may_cross_ && !state.open[sign])
      state.open[sign] = touch_at(Touch::Kind(sign), *span.author, event.ts, span.name);
  }

  void end_with_id(const Span& span, const Event& event) {
    if (event.type->kind != Kind::end) return;
    const Thread& ender = directory_.author_of(event);
    if (event.type->name != subject_.name) {
      if (span.extent == Span::Extent::whole && span.tag == kOwn) add_child(span, ender, event.ts);
    } else if (event.ts == subject_.end && request_id_of(event) == id_) {
      for (auto& [tid, state] : states_) {
        for (const Sign sign : kSigns) close(state, static_cast<std::size_t>(sign), event.ts);
      }
      touches_.push_back(touch_at(Touch::Kind::ends, ender, event.ts));
      has_ended_ = true;
    } else if (span.extent == Span::Extent::end_only || !is_same(&ender, events_.beginner)) {
      // One that its own thread began later was no obstacle, but a part or a neighbour.
      state_of(ender).others_end = event.ts;
    }
  }

  void add_child(const Span& span, const Thread& ender, std::int64_t end) {
    if (!is_same(&ender, span.author))
      touches_.push_back(touch_at(Touch::Kind::takes_child, ender, end));
    const std::string& name = tracker_.names()[span.name];
    auto child = std::ranges::find(children_, name, &SpanTime::name);
    if (child == children_.end()) {
      if (children_.size() == kMostChildNames) return;
      child = children_.insert(child, {.name = name, .has_id = true, .has_ended = true});
    }
    const std::int64_t ns = span.duration_until(end);
    if (child->count++ == 0 || ns > child->longest.end - child->longest.begin)
      child->longest = {span.part, span.tid, span.begin, span.begin + ns, name};
    child->ns = later_by(child->ns, ns);
  }

  const Subject& subject_;
  const SpanEvents& events_;
  const std::string resume_name_;
  const bool may_cross_;
  ThreadDirectory& directory_;
  SpanTracker tracker_;
  std::optional<std::uint64_t> id_;
  std::map<std::int32_t, State> states_;
  std::vector<Touch> touches_;
  SpanTree children_;
  bool has_ended_ = false;
  bool saw_loss_ = false;
};

}  // namespace

Stretches find_stretches(const Timeline& timeline, const Subject& subject, const SpanEvents& events,
                         ThreadDirectory& directory, const Progress& progress) {
  const std::array parts = {&timeline.parts[subject.part]};
  TouchFinder finder(timeline, subject, events, directory);
  for_each_between(open_window(parts, subject.begin, progress), subject.end,
                   [&](const Event& event) { return finder.add(event); });
  return finder.finish();
}

}  // namespace weft::why
