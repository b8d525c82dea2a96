#pragma once

#include <optional>
#include <span>
#include <string>

#include "output/export.h"
#include "output/parquet/field_columns.h"

// The three kinds of table.
namespace weft::parquet {

// When and where something happened.
struct Occasion {
  std::int64_t ts;
  const Part* part;
  const Machine* machine;
  Origin origin;
  std::optional<std::uint64_t> span_id;
};

// The columns that every table has.
class Rows {
 public:
  Rows(std::string path, std::string recording);

  Table table;
  std::size_t held = 0;  // the largest table.size() since its memory was freed

 protected:
  // Ends a row. `describe` adds to the keyed columns of a derived class.
  template <class Describe>
  void end_row(const Occasion& occasion, Describe describe);

 private:
  const std::string recording_;
  Column& ts_;
  Column& wall_;
  Column& cpu_;
  Column& error_;
  Column& unsynchronised_;
  Column& recording_column_;
};

class AuthoredRows : public Rows {
 public:
  AuthoredRows(std::string path, std::string recording);

 protected:
  void describe_author(const Thread& author);

 private:
  Column& pid_;
  Column& tid_;
  Column& vpid_;
  Column& vtid_;
  Column& comm_;
};

class EventRows final : public AuthoredRows {
 public:
  // `types` are all that have the table's name.
  EventRows(std::string path, std::string recording, std::span<const EventType* const> types);

  void add(const Occasion& occasion, const Event& event);

 private:
  Column& kind_;
  Column* span_id_;  // null if no type has one
  FieldColumns fields_;
};

class SpanRows final : public AuthoredRows {
 public:
  SpanRows(std::string path, std::string recording);

  struct Content {
    Occasion begin;
    std::int64_t duration = 0;
    std::string fields;  // a JSON object
    std::string parent;  // empty if it has none
    std::int64_t parent_ts = 0;
  };
  // Without a diagnosis, all its time is unknown.
  void add(const Content& span, const SpanDiagnosis* diagnosis);

 private:
  Column& name_;
  Column& duration_;
  Column& span_id_;
  Column& fields_;
  Column& parent_;
  Column& parent_ts_;
  std::vector<Column*> shares_;
  Column& cause_;
  Column& cause_ns_;
  Column& cause_comm_;
  Column& cause_span_;
  Column& cause_syscall_;
  Column& cause_function_;
};

class LossRows final : public Rows {
 public:
  LossRows(std::string path, std::string recording);

  void add(const Occasion& occasion, const Loss& loss);

 private:
  Column& until_;
  Column& source_;
  Column& count_;
  Column& reason_;
};

}  // namespace weft::parquet
