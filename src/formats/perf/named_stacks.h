#pragma once

#include "clock/time_pipeline.h"
#include "formats/perf/index.h"
#include "formats/stacks.h"

namespace weft::perf {

TimePipeline pipeline_for(std::int32_t cpu, const TimeOptions& time);

// The stacks of an index, with names. Event::detail is a StackAt.
class NamedStacks final : public TraceStacks {
 public:
  NamedStacks(const PerfFile& file, const Index& index, const Places& places,
              const kevent::Kernel& kernel)
      : file_(file), index_(index), places_(places), kernel_(kernel) {}

  std::string_view stack_of(const Event& event) const override;
  std::vector<Frame> frames_of(std::string_view stack) const override;
  bool has_samples() const override { return !index_.ticks.empty(); }
  void read_samples(const TimeOptions& time, std::int64_t from, std::int64_t to,
                    const std::function<void(const SampleChunk&)>& visit) const override;

  // "get (cache.cpp:41) < main (main.cpp:7)". `form` says whether it is escaped.
  template <class Text>
  void append_text(const Event& event, std::string PlaceNames::Text::*form, Text& out) const {
    const PlaceNames& all = names();
    bool is_first = true;
    for (const PlaceId place : index_.places_of(event.detail)) {
      for (const std::uint32_t frame : all.frames_at(place)) {
        if (!std::exchange(is_first, false)) out.append(std::string_view(" < "));
        out.append(std::string_view(all.texts[frame].*form));
      }
    }
  }

 private:
  const PlaceNames& names() const { return places_.names(kernel_); }
  SampleChunk chunk_of(std::span<const Tick> ticks) const;

  const PerfFile& file_;
  const Index& index_;
  const Places& places_;
  const kevent::Kernel& kernel_;
};

}  // namespace weft::perf
