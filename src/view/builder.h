#pragma once

#include <condition_variable>
#include <shared_mutex>
#include <thread>

#include "view/model.h"
#include "view/page_trimmer.h"

namespace weft::view {

// Reads a timeline once, on a thread of its own, into a Model that others may use meanwhile.
class Builder {
 public:
  // Keeps the model from changing while it lives.
  class Lease {
   public:
    const Model& operator*() const { return model_; }
    const Model* operator->() const { return &model_; }

   private:
    friend Builder;
    explicit Lease(const Builder& builder) : lock_(builder.mutex_), model_(builder.model_) {}

    std::shared_lock<std::shared_mutex> lock_;
    const Model& model_;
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

  Model model_;
  mutable std::shared_mutex mutex_;
  mutable std::condition_variable_any grown_;
  mutable PageTrimmer trimmer_;
  Progress progress_;
  std::thread thread_;
};

}  // namespace weft::view
