#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

namespace weft::view {

// Keeps the mapped pages of the traces from piling up in the resident set, whoever reads them and
// however many streams there are. It sleeps while nobody does.
class PageTrimmer {
 public:
  // Lives while its owner reads.
  class Reading {
   public:
    explicit Reading(PageTrimmer& trimmer);
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;
    ~Reading();

   private:
    PageTrimmer& trimmer_;
  };

  PageTrimmer();
  ~PageTrimmer();

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  int readers_ = 0;
  bool has_read_ = false;  // since the last look
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::view
