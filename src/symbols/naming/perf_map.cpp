#include "symbols/naming/perf_map.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/lines.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/elf_file.h"

namespace weft::symbols {

void PerfMap::update(int fd, uid_t user, std::int64_t started) {
  constexpr std::int64_t kClockGrain = 20 * kMillisecond;
  struct stat status {};
  const bool is_theirs =
      ::fstat(fd, &status) == 0 && (status.st_uid == user || status.st_uid == 0) &&
      std::pair(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) >=
          std::pair((started - kClockGrain) / kSecond, (started - kClockGrain) % kSecond);
  // A JVM writes the whole file anew each time.
  std::string block(last_line_.size(), '\0');
  if (!is_theirs || !read_exactly(fd, read_ - block.size(), block.data(), block.size()) ||
      block != last_line_) {
    *this = {};
  }
  block.resize(kMiB);
  while (is_theirs) {
    const ssize_t size = ::pread(fd, block.data(), block.size(), static_cast<off_t>(read_));
    std::string_view text(block.data(), std::max<ssize_t>(size, 0));
    text = text.substr(0, text.rfind('\n') + 1);  // the last line may be half written
    if (text.empty()) return;
    read_ += text.size();
    std::string_view line;
    while (!text.empty()) add_line(line = take_line(text));
    last_line_ = std::string(line) + '\n';
  }
}

void PerfMap::add_line(std::string_view line) {
  const auto take_number = [&] {
    if (line.starts_with("0x")) line.remove_prefix(2);
    const std::string_view digits = line.substr(0, line.find(' '));
    line = trim(line.substr(digits.size()));
    return leading_number<std::uint64_t>(digits, 16);
  };
  const std::optional<std::uint64_t> start = take_number(), size = take_number();
  if (!start || !size || *start + *size <= *start || line.empty()) return;
  // Code that was overwritten in part is gone as a whole.
  auto first = entries_.lower_bound(*start);
  if (first != entries_.begin() && std::prev(first)->second.end > *start) --first;
  entries_.erase(first, entries_.lower_bound(*start + *size));
  entries_[*start] = {*start + *size, std::string(line)};
}

std::string PerfMap::name_at(std::uint64_t address) const {
  auto entry = entries_.upper_bound(address);
  return entry != entries_.begin() && (--entry)->second.end > address ? entry->second.name : "";
}

}  // namespace weft::symbols
