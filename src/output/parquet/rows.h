#pragma once

#include <optional>
#include <span>
#include <string>

#include "output/parquet/field_columns.h"
#include "timeline/threads.h"

// The three kinds of table.
namespace weft::parquet {

// When and where something happened.
struct Occasion {
  std::int64_t ts;
  const Part* part;
  const Machine* machine;
  std::int32_t cpu;
};

// The columns that every table has.
class Rows {
 public:
  Rows(std::string path, const std::string& recording);

  Table table;
  std::size_t held = 0;  // the largest table.size() since its memory was freed

 protected:
  void add_occasion(const Occasion& occasion);

 private:
  Column& ts_;
  Column& wall_;
  Column& cpu_;
  Column& error_;
  Column& unsynchronised_;
};

class AuthoredRows : public Rows {
 public:
  AuthoredRows(std::string path, const std::string& recording);

 protected:
  void add_author(const Thread& author);

 private:
  Column& pid_;
  Column& tid_;
  Column& vpid_;
  Column& vtid_;
  Column& comm_;
  std::string scratch_;
};

class EventRows final : public AuthoredRows {
 public:
  // `types` are all that have the table's name.
  EventRows(std::string path, const std::string& recording,
            std::span<const EventType* const> types);

  void add(const Occasion& occasion, const Thread& author, const Event& event,
           const std::optional<std::uint64_t>& span_id);

 private:
  Column* kind_;     // null if all types are of one kind
  Column* span_id_;  // null if no type has one
  FieldColumns fields_;
};

class SpanRows final : public AuthoredRows {
 public:
  SpanRows(std::string path, const std::string& recording);

  // `name` is valid UTF-8.
  void add(const Occasion& begin, const Thread& author, std::string_view name,
           std::int64_t duration, const std::optional<std::uint64_t>& span_id);

 private:
  Column& name_;
  Column& duration_;
  Column& span_id_;
};

class LossRows final : public Rows {
 public:
  LossRows(std::string path, const std::string& recording);

  void add(const Occasion& occasion, const Event& loss);

 private:
  Column& until_;
  Column& source_;
  Column& count_;
  Column& reason_;
};

}  // namespace weft::parquet
