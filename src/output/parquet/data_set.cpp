#include "output/parquet/data_set.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"

namespace weft::parquet {
namespace {

bool is_data_set_or_empty(const std::string& path) {
  if (!is_directory(path)) return false;
  const std::vector<std::string> names = list_directory(path);
  // Another export may be just creating it.
  const auto is_ours = [](const std::string& name) {
    return name.starts_with(Workspace::kPrefix) || name == kSpansTable || name == kLossesTable ||
           name == kEventTables;
  };
  return std::all_of(names.begin(), names.end(), is_ours) ||
         (is_directory(path + "/" + kSpansTable) && is_directory(path + "/" + kLossesTable));
}

}  // namespace

DataSet::DataSet(std::string path, std::atomic<bool>& cancelled) : path_(std::move(path)) {
  is_new_ = ::mkdir(path_.c_str(), 0777) == 0;
  if (!is_new_ && errno != EEXIST) fail_errno("cannot create {}", path_);
  if (!is_data_set_or_empty(path_)) {
    fail(
        "{} exists, and is neither a Parquet data set of weft's nor an empty directory\n"
        "It was left alone. Choose another name with -o, or remove it.",
        path_);
  }
  workspace_.emplace(path_ + "/", path_, cancelled);
}

DataSet::~DataSet() {
  workspace_->remove();
  if (is_new_) ::rmdir(path_.c_str());  // which fails, as it should, if anything was added
}

std::string DataSet::stage(const std::string& table, const std::string& file) {
  staged_.push_back({fmt::format("{}/{}", workspace_->path(), staged_.size()),
                     fmt::format("{}/{}/{}", path_, table, file)});
  return staged_.back().from;
}

std::vector<DataSet::Move> DataSet::removals() {
  std::vector<std::string> tables = {kSpansTable, kLossesTable};
  for (const std::string& name : list_directory(path_ + "/" + kEventTables))
    tables.push_back(fmt::format("{}/{}", kEventTables, name));
  std::vector<Move> moves;
  for (const std::string& table : tables) {
    for (const std::string& file : superseded_) {
      std::string path = fmt::format("{}/{}/{}", path_, table, file);
      if (path_exists(path))
        moves.push_back(
            {std::move(path), fmt::format("{}/old{}", workspace_->path(), moves.size())});
    }
  }
  return moves;
}

void DataSet::make_directories_for(const std::string& file) const {
  for (std::size_t end = path_.size(); (end = file.find('/', end + 1)) != std::string::npos;)
    make_directory(file.substr(0, end));
}

void DataSet::commit() {
  if (Workspace::was_interrupted()) return;
  for (const Move& move : staged_) make_directories_for(move.to);
  std::vector<Move> moves = removals();
  moves.insert(moves.end(), staged_.begin(), staged_.end());
  for (std::size_t done = 0; done < moves.size(); ++done) {
    const Move& move = moves[done];
    if (::rename(move.from.c_str(), move.to.c_str()) == 0) continue;
    const int code = errno;
    const bool is_removal = done < moves.size() - staged_.size();
    if (is_removal && code == ENOENT) continue;  // by another export of the same input
    while (done-- != 0) ::rename(moves[done].to.c_str(), moves[done].from.c_str());
    throw SystemError(code, "cannot replace " + (is_removal ? move.from : move.to));
  }
}

}  // namespace weft::parquet
