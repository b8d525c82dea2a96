#include "model/event_stacks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace weft {
namespace {

constexpr std::size_t kMostFrames = 128;

class AddressCollector final : public FieldVisitor {
 public:
  explicit AddressCollector(std::string& bytes) : bytes_(bytes) {}

  void scalar(std::string_view /*name*/, const Value& value) override {
    // Old kernels end a stack with an address of all ones.
    if (value.bits == 0 || value.bits == UINT64_MAX || value.bits == UINT32_MAX) room_ = 0;
    if (room_ == 0) return;
    --room_;
    bytes_.append(reinterpret_cast<const char*>(&value.bits), sizeof value.bits);
  }
  void begin_array(std::string_view /*name*/) override {}
  void end_array() override {}
  void begin_structure(std::string_view /*name*/) override {}
  void end_structure() override {}

 private:
  std::string& bytes_;
  std::size_t room_ = kMostFrames;
};

// The frames that record the event are the same in every stack.
bool is_tracing_frame(std::string_view symbol) {
  return symbol.starts_with("trace_event_raw_event_") || symbol.starts_with("__traceiter_") ||
         symbol.starts_with("ftrace_raw_event_") || symbol.starts_with("perf_trace_") ||
         symbol == "trace_event_buffer_commit";
}

}  // namespace

void append_addresses(const Event& event, const Field& callers, std::string& bytes) {
  AddressCollector collector(bytes);
  event.type->visit_field(event, callers, collector);
}

Stack frames_at(std::string_view addresses, const Trace& trace) {
  Stack frames;
  for (std::uint64_t address = 0; !addresses.empty(); addresses.remove_prefix(sizeof address)) {
    std::memcpy(&address, addresses.data(), sizeof address);
    const std::string_view symbol = trace.symbol_at(address);
    if (frames.empty() && is_tracing_frame(symbol)) continue;
    frames.push_back({symbol.empty() ? fmt::format("{:#x}", address) : std::string(symbol)});
  }
  return frames;
}

Stack carried_frames(std::string_view stack, const TraceStacks& stacks) {
  Stack frames = stacks.frames_of(stack);
  frames.erase(frames.begin(),
               std::ranges::find_if_not(frames, is_tracing_frame, &Frame::function));
  return frames;
}

}  // namespace weft
