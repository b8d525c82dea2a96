#pragma once

#include <optional>
#include <span>
#include <string>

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

  void add(const Occasion& begin, std::int64_t duration);

 private:
  Column& name_;
  Column& duration_;
  Column& span_id_;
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
