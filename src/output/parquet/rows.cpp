#include "output/parquet/rows.h"

#include <algorithm>

#include "base/escape.h"
#include "timeline/placement.h"

namespace weft::parquet {
namespace {

// For CPUs and threads, where -1 stands for unknown.
void add_id(Column& column, std::int32_t id) {
  static_assert(kNoCpu == kNoThread);
  id != kNoThread ? column.add(id) : column.add_null();
}

void add_text(Column& column, std::string_view text) {
  std::string scratch;
  column.add_bytes(valid_utf8(text, scratch));
}

void add_unless_empty(Column& column, std::string_view text) {
  text.empty() ? column.add_null() : add_text(column, text);
}

std::vector<Column*> add_shares(Table& table) {
  std::vector<Column*> columns;
  columns.reserve(SpanDiagnosis::kShareNames.size());
  for (const std::string name : SpanDiagnosis::kShareNames)
    columns.push_back(&table.add_column(name + "_ns", ColumnType::int64));
  return columns;
}

Column* add_span_id(Table& table, std::span<const EventType* const> types) {
  const auto has_id = [](auto* type) { return type->find_field(Field::Role::span_id) != nullptr; };
  if (std::none_of(types.begin(), types.end(), has_id)) return nullptr;
  return &table.add_column("span_id", ColumnType::uint64);
}

}  // namespace

Rows::Rows(std::string path, std::string recording)
    : table(std::move(path)),
      recording_(std::move(recording)),
      ts_(table.add_column("ts", ColumnType::int64)),
      wall_(table.add_column("wall", ColumnType::timestamp)),
      cpu_(table.add_column("cpu", ColumnType::int32, Shape::keyed)),
      error_(table.add_column("error_ns", ColumnType::int64, Shape::keyed)),
      unsynchronised_(table.add_column("unsynchronised", ColumnType::boolean, Shape::keyed)),
      recording_column_(table.add_column("recording", ColumnType::string, Shape::keyed)) {}

template <class Describe>
void Rows::end_row(const Occasion& occasion, Describe describe) {
  const Part& part = *occasion.part;
  const bool has_times = part.trace->clock.has_times;
  has_times ? ts_.add(occasion.ts) : ts_.add_null();
  has_times&& part.to_wall ? wall_.add(part.wall_at(occasion.ts) / 1000) : wall_.add_null();
  table.end_row(table.key_for(occasion.origin, [&] {
    add_id(cpu_, occasion.origin.stream->cpu);
    error_.add(occasion.origin.error_ns);
    unsynchronised_.add(!occasion.machine->is_synchronised());
    recording_column_.add_bytes(recording_);
    describe();
  }));
}

AuthoredRows::AuthoredRows(std::string path, std::string recording)
    : Rows(std::move(path), std::move(recording)),
      pid_(table.add_column("pid", ColumnType::int32, Shape::keyed)),
      tid_(table.add_column("tid", ColumnType::int32, Shape::keyed)),
      vpid_(table.add_column("vpid", ColumnType::int32, Shape::keyed)),
      vtid_(table.add_column("vtid", ColumnType::int32, Shape::keyed)),
      comm_(table.add_column("comm", ColumnType::string, Shape::keyed)) {}

void AuthoredRows::describe_author(const Thread& author) {
  add_id(pid_, author.pid);
  add_id(tid_, author.tid);
  add_id(vpid_, author.vpid);
  add_id(vtid_, author.vtid);
  add_unless_empty(comm_, author.comm);
}

EventRows::EventRows(std::string path, std::string recording,
                     std::span<const EventType* const> types)
    : AuthoredRows(std::move(path), std::move(recording)),
      kind_(table.add_column("kind", ColumnType::string, Shape::keyed)),
      span_id_(add_span_id(table, types)),
      fields_(table, types) {}

void EventRows::add(const Occasion& occasion, const Event& event) {
  if (span_id_ != nullptr) span_id_->add(occasion.span_id);
  fields_.add(event);
  end_row(occasion, [&] {
    describe_author(*occasion.origin.author);
    kind_.add_bytes(name_of(event.type->kind));
  });
}

SpanRows::SpanRows(std::string path, std::string recording)
    : AuthoredRows(std::move(path), std::move(recording)),
      name_(table.add_column("name", ColumnType::string, Shape::keyed)),
      duration_(table.add_column("duration_ns", ColumnType::int64)),
      span_id_(table.add_column("span_id", ColumnType::uint64)),
      fields_(table.add_column("fields", ColumnType::string)),
      parent_(table.add_column("parent", ColumnType::string)),
      parent_ts_(table.add_column("parent_ts", ColumnType::int64)),
      shares_(add_shares(table)),
      cause_(table.add_column("cause", ColumnType::string)),
      cause_ns_(table.add_column("cause_ns", ColumnType::int64)),
      cause_comm_(table.add_column("cause_comm", ColumnType::string)),
      cause_span_(table.add_column("cause_span", ColumnType::string)),
      cause_syscall_(table.add_column("cause_syscall", ColumnType::string)),
      cause_function_(table.add_column("cause_function", ColumnType::string)) {}

void SpanRows::add(const Content& span, const SpanDiagnosis* diagnosis) {
  static const SpanDiagnosis none;
  const Occasion& begin = span.begin;
  const SpanDiagnosis& found = diagnosis != nullptr ? *diagnosis : none;
  duration_.add(span.duration);
  span_id_.add(begin.span_id);
  fields_.add_bytes(span.fields);
  add_unless_empty(parent_, span.parent);
  span.parent.empty() ? parent_ts_.add_null() : parent_ts_.add(span.parent_ts);
  for (std::size_t i = 0; i < shares_.size(); ++i)
    shares_[i]->add(diagnosis == nullptr && i == 0 ? span.duration : found.shares[i]);
  add_unless_empty(cause_, found.cause);
  found.cause.empty() ? cause_ns_.add_null() : cause_ns_.add(found.cause_ns);
  add_unless_empty(cause_comm_, found.comm);
  add_unless_empty(cause_span_, found.span);
  add_unless_empty(cause_syscall_, found.syscall);
  add_unless_empty(cause_function_, found.function);
  end_row(begin, [&] {
    describe_author(*begin.origin.author);
    add_text(name_, begin.origin.type->name);
  });
}

LossRows::LossRows(std::string path, std::string recording)
    : Rows(std::move(path), std::move(recording)),
      until_(table.add_column("until", ColumnType::int64)),
      source_(table.add_column("source", ColumnType::string, Shape::keyed)),
      count_(table.add_column("count", ColumnType::uint64)),
      reason_(table.add_column("reason", ColumnType::string)) {}

void LossRows::add(const Occasion& occasion, const Loss& loss) {
  loss.has_times ? until_.add(std::max(occasion.ts, loss.until)) : until_.add_null();
  count_.add(loss.count);
  reason_.add_bytes(name_of(loss.reason));
  end_row(occasion, [&] { source_.add_bytes(name_of(loss.stream->domain)); });
}

}  // namespace weft::parquet
