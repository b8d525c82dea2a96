#include "capture/kernel/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

namespace weft {
namespace {

constexpr std::uint64_t kLargestSegment = 64 << 20;
// A limit is kept by removing whole segments, so three quarters of it or more stay in use.
constexpr std::uint64_t kSegmentsInLimit = 4;

}  // namespace

const File& KernelSpool::Stream::tail(std::uint64_t events_before) {
  if (!tail_ || filled_ >= segment_size_) spool_->start_segment(*this, events_before);
  return tail_.value();
}

KernelSpool::KernelSpool(std::string directory, std::uint64_t budget, std::size_t stream_count)
    : directory_(std::move(directory)),
      budget_(budget),
      stream_count_(stream_count),
      found_(list(directory_)) {}

KernelSpool::Stream& KernelSpool::add_stream(std::string name, std::uint64_t limit,
                                             std::uint64_t unit) {
  std::uint64_t size = kLargestSegment;
  if (limit != 0) size = std::min(size, limit / kSegmentsInLimit);
  if (budget_ != 0) size = std::min(size, budget_ / stream_count_ / kSegmentsInLimit);
  Stream& stream = streams_.emplace_back();
  stream.spool_ = this;
  stream.limit_ = limit;
  stream.segment_size_ = std::max(unit, size - size % unit);
  if (found_.contains(name)) stream.next_number_ = found_[name].back().number + 1;
  stream.name_ = std::move(name);
  return stream;
}

void KernelSpool::start_segment(Stream& stream, std::uint64_t events_before) {
  File next(
      fmt::format("{}/{}.{}.{}", directory_, stream.name_, stream.next_number_++, events_before),
      O_WRONLY | O_CREAT | O_EXCL);
  const std::lock_guard lock(mutex_);
  if (stream.tail_) {
    closed_.push_back({&stream, stream.tail_->path(), stream.filled_});
    stream.closed_bytes_ += stream.filled_;
    used_ += stream.filled_;
  } else {
    used_ += stream.segment_size_;
  }
  stream.tail_ = std::move(next);
  stream.filled_ = 0;
  while (stream.limit_ != 0 && stream.closed_bytes_ != 0 &&
         stream.closed_bytes_ + stream.segment_size_ > stream.limit_) {
    remove_oldest(&stream);
  }
  while (budget_ != 0 && used_ > budget_ && !closed_.empty()) remove_oldest(closed_.front().stream);
}

void KernelSpool::remove_oldest(const Stream* of) {
  const auto oldest = std::find_if(closed_.begin(), closed_.end(),
                                   [of](const Closed& closed) { return closed.stream == of; });
  if (::unlink(oldest->path.c_str()) != 0) fail_errno("cannot remove {}", oldest->path);
  oldest->stream->closed_bytes_ -= oldest->size;
  used_ -= oldest->size;
  closed_.erase(oldest);
}

KernelSpool::Listing KernelSpool::list(const std::string& directory) {
  Listing listing;
  for (const std::string& name : list_directory(directory)) {
    const std::vector<std::string_view> parts = split(name, '.');
    if (parts.size() != 3) continue;
    const auto number = whole_number<std::uint64_t>(parts[1]);
    const auto events_before = whole_number<std::uint64_t>(parts[2]);
    if (!number || !events_before) continue;
    listing[std::string(parts[0])].push_back(
        {fmt::format("{}/{}", directory, name), *number, *events_before});
  }
  for (auto& [stream, segments] : listing) {
    std::sort(segments.begin(), segments.end(),
              [](const Segment& a, const Segment& b) { return a.number < b.number; });
  }
  return listing;
}

}  // namespace weft
