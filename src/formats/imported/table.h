#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/flat_map.h"
#include "base/spill.h"
#include "event/trace.h"
#include "formats/imported/text_file.h"

// Text describes no types and has no index, so its readers parse it once into a Table. That keeps
// its rows and their fields in temporary files. Only names and types stay in memory.
namespace weft::imported {

// docs/reference/limits.md states these.
inline constexpr std::size_t kMostTypes = 1 << 18;  // and names
inline constexpr std::size_t kMostFieldsInAll = 1 << 21;
inline constexpr std::size_t kMostFields = 256;
inline constexpr std::size_t kMostThreads = 1 << 20;
inline constexpr std::size_t kMostLanes = UINT16_MAX;
inline constexpr std::size_t kLongestText = (1 << 24) - 1;

// A compound value is an array of 64-bit integers, whose bytes are its `text`. Its `bits` hold the
// elements' Value::Type.
struct NamedValue {
  std::string_view name;
  Value value;
  Field::Role role = Field::Role::payload;
};

inline Value text_value(std::string_view text) {
  return {Value::Type::text, 0, text};
}
inline Value signed_value(std::int64_t number) {
  return {Value::Type::signed_integer, static_cast<std::uint64_t>(number)};
}
// A decimal number of any kind, or else the text itself.
Value number_or_text(std::string_view text);

using NameId = std::uint32_t;
using LaneId = std::uint16_t;  // a stream

struct StoredFields {
  std::uint64_t offset = 0;  // it grows with each event that has a field
  std::uint32_t shape = 0;   // their names and types; 0 has none
};

struct Gap {
  std::int64_t from = 0;
  std::int64_t until = 0;
  LossReason reason = LossReason::damaged;
  std::optional<std::uint64_t> count;
  bool is_final = false;  // the file is cut short
};

class Table final : public Trace {
 public:
  struct Entry {
    std::int64_t ts;
    NameId name;
    StoredFields fields;
    Kind kind;
    std::int32_t tid;
    LaneId lane;
    bool has_id = false;
    std::uint64_t detail = 0;  // the span's id; or from keep(), the body of a line of ftrace
  };

  Table(std::string file_path, std::shared_ptr<const TextFile> file, const Traits& own_traits);
  ~Table() override;

  // These throw an Error past a limit.
  NameId name_id(std::string_view name);
  LaneId lane_id(std::string_view instance, std::int32_t cpu);
  // The shape that `name` had last is tried first.
  StoredFields store(NameId name, std::span<const NamedValue> values);
  void check_threads(std::size_t count) const;

  // A reference to the text, which is copied unless it lies in the file.
  std::uint64_t keep(std::string_view text);
  std::string_view kept(std::uint64_t reference) const;
  std::uint64_t keep(const Gap& gap);

  void add(const Entry& entry);
  // `after` is the StoredFields::offset of the event that it follows.
  void add_loss(std::int64_t ts, LaneId lane, std::uint64_t kept_gap, std::uint64_t after = 0);
  bool empty() const { return spilled_rows_.size() == 0; }

  enum class Order : std::uint8_t { as_added, by_time };  // at one time, by their fields' offsets
  void finish(Order order);

  std::unordered_map<std::uint64_t, std::string> symbols;  // by address
  std::string summary;                                     // for describe()

  const std::vector<const EventType*>& types() const override { return types_; }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const override;
  std::string describe() const override;
  std::optional<std::int64_t> time_of(std::uint64_t raw, const TimeOptions& time) const override;
  std::string_view symbol_at(std::uint64_t address) const override;

 private:
  class StoredType;
  class RowSource;
  struct Row {
    std::int64_t ts;
    std::uint64_t fields : 48;
    std::uint64_t lane : 16;
    std::uint64_t detail;
    std::uint32_t type;
    std::int32_t tid;
  };
  struct Lane {
    Stream stream;
    Packet packet;
  };
  struct Name {
    std::string text;
    std::uint32_t last_shape = 0;
  };
  using Shape = std::vector<Field>;  // with the names as given

  static constexpr std::uint32_t kLossType = UINT32_MAX;

  std::uint32_t shape_of(std::span<const NamedValue> values);
  std::uint32_t add_type(const Entry& entry);
  void count_fields(std::size_t more);
  void add_row(const Row& row);
  Gap gap_of(const Row& loss) const;

  std::shared_ptr<const TextFile> file_;
  std::deque<Name> names_;
  std::unordered_map<std::string_view, NameId> name_ids_;
  std::vector<Shape> shapes_{1};
  std::unordered_map<std::string, std::uint32_t> shape_ids_{{"", 0}};
  std::size_t field_count_ = 0;
  std::vector<std::unique_ptr<StoredType>> own_types_;
  std::vector<const EventType*> types_;
  FlatMap<std::uint32_t> type_ids_;
  std::deque<Lane> lanes_;
  std::map<std::pair<std::string, std::int32_t>, LaneId> lane_ids_;
  std::string key_;

  Spill spilled_rows_;
  Spill spilled_bytes_;
  std::span<const Row> rows_;
  const std::uint8_t* bytes_ = nullptr;
  std::vector<std::size_t> starts_;  // the first row of each lane, in order
  std::vector<std::size_t> losses_;  // rows
};

}  // namespace weft::imported
