#include "output/parquet/table.h"

namespace weft::parquet {
namespace {

template <class Header>
std::string with_name(const Header& header, const std::string& name) {
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + name;
}

}  // namespace

void Table::send(EncoderProcess& encoder, bool is_last) {
  GroupHeader group{keys_.size(), 0, static_cast<std::uint32_t>(columns_.size()),
                    static_cast<std::uint16_t>(path_.size()), is_last};
  for (const Column& column : columns_)
    group.data_size += column.levels_.size() + column.values_.size();
  encoder.send(with_name(group, path_));
  encoder.send({reinterpret_cast<const char*>(keys_.data()), keys_.size() * sizeof(std::uint32_t)});
  for (Column& column : columns_) {
    const ColumnHeader header{column.levels_.size(), column.values_.size(),
                              static_cast<std::uint32_t>(column.name_.size()), column.type_,
                              column.shape_};
    encoder.send(with_name(header, column.name_));
    encoder.send(column.levels_.view());
    encoder.send(column.values_.view());
    column.levels_.clear();
    column.values_.clear();
  }
  keys_.clear();
  known_.clear();
  key_count_ = 0;
  size_ = 0;
}

void Table::free_memory() {
  keys_ = std::vector<std::uint32_t>();
  for (Column& column : columns_) {
    column.levels_ = TextBuffer();
    column.values_ = TextBuffer();
  }
}

}  // namespace weft::parquet
