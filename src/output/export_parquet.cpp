#include <algorithm>
#include <deque>
#include <map>

#include "output/parquet/data_set.h"
#include "output/parquet/partition.h"
#include "output/parquet/rows.h"
#include "output/span_fields.h"
#include "output/span_walk.h"
#include "timeline/helper_events.h"
#include "timeline/placement.h"

namespace weft {
namespace {

using namespace parquet;

constexpr std::size_t kGroupSize = 8 << 20;
// Of all tables together. Their buffers grow by doubling, so they may reserve twice this.
constexpr std::size_t kMostHeld = 48 << 20;
constexpr std::size_t kMostDiagnosed = 4096;

// What one input has of one host: one file in each table.
struct Partition {
  Partition(DataSet& set, std::string own_file, std::string own_recording)
      : file(std::move(own_file)),
        recording(std::move(own_recording)),
        spans(set.stage(kSpansTable, file), recording),
        losses(set.stage(kLossesTable, file), recording) {}

  std::string file;
  std::string recording;
  // These two are written even without rows, since a query of a table with no files fails.
  SpanRows spans;
  LossRows losses;
  std::map<std::string_view, std::vector<const EventType*>> types;  // by name
  std::map<std::string_view, EventRows> events;
};

class ParquetSink final : public SpanSink {
 public:
  ParquetSink(const Timeline& timeline, const Selection& selection, DataSet& set,
              EncoderProcess& encoder, const Diagnose& diagnose, Problems& problems)
      : timeline_(timeline),
        selection_(selection),
        set_(set),
        encoder_(encoder),
        diagnose_(diagnose) {
    std::vector<Identity> identities;
    for (std::size_t input = 0; input < timeline.inputs.size(); ++input)
      identities.push_back(identify(timeline, input));
    std::map<std::string, std::size_t> inputs_by_file;
    for (const Part& part : timeline.parts) {
      // Each save keeps its own files, so that exporting later ones replaces no rows of earlier
      // ones.
      for (const auto& [trace, input] : part.originals()) {
        const std::string file = file_of(identities[input], part.host);
        const std::size_t first = inputs_by_file.emplace(file, input).first->second;
        if (first == input) {
          partition_of_trace_[trace] = &add_trace(*trace, file, identities[input].recording);
          set_.supersede(former_file_of(identities[input], part.host));
          continue;
        }
        problems.warn(fmt::format("{} is the same recording as {}, and is exported once",
                                  timeline.inputs[input].path, timeline.inputs[first].path));
      }
    }
  }

  void add(const Event& event, const Thread& author) override {
    if (event.type->kind == Kind::lost) [[unlikely]] {
      Partition* partition = partition_of_trace_[event.stream().trace];
      if (partition == nullptr) return;
      partition->losses.add(occasion_of(event, author, nullptr), event.loss());
      return keep_within_memory(partition->losses);
    }
    const Route& route = route_of(event);
    if (route.events == nullptr) return;
    route.events->add(occasion_of(event, author, route.span_id), event);
    keep_within_memory(*route.events);
  }

  void begin(std::uint32_t slot, const Event& event, const Thread& author) override {
    if (slot >= open_.size()) open_.resize(slot + 1);
    const Route& route = route_of(event);
    Open& open = open_[slot];
    open.row.table = route.spans;
    open.row.tid = event.tid;
    open.row.span.begin = occasion_of(event, author, route.span_id);
    open.row.span.parent.clear();
    read_fields(event, open.fields, compound_in(Notation::json));
  }

  void set_parent(std::uint32_t slot, const std::string& name, std::int64_t ts) override {
    open_[slot].row.span.parent = name;
    open_[slot].row.span.parent_ts = ts;
  }

  void end(std::uint32_t slot, const Event& event, std::int64_t duration) override {
    auto& [row, fields] = open_[slot];
    if (row.table == nullptr) return;
    add_end_fields(event, fields, compound_in(Notation::json));
    json_.clear();
    append_span_fields(json_, fields, Notation::json);
    row.span.fields = json_.view();
    row.span.duration = duration;
    if (!diagnose_ || (slowest_.size() == kMostDiagnosed && !is_slower(row, slowest_.front())))
      return write(row, nullptr);
    slowest_.push_back(row);
    std::ranges::push_heap(slowest_, is_slower);
    if (slowest_.size() <= kMostDiagnosed) return;
    std::ranges::pop_heap(slowest_, is_slower);
    write(slowest_.back(), nullptr);
    slowest_.pop_back();
  }

