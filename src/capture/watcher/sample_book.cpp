#include "capture/watcher/sample_book.h"

#include <fmt/core.h>

#include <algorithm>

#include "ring/helper_events.h"

namespace weft {
namespace {

// These keep a chunk well within what a reader takes.
constexpr std::size_t kMostSightsInChunk = 1000;
constexpr std::size_t kMostSamplesInChunk = 4000;
constexpr std::size_t kMostWaitingChunks = 120;
constexpr std::size_t kMostNamedPlaces = 1 << 17;
constexpr std::size_t kLongestFunction = 400;
constexpr std::uint32_t kGivenModule = UINT32_MAX;

}  // namespace

void SampleBook::ask_for_names(const std::vector<symbols::Location>& stack) {
  for (const symbols::Location location : stack) {
    const auto [place, is_new] = names_.try_emplace(location);
    if (is_new && location.module == kGivenModule) {
      place->second = {given_[location.address]};
    } else if (is_new) {
      namer_.ask(location);
    }
  }
}

symbols::Location SampleBook::place_of(const symbols::Frame& frame) {
  Frame key{frame.function, frame.file, frame.module, frame.line};
  if (const auto known = given_places_.find(key); known != given_places_.end())
    return {kGivenModule, known->second};
  if (given_.size() == kMostNamedPlaces) return {kGivenModule, 0};
  given_places_.emplace(std::move(key), given_.size());
  given_.push_back(frame);
  return {kGivenModule, given_.size() - 1};
}

void SampleBook::add(const Sight& sight, std::uint64_t begin, std::uint64_t end) {
  const auto [place, is_new] = open_.sights.try_emplace(sight, open_.sights.size());
  if (is_new) ask_for_names(sight.stack);
  open_.samples.push_back({begin, end, place->second});
  if (open_.sights.size() == kMostSightsInChunk || open_.samples.size() == kMostSamplesInChunk)
    close_chunk();
}

void SampleBook::close_chunk() {
  if (!open_.samples.empty()) closed_.push_back(std::exchange(open_, {}));
}

bool SampleBook::is_named(const Draft& draft) const {
  return std::ranges::all_of(draft.sights, [this](const auto& entry) {
    return std::ranges::none_of(entry.first.stack, [this](symbols::Location location) {
      return names_.at(location).empty();
    });
  });
}

std::string SampleBook::encode(const Draft& draft) {
  SampleChunk chunk{.activities = std::vector<Activity>(draft.sights.size()),
                    .samples = draft.samples};
  std::map<symbols::Location, std::pair<std::uint32_t, std::uint32_t>> places;  // in chunk.frames
  for (const auto& [sight, number] : draft.sights) {
    Activity& activity = chunk.activities[number] = sight.activity;
    for (const symbols::Location location : sight.stack) {
      const auto [place, is_new] = places.try_emplace(location);
      auto& [first, end] = place->second;
      if (is_new) {
        first = chunk.frames.size();
        for (const symbols::Frame& frame : names_.at(location)) {
          if (frame.module == ring::kHelperFile) continue;
          chunk.frames.push_back({frame.function.substr(0, kLongestFunction), frame.file,
                                  frame.module, frame.line, &frame != &names_.at(location).back()});
        }
        if (names_.at(location).empty())
          chunk.frames.push_back({fmt::format("{:#x}", location.address)});
        end = chunk.frames.size();
      }
      for (std::uint32_t frame = first; frame != end; ++frame) activity.stack.push_back(frame);
    }
  }
  return encode_samples(chunk);
}

void SampleBook::collect_names() {
  for (auto& [location, frames] : namer_.take(0)) names_[location] = std::move(frames);
}

std::string SampleBook::take_named() {
  std::string chunks;
  while (!closed_.empty() && (closed_.size() > kMostWaitingChunks || is_named(closed_.front()))) {
    chunks += encode(closed_.front());
    closed_.pop_front();
  }
  if (names_.size() > kMostNamedPlaces && closed_.empty() && open_.samples.empty()) names_.clear();
  return chunks;
}

std::string SampleBook::rest() {
  std::string chunks;
  for (const Draft& draft : closed_) chunks += encode(draft);
  return chunks;
}

}  // namespace weft
