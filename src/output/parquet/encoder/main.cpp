// weft-parquet: turns the row groups that `weft export` sends into Parquet files. See messages.h.

#include <arrow/io/file.h>
#include <parquet/exception.h>
#include <parquet/file_writer.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "output/parquet/encoder/columns.h"

namespace {

using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;
using weft::parquet::ColumnType;
using weft::parquet::GroupHeader;
using weft::parquet::Keys;
using weft::parquet::Level;
using weft::parquet::ReceivedColumn;
using weft::parquet::Shape;

// Holds a descriptor only while a row group is written, since there may be thousands of tables.
class TableFile final : public arrow::io::OutputStream {
 public:
  explicit TableFile(std::string path) : path_(std::move(path)) {}

  arrow::Status Write(const void* data, std::int64_t size) override {
    if (file_ == nullptr) {
      ARROW_ASSIGN_OR_RAISE(file_, arrow::io::FileOutputStream::Open(path_, /*append=*/true));
    }
    size_ += size;
    return file_->Write(data, size);
  }
  arrow::Status Close() override {
    return file_ != nullptr ? std::exchange(file_, nullptr)->Close() : arrow::Status::OK();
  }
  arrow::Result<std::int64_t> Tell() const override { return size_; }
  bool closed() const override { return false; }

 private:
  std::string path_;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::int64_t size_ = 0;
};

NodePtr value_node(const std::string& name, ColumnType type, Repetition::type repetition) {
  const auto node = [&](parquet::Type::type physical, std::shared_ptr<const LogicalType> logical) {
    return PrimitiveNode::Make(name, repetition, std::move(logical), physical);
  };
  switch (type) {
    case ColumnType::int64:
      return node(parquet::Type::INT64, LogicalType::None());
    case ColumnType::uint64:
      return node(parquet::Type::INT64, LogicalType::Int(64, false));
    case ColumnType::float64:
      return node(parquet::Type::DOUBLE, LogicalType::None());
    case ColumnType::float32:
      return node(parquet::Type::FLOAT, LogicalType::None());
    case ColumnType::boolean:
      return node(parquet::Type::BOOLEAN, LogicalType::None());
    case ColumnType::string:
      return node(parquet::Type::BYTE_ARRAY, LogicalType::String());
    case ColumnType::binary:
      return node(parquet::Type::BYTE_ARRAY, LogicalType::None());
    case ColumnType::int32:
      return node(parquet::Type::INT32, LogicalType::None());
    case ColumnType::timestamp:
      return node(parquet::Type::INT64,
                  LogicalType::Timestamp(true, LogicalType::TimeUnit::MICROS));
  }
  throw std::runtime_error("a column has an unknown type");
}

NodePtr column_node(const ReceivedColumn& column) {
  const ColumnType type = column.header.type;
  if (column.header.shape != Shape::list)
    return value_node(column.name, type, Repetition::OPTIONAL);
  const NodePtr element = value_node("element", type, Repetition::REQUIRED);
  return GroupNode::Make(column.name, Repetition::OPTIONAL,
                         {GroupNode::Make("list", Repetition::REPEATED, {element})},
                         LogicalType::List());
}

class TableWriter {
 public:
  TableWriter(const std::string& path, const std::vector<ReceivedColumn>& columns)
      : file_(std::make_shared<TableFile>(path)) {
    parquet::WriterProperties::Builder properties;
    properties.compression(parquet::Compression::ZSTD)->compression_level(1)->disable_dictionary();
    properties.disable_write_page_index()->set_size_statistics_level(
        parquet::SizeStatisticsLevel::None);
    parquet::schema::NodeVector nodes;
    for (const ReceivedColumn& column : columns) {
      nodes.push_back(column_node(column));
      const ColumnType type = column.header.type;
      const std::string leaf =
          column.name + (column.header.shape == Shape::list ? ".list.element" : "");
      if (type == ColumnType::string || type == ColumnType::binary) {
        // The range of a text column costs a comparison a row, and seldom rules out a row group.
        properties.enable_dictionary(leaf)->disable_statistics(leaf);
      } else if (type != ColumnType::boolean && type != ColumnType::float32 &&
                 type != ColumnType::float64) {
        properties.encoding(leaf, parquet::Encoding::DELTA_BINARY_PACKED);
      }
    }
    const NodePtr schema = GroupNode::Make("schema", Repetition::REQUIRED, nodes);
    writer_ = parquet::ParquetFileWriter::Open(file_, std::static_pointer_cast<GroupNode>(schema),
                                               properties.build());
  }

