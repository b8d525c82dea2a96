#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "output/staged_output.h"

namespace weft::parquet {

inline constexpr const char* kSpansTable = "spans";
inline constexpr const char* kLossesTable = "losses";
inline constexpr const char* kEventTables = "events";

// A directory that any number of exports add to, at the same time too. One export's files are
// written under hidden names, and replace those of an earlier export of the same inputs all at
// once.
class DataSet {
 public:
  // Throws if something is at `path` that is neither a data set nor an empty directory. Signals are
  // handled as by Workspace.
  DataSet(std::string path, std::atomic<bool>& cancelled);
  DataSet(const DataSet&) = delete;
  DataSet& operator=(const DataSet&) = delete;
  ~DataSet();

  // Has commit() remove this file from every table.
  void supersede(std::string file) { superseded_.push_back(std::move(file)); }

  // Returns where to write what is to become `file` of `table`.
  std::string stage(const std::string& table, const std::string& file);

  // Does nothing if a signal came. If it throws, the data set has the rows that it had.
  void commit();

 private:
  struct Move {
    std::string from;
    std::string to;
  };

  std::vector<Move> removals();
  void make_directories_for(const std::string& file) const;

  const std::string path_;
  bool is_new_ = false;
  std::optional<Workspace> workspace_;
  std::vector<std::string> superseded_;
  std::vector<Move> staged_;
};

}  // namespace weft::parquet
