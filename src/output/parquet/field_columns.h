#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/flat_map.h"
#include "event/event_type.h"
#include "output/parquet/table.h"

namespace weft::parquet {

// The columns for the fields of the event types that share a name. Each field name and type that
// any of them has gets a column, which is null for the others.
class FieldColumns {
 public:
  FieldColumns(Table& table, std::span<const EventType* const> types);

  void add(const Event& event);

 private:
  void add_field(Column& column, const Event& event, const Field& field);
  void add_value(Column& column, const Value& value, Level level);

  std::vector<Column*> columns_;
  FlatMap<std::vector<const Field*>> sources_;  // by type: the field for each column, or null
  std::string scratch_;
  std::string valid_;
  TextBuffer json_;
};

}  // namespace weft::parquet
