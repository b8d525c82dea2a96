#pragma once

#include <cstdint>
#include <map>
#include <queue>
#include <span>
#include <tuple>
#include <vector>

#include "formats/imported/table.h"

namespace weft::imported {

inline constexpr NameId kNoName = UINT32_MAX;
inline constexpr std::int64_t kNever = INT64_MAX;

// An event as Chrome and atrace write it: in any order, and an end perhaps without its name.
struct Mark {
  enum class Phase : std::uint8_t {
    begin,
    end,
    async_begin,
    async_end,
    complete,
    instant,
    counter,
    loss,
  };

  std::int64_t ts = 0;
  // When a complete span ends, or kNever. The id of an asynchronous one.
  std::int64_t extent = 0;
  std::uint64_t fields = 0;  // these two are a StoredFields
  std::uint32_t shape = 0;
  NameId name = kNoName;
  NameId scope = 0;  // within which an id is unique
  std::int32_t tid = kNoThread;
  LaneId lane = 0;
  Phase phase = Phase::instant;

  bool overlaps : 1 = false;  // it lies outside its thread's nesting

  // The Pairer's own. It also puts the place of their partner in the `extent` of begins and ends.
  bool has_begun : 1 = false;
  bool has_ended : 1 = false;
  std::uint32_t order = 0;
};

// Turns marks into the begins and ends that weft's spans have: in time order, each with its name,
// and nested in their thread. A span that does not nest gets an id, as the asynchronous ones have.
class Pairer {
 public:
  explicit Pairer(Table& table) : table_(table) {}

  void add(Mark mark, std::span<const NamedValue> values = {});
  void add_loss(const Gap& gap, LaneId lane);
  // Whether a lost event could make two spans look like one.
  bool has_pairs() const { return has_pairs_; }

  // Fills the table, whose `groups` must be known, and finishes it.
  void finish();

 private:
  using Place = std::uint32_t;  // in `marks_`
  struct Thread {
    std::vector<Place> open;
    std::int64_t last_begin = 0;  // of its last complete span in the file
    std::int64_t last_end = 0;
  };
  struct OpenAsync {
    Place begin;
    std::uint64_t id;
  };
  // The id, the name, the process and the scope.
  using AsyncKey = std::tuple<std::int64_t, NameId, std::int32_t, NameId>;
  using OpenAsyncs = std::map<AsyncKey, std::vector<OpenAsync>>;
  struct Ending {
    std::int64_t ts;
    Place begin;
    bool operator<(const Ending& other) const {
      return ts != other.ts ? ts > other.ts : begin < other.begin;
    }
  };

  Thread& thread_of(const Mark& mark);
  std::int32_t process_of(const Mark& mark) const;
  bool is_before(const Mark& a, const Mark& b) const;
  void pair_begins_and_ends();
  std::int64_t end_of(const Mark& begin) const;

  void put(Place place);
  void put_event(const Mark& mark, Kind kind, std::optional<std::uint64_t> id = std::nullopt);
  void begin(Place place);
  void begin_those_around(Place place);
  void end(Place place);
  void put_end(Mark& begin);
  void end_until(std::int64_t ts);
  void begin_async(Place place);
  OpenAsyncs::iterator find_begin(const Mark& end);
  void end_async(Mark end);

  Table& table_;
  Spill spilled_;
  std::span<Mark> marks_;
  std::uint32_t count_ = 0;
  FlatMap<Thread> threads_;
  bool has_pairs_ = false;
  bool has_complete_ = false;
  // Above 0 if the file writes inner spans before outer ones, as most do.
  std::int64_t inner_first_ = 0;
  std::priority_queue<Ending> endings_;  // of the open complete spans
  OpenAsyncs open_asyncs_;
};

}  // namespace weft::imported
