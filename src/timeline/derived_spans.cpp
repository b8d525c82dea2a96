#include "timeline/derived_spans.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/spill.h"
#include "timeline/copied_fields.h"
#include "timeline/made_part.h"

namespace weft {
namespace {

constexpr std::string_view kDeriver = "weft";

// An event's `detail` is the address of its row.
struct DerivedRow {
  std::int64_t ts;
  std::uint64_t order;
  std::uint64_t id;
  std::uint64_t fields;
  const Thread* author;
  const EventType* type;
  const Packet* packet;
  std::int64_t tid;
};

const DerivedRow& row_of(const Event& event) {
  return *std::bit_cast<const DerivedRow*>(event.detail);
}

// Rows come nearly in order, since only a begin is added late. Insertion is then quickest.
void sort_rows(std::span<DerivedRow> rows) {
  const auto is_before = [](const DerivedRow& a, const DerivedRow& b) {
    return a.ts != b.ts ? a.ts < b.ts : a.order < b.order;
  };
  constexpr std::size_t kMovesForARow = 32;
  std::size_t moves = 0;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (moves > kMovesForARow * rows.size()) return void(std::ranges::sort(rows, is_before));
    const DerivedRow row = rows[i];
    std::size_t place = i;
    for (; place != 0 && is_before(row, rows[place - 1]); --place) rows[place] = rows[place - 1];
    if (place != i) rows[place] = row;
    moves += i - place;
  }
}

class DerivedType final : public CopiedType {
 public:
  using CopiedType::CopiedType;

  void add_id() {
    if (find_field(Field::Role::span_id) != nullptr) return;
    fields.push_back({.name = "span_id",
                      .type = Value::Type::unsigned_integer,
                      .role = Field::Role::span_id,
                      .index = static_cast<std::uint32_t>(fields.size())});
  }

 private:
  Value decode_field(const Event& event, const Field& field, std::string& scratch) const override {
    if (field.role == Field::Role::span_id) return {field.type, row_of(event).id};
    return CopiedType::decode_field(event, field, scratch);
  }
};

class DerivedSource final : public Source {
 public:
  DerivedSource(std::span<const DerivedRow> rows, const std::uint8_t* fields)
      : rows_(rows), fields_(fields) {}

  bool read(Batch& batch, std::size_t limit) override {
    batch.events.clear();
    batch.storage.reset();
    const std::size_t count = std::min(std::max<std::size_t>(limit, 1), rows_.size() - next_);
    for (const DerivedRow& row : rows_.subspan(next_, count)) {
      batch.events.push_back({row.ts, row.type, row.packet, fields_ + row.fields, 0,
                              static_cast<std::int32_t>(row.tid),
                              std::bit_cast<std::uint64_t>(&row)});
    }
    next_ += count;
    return count != 0;
  }

  // As in a file, the last event stays for one who asks when the stream ends.
  void seek(std::int64_t ts) override {
    next_ = std::ranges::lower_bound(rows_, ts, {}, &DerivedRow::ts) - rows_.begin();
    next_ = std::min(next_, rows_.size() - 1);
  }
  std::uint64_t bytes_total() const override { return rows_.size(); }
  std::uint64_t bytes_done() const override { return next_; }

 private:
  const std::span<const DerivedRow> rows_;
  const std::uint8_t* const fields_;
  std::size_t next_ = 0;
};

}  // namespace

// Its one source has the events of every CPU, since only so is their order kept.
class DerivedSpans::Store final : public Trace {
 public:
  enum class Side : std::uint8_t { begin, end, stray_end };

  explicit Store(const Trace& source) {
    traits = {.tool = kDeriver, .mixes_cpus = true};
    path = source.path;
    host = source.host;
    clock = source.clock;
  }

  Name add_name(std::string name) {
    names_.push_back({std::move(name)});
    return names_.size() - 1;
  }

  void let_overlap(Name name) { names_[name].overlaps = true; }

  Edge edge(std::int64_t ts, const Thread& author, std::int32_t tid, std::int32_t cpu,
            const Event* fields) {
    Edge made{ts, edges_++, fields_.size(), place_of(author), 0, tid, cpu};
    if (fields == nullptr) return made;
    made.shape = shape_places_.get(fields->type, [&] {
      shapes_.push_back(fields->type);
      return static_cast<std::uint32_t>(shapes_.size() - 1);
    });
    scratch_.clear();
    copy_fields(*fields, scratch_);
    fields_.append(bytes_of(scratch_));
    return made;
  }

  void add(Name name, Side side, const Edge& edge, std::uint64_t id) {
    const DerivedRow row{edge.ts,
                         edge.order,
                         id,
                         edge.fields,
                         &authors_[edge.author],
                         &type_for(name, side, edge.shape),
                         &packet_for(edge.cpu),
                         edge.tid};
    spilled_rows_.append({reinterpret_cast<const std::uint8_t*>(&row), sizeof row});
  }

