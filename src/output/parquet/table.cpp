#include "output/parquet/table.h"

namespace weft::parquet {
namespace {

template <class Header>
std::string with_name(const Header& header, const std::string& name) {
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + name;
}

}  // namespace

void Table::send(EncoderProcess& encoder, bool is_last) {
  GroupHeader group{rows_, 0, static_cast<std::uint32_t>(columns_.size()),
                    static_cast<std::uint16_t>(path_.size()), is_last};
  for (const Column& column : columns_)
    group.data_size += column.levels_.size() + column.values_.size();
  encoder.send(with_name(group, path_));
  for (Column& column : columns_) {
    const ColumnHeader header{column.levels_.size(), column.values_.size(),
                              static_cast<std::uint32_t>(column.name_.size()), column.type_,
                              column.shape_};
    encoder.send(with_name(header, column.name_));
    encoder.send(column.levels_.view());
    encoder.send(column.values_.view());
    column.levels_.clear();
    if (column.shape_ != Shape::constant) column.values_.clear();
  }
  rows_ = 0;
  size_ = 0;
}

void Table::free_memory() {
  for (Column& column : columns_) {
    column.levels_ = TextBuffer();
    if (column.shape_ != Shape::constant) column.values_ = TextBuffer();
  }
}

}  // namespace weft::parquet