  void write(const Keys& keys, const std::vector<ReceivedColumn>& columns) {
    if (!keys.empty()) {
      parquet::RowGroupWriter* group = writer_->AppendRowGroup();
      for (const ReceivedColumn& column : columns) write_column(*group->NextColumn(), column, keys);
      group->Close();
    }
    PARQUET_THROW_NOT_OK(file_->Close());
  }

  void finish() {
    writer_->Close();
    PARQUET_THROW_NOT_OK(file_->Close());
  }

 private:
  std::shared_ptr<TableFile> file_;
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
};

void receive(void* into, std::size_t size) {
  if (std::fread(into, 1, size, stdin) != size) throw std::runtime_error("the input is cut short");
}

std::string receive_text(std::size_t size) {
  std::string text(size, '\0');
  receive(text.data(), size);
  return text;
}

struct Group {
  GroupHeader header;
  std::string path;
  Keys keys;
  std::vector<ReceivedColumn> columns;
  std::vector<std::uint8_t> storage;
};

// Returns false at the input's end.
bool receive_group(Group& group) {
  if (std::fread(&group.header, sizeof group.header, 1, stdin) != 1) return false;
  group.path = receive_text(group.header.path_size);
  group.keys.resize(group.header.rows);
  receive(group.keys.data(), group.keys.size() * sizeof(std::uint32_t));
  if (group.storage.size() < group.header.data_size) {
    group.storage = std::vector<std::uint8_t>();
    group.storage.resize(group.header.data_size);
  }
  std::uint8_t* at = group.storage.data();
  group.columns.resize(group.header.columns);
  for (ReceivedColumn& column : group.columns) {
    receive(&column.header, sizeof column.header);
    column.name = receive_text(column.header.name_size);
    column.levels = reinterpret_cast<const Level*>(at);
    column.values = at + column.header.levels_size;
    const std::size_t size = column.header.levels_size + column.header.values_size;
    receive(std::exchange(at, at + size), size);
  }
  return true;
}

[[noreturn]] void give_up(const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::_Exit(1);
}

// Receives on a thread of its own. Tables often fill at about the same time, and weft would
// otherwise wait for each to be encoded.
class Inbox {
 public:
  // Null at the input's end. The group lasts until the next call.
  const Group* next() {
    std::unique_lock lock(mutex_);
    released_ = handed_out_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return ended_ || received_ > handed_out_; });
    return received_ > handed_out_ ? &groups_[handed_out_++ % kGroups] : nullptr;
  }

 private:
  static constexpr std::size_t kGroups = 4;

  void receive_all() try {
    for (std::unique_lock lock(mutex_); !ended_; changed_.notify_all()) {
      changed_.wait(lock, [&] { return received_ < released_ + kGroups; });
      Group& group = groups_[received_ % kGroups];
      lock.unlock();
      const bool came = receive_group(group);
      lock.lock();
      received_ += came ? 1 : 0;
      ended_ = !came;
    }
  } catch (const std::exception& error) {
    give_up(error);
  }

  Group groups_[kGroups];
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t received_ = 0;
  std::size_t handed_out_ = 0;
  std::size_t released_ = 0;
  bool ended_ = false;
  std::jthread receiver_{[this] { receive_all(); }};
};

// A failure ends the process here, since the inbox could not be made to stop.
void encode(Inbox& inbox) try {
  std::map<std::string, TableWriter> tables;
  while (const Group* group = inbox.next()) {
    const auto table = tables.try_emplace(group->path, group->path, group->columns).first;
    table->second.write(group->keys, group->columns);
    if (group->header.is_last == 0) continue;
    table->second.finish();
    tables.erase(table);
  }
} catch (const std::exception& error) {
  give_up(error);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || std::strcmp(argv[1], weft::parquet::kProtocol) != 0) {
    std::fputs("weft-parquet is run by `weft export --format parquet`, of the same release\n",
               stderr);
    return 2;
  }
  try {
    Inbox inbox;
    encode(inbox);
  } catch (const std::exception& error) {
    give_up(error);
  }
}
