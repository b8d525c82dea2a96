#pragma once

#include <condition_variable>
#include <shared_mutex>
#include <thread>

#include "view/page_trimmer.h"
#include "view/survey.h"

namespace weft::view {

// Reads a timeline once into a Survey that others may use meanwhile. One thread decodes and merges
// the events, a second arranges them on lanes, and a third makes the tiles. Only the second changes
// the survey.
class Builder {
 public:
  // Keeps the survey from changing while it lives.
  class Lease {
   public:
    const Survey& operator*() const { return survey_; }
    const Survey* operator->() const { return &survey_; }

   private:
    friend Builder;
    explicit Lease(const Builder& builder) : lock_(builder.mutex_), survey_(builder.survey_) {}

    std::shared_lock<std::shared_mutex> lock_;
    const Survey& survey_;
  };

  // The arguments must outlive the builder.
  Builder(const Timeline& timeline, const Selection& selection, const Limits& limits = {});
  ~Builder();

  Lease lease() const { return Lease(*this); }
  // Waits until the summary reaches past `time` or is done, or `progress` is cancelled.
  Lease lease_past(Time time, const Progress& progress) const;

  double progress() const;
  PageTrimmer& trimmer() const { return trimmer_; }

 private:
  void run();
  void read_all();

  Survey survey_;
  mutable std::shared_mutex mutex_;
  mutable std::condition_variable_any grown_;
  mutable PageTrimmer trimmer_;
  Progress progress_;
  std::thread thread_;
};

}  // namespace weft::view
