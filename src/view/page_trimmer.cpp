#include "view/page_trimmer.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "base/file.h"
#include "base/mapped_pages.h"
#include "base/text.h"

namespace weft::view {
namespace {

constexpr std::uint64_t kMostResident = 64 << 20;
constexpr std::chrono::milliseconds kInterval(10);

bool holds_too_much() {
  const std::string sizes = try_read_file("/proc/self/statm").value_or("");
  const std::vector<std::string_view> pages = split(sizes, ' ');
  constexpr std::size_t kOfFiles = 2;
  return pages.size() <= kOfFiles ||
         std::strtoull(pages[kOfFiles].data(), nullptr, 10) * ::getpagesize() > kMostResident;
}

}  // namespace

PageTrimmer::Reading::Reading(PageTrimmer& trimmer) : trimmer_(trimmer) {
  const std::lock_guard lock(trimmer_.mutex_);
  ++trimmer_.readers_;
  trimmer_.has_read_ = true;
  trimmer_.changed_.notify_one();
}

PageTrimmer::Reading::~Reading() {
  const std::lock_guard lock(trimmer_.mutex_);
  --trimmer_.readers_;
}

PageTrimmer::PageTrimmer() : thread_([this] { run(); }) {}

PageTrimmer::~PageTrimmer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void PageTrimmer::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return has_read_ || stopping_; });
    if (changed_.wait_for(lock, kInterval, [&] { return stopping_; })) return;
    has_read_ = readers_ != 0;
    lock.unlock();
    if (holds_too_much()) release_mapped_pages();
    lock.lock();
  }
}

}  // namespace weft::view
