#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/open_spans.h"
#include "model/span_events.h"
#include "model/span_fields.h"

// Whole spans, one after another, for answers about all of them.
namespace weft {

// The time that a span spent in inner spans of one name, and in none inside those.
struct InnerTime {
  std::uint32_t name;  // its place in SpanReader::names()
  std::int64_t ns;
};

// The thread that did a span's work, and since when. For a span with an id, that is the thread that
// ended it, since it last ended another of that name.
struct SpanWorker {
  std::int32_t tid;
  std::int64_t since;
};

struct SpanParent {
  std::uint32_t name;
  std::int64_t begin;
};

// It reads in one pass, and decodes a field only when it is asked for.
class SpanReader final : SpanListener {
 public:
  struct Options {
    std::vector<std::string> globs;  // for the names; none for any
    std::string host;                // empty for any
    std::vector<std::int32_t> tids;  // of the begins; none for any
    bool wants_inner_times = false;
    ShowCompound show = nullptr;
    // The filters' verdict goes to `passes`, and all spans to the visitor.
    bool wants_rejected = false;
    bool lacks_spans = false;  // a loss has cost some that no event of the timeline shows
  };

  // A span that has ended, or never will.
  struct Found {
    const Span& span;
    const Event* end;  // null unless it is whole or `end_only`
    // The last time that it is known to have been open. `has_duration` tells whether that gives its
    // duration or, if it is open, its age.
    std::int64_t until;
    bool has_duration;
    bool passes = true;

    bool is_whole() const { return span.extent == Span::Extent::whole; }
    std::int64_t duration() const { return span.duration_until(until); }
  };
  struct Visitor {
    virtual ~Visitor() = default;
    virtual void visit(const Found& found) = 0;
  };

  struct Losses {
    bool has_any = false;
    std::uint64_t events = 0;  // of programs, apart from old ones that were overwritten
  };

  SpanReader(const Timeline& timeline, const Selection& selection, Options options);
  ~SpanReader() override;

  // Visits the selected spans in the order of their ends, then the open ones. Call it once.
  void read(Visitor& visitor, Progress& progress);

  const std::vector<std::string>& names() const { return tracker_.names(); }
  const Losses& losses() const { return losses_; }
  std::uint64_t events() const { return events_; }

  // These are for the span that is being visited. What they return lasts until the next call.
  const SpanFields& fields_of(const Found& found);  // of its begin and its end
  // The fields of the begins around it, where the nearest has the say.
  const SpanFields& inherited_by(const Found& found);
  std::optional<SpanParent> parent_of(const Found& found) const;
  std::span<const InnerTime> inner_times_of(const Found& found);
  bool has_all_inner_times(const Found& found);
  SpanWorker worker_of(const Found& found);
  SpanPlace place_of(const Found& found) const;
  std::uint64_t key_of_begin(const Found& found) const;  // for SpanVerdicts
  // By any name that a filter may use. Null if it has no such field.
  Value value_of(const Found& found, const std::string& field, bool may_inherit);

 private:
  struct Begun;
  struct Name;
  struct Writer;

  void begin(Span& span, const Event& event) override;
  void end(const Span& span, const Event& event) override;

  void add(std::span<const Event> events);
  Name& name_of(std::uint32_t name);
  Writer& writer_of(std::uint32_t part, std::int32_t tid);
  Begun& decoded(SpanSlot slot);
  void gather_inherited(SpanSlot parent, SpanFields& fields);
  Value own_value(const Found& found, std::string_view field);
  bool passes_filters(const Found& found, Name& name);
  void offer(Found found);
  void note_time(const Span& span, const Event& end);

  const Timeline& timeline_;
  const Selection& selection_;
  const Options options_;
  const bool is_picky_;
  ThreadDirectory directory_;
  SpanTracker tracker_;
  Visitor* visitor_ = nullptr;
  std::vector<std::string> contexts_;  // fields that filters name, and that are not in a payload
  bool has_ids_ = false;
  std::vector<Begun> begun_;         // by slot
  std::vector<SpanSlot> undecoded_;  // whose begins may be in the events at hand
  std::vector<Name> names_;
  FlatMap<Writer> writers_;
  Losses losses_;
  std::uint64_t events_ = 0;
  SpanFields fields_;
  SpanFields inherited_;
  std::vector<InnerTime> inner_;
  std::string scratch_;
};

// Reads all spans, to learn which pass the filters that judge them as a whole. Throws if too many
// pass and too many fail.
std::shared_ptr<const SpanVerdicts> judge_spans(const Timeline& timeline,
                                                const Selection& selection, Progress& progress);

}  // namespace weft