  void finish() {
    std::ranges::sort_heap(slowest_, is_slower);
    for (const SpanRow& row : slowest_) {
      const Occasion& begin = row.span.begin;
      const auto found =
          diagnose_({begin.part->trace->index, row.tid, begin.ts,
                     wrapping_sum(begin.ts, row.span.duration), begin.origin.type->name});
      write(row, found ? &*found : nullptr);
    }
    for (Rows* rows : tables_) rows->table.send(encoder_, true);
    encoder_.finish();
  }

 private:
  // Where one type's events go; nowhere, for an input that was given twice.
  struct Route {
    EventRows* events = nullptr;
    SpanRows* spans = nullptr;
    const Field* span_id = nullptr;
  };
  struct SpanRow {
    SpanRows* table = nullptr;
    std::int32_t tid = kNoThread;  // of its begin's event
    SpanRows::Content span;
  };
  struct Open {
    SpanRow row;
    SpanFields fields;
  };

  static bool is_slower(const SpanRow& a, const SpanRow& b) {
    return a.span.duration > b.span.duration;
  }

  void write(const SpanRow& row, const SpanDiagnosis* diagnosis) {
    row.table->add(row.span, diagnosis);
    keep_within_memory(*row.table);
  }

  Partition& add_trace(const Trace& trace, const std::string& file, const std::string& recording) {
    const auto [place, is_new] = partitions_.try_emplace(file, set_, file, recording);
    Partition& partition = place->second;
    if (is_new) {
      set_.supersede(file);
      tables_.insert(tables_.end(), {&partition.spans, &partition.losses});
    }
    for (const EventType* type : trace.types()) partition.types[type->name].push_back(type);
    return partition;
  }

  Route make_route(const Event& event) {
    Partition* partition = partition_of_trace_[event.stream().trace];
    if (partition == nullptr) return {};
    const Field* span_id = event.type->find_field(Field::Role::span_id);
    if (!is_listed(*event.type, selection_)) return {nullptr, &partition->spans, span_id};
    const std::string& name = event.type->name;
    auto place = partition->events.find(name);
    if (place == partition->events.end()) {
      const std::string table = fmt::format("{}/{}", kEventTables, partition_name("name", name));
      place = partition->events
                  .try_emplace(name, set_.stage(table, partition->file), partition->recording,
                               partition->types.at(name))
                  .first;
      tables_.push_back(&place->second);
    }
    return {&place->second, &partition->spans, span_id};
  }

  const Route& route_of(const Event& event) {
    return routes_.get(event.type, [&] { return make_route(event); });
  }

  Occasion occasion_of(const Event& event, const Thread& author, const Field* span_id) {
    const Stream& stream = event.stream();
    const Part& part = timeline_.part_of(stream);
    const Machine& machine = timeline_.machine_of(part);
    Occasion occasion{event.ts, &part, &machine, {&stream, event.type, &author}};
    if (machine.clock) occasion.origin.error_ns = machine.error_ns(event.ts, stream.cpu);
    if (span_id != nullptr) occasion.span_id = event.type->read(event, *span_id, scratch_).bits;
    return occasion;
  }

  void keep_within_memory(Rows& rows) {
    const std::size_t size = rows.table.size();
    if (size > rows.held) held_ += size - std::exchange(rows.held, size);
    if (size >= kGroupSize) rows.table.send(encoder_, false);
    if (held_ < kMostHeld) return;
    Rows& largest = **std::max_element(tables_.begin(), tables_.end(),
                                       [](Rows* a, Rows* b) { return a->held < b->held; });
    largest.table.send(encoder_, false);
    largest.table.free_memory();
    held_ -= std::exchange(largest.held, 0);
  }

  const Timeline& timeline_;
  const Selection& selection_;
  DataSet& set_;
  EncoderProcess& encoder_;
  const Diagnose& diagnose_;
  std::map<std::string, Partition> partitions_;            // by file
  std::map<const Trace*, Partition*> partition_of_trace_;  // null for one that was given twice
  std::vector<Rows*> tables_;
  FlatMap<Route> routes_;
  std::deque<Open> open_;
  std::vector<SpanRow> slowest_;  // held back for their diagnosis: a heap, the fastest in front
  TextBuffer json_;
  std::size_t held_ = 0;
  std::string scratch_;
};

}  // namespace

Exported export_parquet(const Timeline& timeline, const Selection& selection, Progress& progress,
                        const std::string& directory, const Diagnose& diagnose,
                        Problems& problems) {
  DataSet set(directory, progress.cancelled);
  EncoderProcess encoder(directory);
  ParquetSink sink(timeline, selection, set, encoder, diagnose, problems);
  const Exported exported = walk_spans(timeline, selection, progress, sink);
  if (progress.cancelled) return exported;
  sink.finish();
  set.commit();
  return exported;
}

}  // namespace weft
