#include "output/parquet/rows.h"

#include <algorithm>

#include "output/escape.h"
#include "timeline/placement.h"

namespace weft::parquet {
namespace {

// For CPUs and threads, where -1 stands for unknown.
void add_id(Column& column, std::int32_t id) {
  static_assert(kNoCpu == kNoThread);
  id != kNoThread ? column.add(id) : column.add_null();
}

Column* add_kind(Table& table, std::span<const EventType* const> types) {
  const Kind first = types.front()->kind;
  if (std::any_of(types.begin(), types.end(), [&](auto* type) { return type->kind != first; }))
    return &table.add_column("kind", ColumnType::string);
  table.add_constant("kind", name_of(first));
  return nullptr;
}

Column* add_span_id(Table& table, std::span<const EventType* const> types) {
  const auto has_id = [](auto* type) { return type->find_field(Field::Role::span_id) != nullptr; };
  if (std::none_of(types.begin(), types.end(), has_id)) return nullptr;
  return &table.add_column("span_id", ColumnType::uint64);
}

}  // namespace

Rows::Rows(std::string path, const std::string& recording)
    : table(std::move(path)),
      ts_(table.add_column("ts", ColumnType::int64)),
      wall_(table.add_column("wall", ColumnType::timestamp)),
      cpu_(table.add_column("cpu", ColumnType::int32)),
      error_(table.add_column("error_ns", ColumnType::int64)),
      unsynchronised_(table.add_column("unsynchronised", ColumnType::boolean)) {
  table.add_constant("recording", recording);
}

void Rows::add_occasion(const Occasion& occasion) {
  const Part& part = *occasion.part;
  const Machine& machine = *occasion.machine;
  const bool has_times = part.trace->clock.has_times;
  has_times ? ts_.add(occasion.ts) : ts_.add_null();
  has_times&& part.to_wall ? wall_.add(wrapping_sum(occasion.ts, *part.to_wall) / 1000)
                           : wall_.add_null();
  add_id(cpu_, occasion.cpu);
  machine.clock ? error_.add(machine.error_ns(occasion.ts, occasion.cpu)) : error_.add_null();
  unsynchronised_.add(!machine.is_synchronised());
}

AuthoredRows::AuthoredRows(std::string path, const std::string& recording)
    : Rows(std::move(path), recording),
      pid_(table.add_column("pid", ColumnType::int32)),
      tid_(table.add_column("tid", ColumnType::int32)),
      vpid_(table.add_column("vpid", ColumnType::int32)),
      vtid_(table.add_column("vtid", ColumnType::int32)),
      comm_(table.add_column("comm", ColumnType::string)) {}

void AuthoredRows::add_author(const Thread& author) {
  add_id(pid_, author.pid);
  add_id(tid_, author.tid);
  add_id(vpid_, author.vpid);
  add_id(vtid_, author.vtid);
  author.comm.empty() ? comm_.add_null() : comm_.add_bytes(valid_utf8(author.comm, scratch_));
}

EventRows::EventRows(std::string path, const std::string& recording,
                     std::span<const EventType* const> types)
    : AuthoredRows(std::move(path), recording),
      kind_(add_kind(table, types)),
      span_id_(add_span_id(table, types)),
      fields_(table, types) {}

void EventRows::add(const Occasion& occasion, const Thread& author, const Event& event,
                    const std::optional<std::uint64_t>& span_id) {
  add_occasion(occasion);
  add_author(author);
  if (kind_ != nullptr) kind_->add_bytes(name_of(event.type->kind));
  if (span_id_ != nullptr) span_id_->add(span_id);
  fields_.add(event);
  table.end_row();
}

SpanRows::SpanRows(std::string path, const std::string& recording)
    : AuthoredRows(std::move(path), recording),
      name_(table.add_column("name", ColumnType::string)),
      duration_(table.add_column("duration_ns", ColumnType::int64)),
      span_id_(table.add_column("span_id", ColumnType::uint64)) {}

void SpanRows::add(const Occasion& begin, const Thread& author, std::string_view name,
                   std::int64_t duration, const std::optional<std::uint64_t>& span_id) {
  add_occasion(begin);
  add_author(author);
  name_.add_bytes(name);
  duration_.add(duration);
  span_id_.add(span_id);
  table.end_row();
}

LossRows::LossRows(std::string path, const std::string& recording)
    : Rows(std::move(path), recording),
      until_(table.add_column("until", ColumnType::int64)),
      source_(table.add_column("source", ColumnType::string)),
      count_(table.add_column("count", ColumnType::uint64)),
      reason_(table.add_column("reason", ColumnType::string)) {}

void LossRows::add(const Occasion& occasion, const Event& loss) {
  add_occasion(occasion);
  loss.loss().has_times ? until_.add(std::max(loss.ts, loss.loss().until)) : until_.add_null();
  source_.add_bytes(name_of(loss.stream().domain));
  count_.add(loss.loss().count);
  reason_.add_bytes(name_of(loss.loss().reason));
  table.end_row();
}

}  // namespace weft::parquet
