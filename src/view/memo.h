#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "timeline/selected_source.h"
#include "view/http.h"

namespace weft::view {

// The last few results of work that reads the whole trace. Safe to use from any thread; it does
// one piece of work at a time.
template <class Result>
class Memo {
 public:
  explicit Memo(std::size_t most) : most_(most) {}

  // What was made under a cancelled `progress` is incomplete, and is not kept.
  template <class Make>
  std::shared_ptr<Result> get(const std::string& key, const Progress& progress, Make make) {
    const std::lock_guard lock(mutex_);
    const auto known = std::ranges::find(kept_, key, &Kept::first);
    if (known != kept_.end()) return known->second;
    std::shared_ptr<Result> made(new Result(make()));
    if (progress.cancelled) throw Refusal(Status::bad_request, "the request was abandoned");
    if (kept_.size() == most_) kept_.pop_front();
    return kept_.emplace_back(key, std::move(made)).second;
  }

 private:
  using Kept = std::pair<std::string, std::shared_ptr<Result>>;

  const std::size_t most_;
  std::mutex mutex_;
  std::list<Kept> kept_;
};

}  // namespace weft::view
