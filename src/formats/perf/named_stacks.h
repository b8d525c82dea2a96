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

  SampleFields fields_of(const Event& sample) const {
    return load<SampleFields>(index_.fields_of(sample.detail));
  }
  // "get (cache.cpp:41) < main (main.cpp:7)"
  void set_text(const Event& event, std::string& out) const;
  void append_escaped_text(const Event& event, TextBuffer& out) const;

 private:
  const PlaceNames& names() const { return places_.names(kernel_); }
  SampleChunk chunk_of(std::span<const Tick> ticks) const;

  const PerfFile& file_;
  const Index& index_;
  const Places& places_;
  const kevent::Kernel& kernel_;
};

}  // namespace weft::perf