  // Returns whether it has any event.
  bool finish() {
    for (auto& [key, type] : own_types_) {
      const auto [name, side, shape] = key;
      // A stray end must not be taken for that of a span around it.
      if (names_[name].overlaps || side == Side::stray_end) type.add_id();
      type.index = types_.size();
      types_.push_back(&type);
    }
    const std::span<std::uint8_t> bytes = spilled_rows_.finish();
    rows_ = {reinterpret_cast<DerivedRow*>(bytes.data()), bytes.size() / sizeof(DerivedRow)};
    sort_rows(rows_);
    field_bytes_ = fields_.finish().data();
    return !rows_.empty();
  }

  const std::vector<const EventType*>& types() const override { return types_; }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    std::vector<std::unique_ptr<Source>> sources;
    sources.push_back(std::make_unique<DerivedSource>(rows_, field_bytes_));
    return sources;
  }
  std::string describe() const override { return ""; }

 private:
  struct SpanName {
    std::string text;
    bool overlaps = false;
  };
  struct Lane {
    Stream stream;
    Packet packet;
  };

  static auto identity_of(const Thread& it) {
    return std::tie(it.tid, it.pid, it.vtid, it.vpid, it.process, it.reused_at, it.comm);
  }

  std::uint32_t place_of(const Thread& it) {
    const auto find = [&] {
      const auto [place, is_new] = author_places_.try_emplace(identity_of(it), authors_.size());
      if (is_new) authors_.push_back(it);
      return place->second;
    };
    std::uint32_t& last = last_places_.get(static_cast<std::uint32_t>(it.tid), find);
    if (identity_of(authors_[last]) != identity_of(it)) last = find();
    return last;
  }

  const EventType& type_for(Name name, Side side, std::uint32_t shape) {
    const auto [place, is_new] = own_types_.try_emplace({name, side, shape}, shapes_[shape]);
    DerivedType& type = place->second;
    if (!is_new) return type;
    type.name = type.label = names_[name].text;
    type.kind = side == Side::begin ? Kind::begin : Kind::end;
    return type;
  }

  const Packet& packet_for(std::int32_t cpu) {
    Lane& lane = lanes_.get(static_cast<std::uint32_t>(cpu), [&] { return Lane{{this, cpu}}; });
    lane.packet.stream = &lane.stream;
    return lane.packet;
  }

  std::vector<SpanName> names_;
  std::vector<const EventType*> shapes_{nullptr};  // the types whose fields are kept
  FlatMap<std::uint32_t> shape_places_;
  std::map<std::tuple<Name, Side, std::uint32_t>, DerivedType> own_types_;
  std::vector<const EventType*> types_;
  std::deque<Thread> authors_;
  std::map<std::tuple<std::int32_t, std::int32_t, std::int32_t, std::int32_t, std::uint64_t, Ticks,
                      std::string>,
           std::uint32_t>
      author_places_;
  FlatMap<std::uint32_t> last_places_;  // by tid
  FlatMap<Lane> lanes_;
  std::uint64_t edges_ = 0;
  Spill spilled_rows_;
  Spill fields_;
  std::span<DerivedRow> rows_;
  const std::uint8_t* field_bytes_ = nullptr;
  std::string scratch_;
};

DerivedSpans::DerivedSpans(const Part& source)
    : store_(std::make_unique<Store>(*source.trace)), part_(part_beside(source)) {}

DerivedSpans::DerivedSpans(DerivedSpans&&) noexcept = default;
DerivedSpans::~DerivedSpans() = default;

DerivedSpans::Name DerivedSpans::add_name(std::string name) {
  return store_->add_name(std::move(name));
}

void DerivedSpans::let_overlap(Name name) {
  store_->let_overlap(name);
}

DerivedSpans::Edge DerivedSpans::edge(std::int64_t ts, const Thread& author, std::int32_t tid,
                                      std::int32_t cpu, const Event* fields) {
  return store_->edge(ts, author, tid, cpu, fields);
}

void DerivedSpans::add(Name name, const Edge& begin, const std::optional<Edge>& end) {
  store_->add(name, Store::Side::begin, begin, begin.order);
  if (!end) return;
  Edge later = *end;
  // Time may run backwards between CPUs.
  later.ts = std::max(later.ts, begin.ts);
  store_->add(name, Store::Side::end, later, begin.order);
}

void DerivedSpans::add_end_without_begin(Name name, const Edge& end) {
  store_->add(name, Store::Side::stray_end, end, end.order);
}

void DerivedSpans::move_to(Timeline& timeline) {
  if (store_->finish()) add_made_part(timeline, std::move(part_), std::move(store_));
}

bool is_derived(const Trace& trace) {
  return trace.traits.tool == kDeriver;
}

bool is_derived(const EventType& type) {
  return dynamic_cast<const DerivedType*>(&type) != nullptr;
}

const Thread& derived_author(const Event& event) {
  return *row_of(event).author;
}

}  // namespace weft
