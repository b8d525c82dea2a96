#include "timeline/merge_ahead.h"

#include <algorithm>
#include <system_error>
#include <thread>

#include "base/workers.h"
#include "timeline/read_ahead.h"

namespace weft {
namespace {

// Starting a thread costs about as much as a twentieth of these.
constexpr std::size_t kEventsAlone = 1 << 16;
// Enough to last while the other thread wakes up.
constexpr std::size_t kEventsAhead = 1 << 14;

class MergedSource final : public Source {
 public:
  explicit MergedSource(Merge& merge) : merge_(merge) {}

  bool read(Batch& batch, std::size_t limit) override {
    auto merged = std::make_shared<MergedEvents>();
    merged->events.swap(batch.events);
    const bool has_events = merge_.read(*merged, limit);
    merged->events.swap(batch.events);
    batch.storage = std::move(merged);
    return has_events;
  }

  void seek(std::int64_t /*ts*/) override {}
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

 private:
  Merge& merge_;
};

}  // namespace

class MergeAhead::Helper {
 public:
  Helper(Merge& merge, std::size_t limit)
      : source_(ahead_.add(std::make_unique<MergedSource>(merge),
                           std::max<std::size_t>(kEventsAhead / limit, 2))) {
    if (usable_cpus(2) < 2) return;
    try {
      thread_ = std::thread([this] { ahead_.help_until([this] { return is_over_.load(); }, {}); });
    } catch (const std::system_error&) {
      // At a limit on threads, the reader merges for itself.
    }
  }

  ~Helper() {
    is_over_ = true;
    ahead_.wake();
    if (thread_.joinable()) thread_.join();
  }

  std::span<const Event> read(std::size_t limit) {
    return source_->read(batch_, limit) ? batch_.events : std::span<const Event>();
  }

 private:
  ReadAhead ahead_;
  const std::unique_ptr<Source> source_;
  Batch batch_;
  std::atomic<bool> is_over_ = false;
  std::thread thread_;
};

MergeAhead::MergeAhead(Merge merge, std::size_t limit) : merge_(std::move(merge)), limit_(limit) {}

MergeAhead::~MergeAhead() = default;

std::span<const Event> MergeAhead::read() {
  if (events_ >= kEventsAlone) {
    if (!helper_) helper_ = std::make_unique<Helper>(merge_, limit_);
    return helper_->read(limit_);
  }
  merge_.read(merged_, limit_);
  events_ += merged_.events.size();
  return merged_.events;
}

}  // namespace weft
