#include "timeline/helper_events.h"

#include <fnmatch.h>

#include <algorithm>

#include "timeline/derived_spans.h"

namespace weft {
namespace {

constexpr std::string_view kHelperGroup = "weft:";

using TypeList = std::vector<const EventType*>;

bool lists(const TypeList& types, const EventType* type) {
  return std::ranges::find(types, type) != types.end();
}

bool has_own_spans(const Part& part) {
  return std::ranges::any_of(part.trace->types(), [](const EventType* type) {
    return (type->kind == Kind::begin || type->kind == Kind::end) && !is_helpers(*type);
  });
}

class ScreenedSource final : public Source {
 public:
  ScreenedSource(std::unique_ptr<Source> source, const TypeList& hidden)
      : source_(std::move(source)), hidden_(hidden) {}

  bool read(Batch& batch, std::size_t limit) override {
    while (source_->read(batch, limit)) {
      std::erase_if(batch.events, [&](const Event& event) { return lists(hidden_, event.type); });
      if (!batch.events.empty()) return true;
    }
    return false;
  }
  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return source_->bytes_done(); }

 private:
  const std::unique_ptr<Source> source_;
  const TypeList& hidden_;
};

// Its events point to the whole trace, which shares its index.
class ScreenedTrace final : public Trace {
 public:
  ScreenedTrace(std::unique_ptr<Trace> whole, const TypeList& hidden)
      : Trace(*whole), whole_(std::move(whole)) {
    for (const EventType* type : whole_->types())
      (lists(hidden, type) ? hidden_ : shown_).push_back(type);
  }

  const Trace& whole() const { return *whole_; }

  const TypeList& types() const override { return shown_; }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const override {
    std::vector<std::unique_ptr<Source>> sources = whole_->open_sources(time);
    for (std::unique_ptr<Source>& source : sources)
      source = std::make_unique<ScreenedSource>(std::move(source), hidden_);
    return sources;
  }
  std::string describe() const override { return whole_->describe(); }
  std::optional<std::int64_t> time_of(std::uint64_t raw, const TimeOptions& time) const override {
    return whole_->time_of(raw, time);
  }
  const ShiftTable* shift_table() const override { return whole_->shift_table(); }

 private:
  const std::unique_ptr<Trace> whole_;
  TypeList hidden_;
  TypeList shown_;
};

}  // namespace

// weft's kprobes are in a system of the same name.
bool is_helpers(const EventType& type) {
  return type.name.starts_with(kHelperGroup) && type.kind != Kind::lost &&
         type.name != "weft:printf" && !type.name.ends_with("_cfs_rq");
}

bool names_event(const Selection& selection, std::string_view name) {
  const auto is_it = [name](const Selector& selector) {
    std::string text = selector.text;
    std::ranges::replace(text, '/', ':');
    return text == name;
  };
  return std::ranges::any_of(selection.filters, [&](const Filter& filter) {
    return !filter.excludes && std::ranges::any_of(filter.selectors, is_it);
  });
}

bool is_listed(const EventType& type, const Selection& selection) {
  return is_helpers(type) ? names_event(selection, type.name) : !is_derived(type);
}

bool HelperWishes::names(const std::string& name) const {
  return names_event(selection, name) || std::ranges::any_of(span_globs, [&](const auto& glob) {
           return glob.starts_with(kHelperGroup) && ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
         });
}

bool HelperWishes::uses_turns(const Timeline& timeline) const {
  return names(kTurnSpan) ||
         (reads_spans && !has_hooks && std::ranges::none_of(timeline.parts, has_own_spans));
}

bool has_event_type(const Part& part, std::string_view name) {
  return std::ranges::any_of(part.trace->types(),
                             [name](const EventType* type) { return type->name == name; });
}

std::vector<const EventType*> hidden_types(const Timeline& timeline, const HelperWishes& wishes) {
  const bool uses_turns = wishes.uses_turns(timeline);
  const auto has_better = [](const Part& part) {
    return has_own_spans(part) || has_event_type(part, kTurnSpan);
  };
  const bool uses_starts =
      wishes.reads_spans && !wishes.has_hooks && std::ranges::none_of(timeline.parts, has_better);
  TypeList hidden;
  for (const Part& part : timeline.parts) {
    for (const EventType* type : part.trace->types()) {
      const std::string& name = type->name;
      if (!is_helpers(*type) || is_derived(*type) || (uses_turns && name == kTurnSpan)) continue;
      if (!(uses_starts && name == kStartSpan) && !wishes.names(name)) hidden.push_back(type);
    }
  }
  return hidden;
}

void hide_helper_events(Timeline& timeline, const HelperWishes& wishes) {
  const TypeList hidden = hidden_types(timeline, wishes);
  for (Part& part : timeline.parts) {
    const auto is_hidden = [&](const EventType* type) { return lists(hidden, type); };
    if (std::ranges::none_of(part.trace->types(), is_hidden)) continue;
    part.saves = part.originals();
    part.trace = std::make_unique<ScreenedTrace>(std::move(part.trace), hidden);
  }
}

const Trace& with_helper_events(const Part& part) {
  const auto* screened = dynamic_cast<const ScreenedTrace*>(part.trace.get());
  return screened != nullptr ? screened->whole() : *part.trace;
}

// Whether better spans will follow a start is not known while it ends.
bool LiveScreen::hides_any() {
  std::size_t count = 0;
  for (const Part& part : timeline_.parts) count += part.trace->types().size();
  if (std::exchange(type_count_, count) == count) return !hidden_.empty();
  hidden_ = hidden_types(timeline_, wishes_);
  for (const Part& part : timeline_.parts) {
    for (const EventType* type : part.trace->types()) {
      if (type->name == kStartSpan && !wishes_.names(kStartSpan)) hidden_.push_back(type);
    }
  }
  return !hidden_.empty();
}

bool LiveScreen::hides(const Event& event) const {
  return lists(hidden_, event.type);
}

}  // namespace weft
