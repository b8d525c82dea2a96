#include "output/sorted_lines.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <queue>

#include "base/error.h"
#include "base/random.h"

namespace weft {
namespace {

constexpr std::size_t kSortedBlock = 64 << 10;

}  // namespace

class SortedLines::Run {
 public:
  Run(const File& file, std::uint64_t begin, std::uint64_t end)
      : file_(file), at_(begin), end_(end) {}

  bool next() {
    if (at_ == end_ && rest_.empty()) return false;
    std::memcpy(&entry, take(sizeof entry).data(), sizeof entry);
    line = take(entry.size);
    return true;
  }

  Entry entry{};
  std::string_view line;

 private:
  std::string_view take(std::size_t size) {
    if (rest_.size() < size) {
      at_ -= rest_.size();
      buffer_.resize(std::min(std::max(size, kSortedBlock), end_ - at_));
      if (file_.read_at(at_, buffer_.data(), buffer_.size()) < std::max(size, buffer_.size()))
        fail("{} was cut short", file_.path());
      at_ += buffer_.size();
      rest_ = buffer_;
    }
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  const File& file_;
  std::uint64_t at_;
  const std::uint64_t end_;
  std::string buffer_;
  std::string_view rest_;
};

void SortedLines::sort() {
  std::ranges::stable_sort(entries_, {}, &Entry::key);
  if (entries_.size() < most_) return;
  entries_.resize(most_);
  limit_ = entries_.back().key;
  std::string kept;
  for (Entry& entry : entries_)
    kept.append(text_, std::exchange(entry.place, kept.size()), entry.size);
  text_ = std::move(kept);
}

void SortedLines::spill() {
  sort();
  if (!file_) {
    const std::string path =
        fmt::format("{}/weft-sort-{:016x}", std::filesystem::temp_directory_path().string(),
                    random_bits<std::uint64_t>());
    file_.emplace(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    ::unlink(path.c_str());
  }
  std::string block;
  for (const Entry& entry : entries_) {
    block.append(reinterpret_cast<const char*>(&entry), sizeof entry)
        .append(text_, entry.place, entry.size);
    if (block.size() < kSortedBlock && &entry != &entries_.back()) continue;
    file_->write(bytes_of(block));
    block.clear();
  }
  ends_.push_back(file_->size());
  entries_.clear();
  text_.clear();
}

void SortedLines::add(const Key& key, std::string_view line) {
  entries_.push_back({key, text_.size(), line.size()});
  text_ += line;
  if (entries_.size() / 2 > most_) sort();
  if (text_.size() + entries_.size() * sizeof(Entry) >= memory_) spill();
}

void SortedLines::finish(const std::function<bool(std::string_view)>& write) {
  std::string block;
  std::uint64_t count = 0;
  const auto put = [&](std::string_view line) {
    block += line;
    return (block.size() < kSortedBlock || write(std::exchange(block, {}))) && ++count < most_;
  };
  if (!file_) {
    sort();
    for (const Entry& entry : entries_) {
      if (!put(std::string_view(text_).substr(entry.place, entry.size))) break;
    }
  } else {
    spill();
    std::deque<Run> runs;
    using Head = std::pair<Key, std::size_t>;
    std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
    for (std::size_t i = 0; i < ends_.size(); ++i) {
      if (runs.emplace_back(*file_, i == 0 ? 0 : ends_[i - 1], ends_[i]).next())
        heads.emplace(runs[i].entry.key, i);
    }
    while (!heads.empty()) {
      const std::size_t i = heads.top().second;
      heads.pop();
      if (!put(runs[i].line)) break;
      if (runs[i].next()) heads.emplace(runs[i].entry.key, i);
    }
  }
  if (!block.empty()) write(block);
}

}  // namespace weft
