#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace weft {

// A table as it was at one moment. It holds only the rows that had changed since the moment before,
// so a checkpoint costs what happened since the last, and not what the trace has had in all.
template <class Row>
class Saved {
 public:
  std::vector<Row> rows() const {
    std::vector<Row> table;
    if (changes_) changes_->apply_to(table);
    return table;
  }
  std::size_t changed() const { return changes_ ? changes_->rows.size() : 0; }

 private:
  template <class>
  friend class Saver;

  struct Changes {
    std::shared_ptr<const Changes> earlier;
    std::size_t size = 0;
    std::vector<std::pair<std::size_t, Row>> rows;

    void apply_to(std::vector<Row>& table) const {
      if (earlier) earlier->apply_to(table);
      table.resize(size);
      for (const auto& [place, row] : rows) table[place] = row;
    }
  };

  std::shared_ptr<const Changes> changes_;
};

// Saves one table again and again. The table never shrinks.
template <class Row>
class Saver {
 public:
  Saved<Row> save(const std::vector<Row>& table) {
    // Starting afresh keeps the cost of rows() near that of the table.
    constexpr std::size_t kLongestChain = 256;
    if (chained_rows_ > 8 * table.size() || links_ == kLongestChain) *this = {};
    typename Saved<Row>::Changes changes{last_.changes_, table.size()};
    for (std::size_t place = 0; place < table.size(); ++place) {
      if (place < copy_.size() && copy_[place] == table[place]) continue;
      changes.rows.emplace_back(place, table[place]);
    }
    if (changes.rows.empty()) return last_;
    copy_.resize(table.size());
    for (const auto& [place, row] : changes.rows) copy_[place] = row;
    chained_rows_ += changes.rows.size();
    ++links_;
    changes.rows.shrink_to_fit();
    last_.changes_ = std::make_shared<const typename Saved<Row>::Changes>(std::move(changes));
    return last_;
  }

 private:
  Saved<Row> last_;
  std::vector<Row> copy_;  // what `last_` holds
  std::size_t chained_rows_ = 0;
  std::size_t links_ = 0;
};

}  // namespace weft
