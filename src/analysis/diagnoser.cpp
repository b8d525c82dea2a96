#include "analysis/diagnoser.h"

#include "model/scheduler.h"

namespace weft {

Diagnoser::Diagnoser(const Timeline& timeline, Progress& progress)
    : timeline_(timeline), progress_(progress), explainer_(timeline, progress) {
  for (const Part& part : timeline.parts) {
    has_scheduler_ |= has_switches(part);
    has_samples_ |= has_samples(part);
  }
}

bool Diagnoser::is_spent() const {
  constexpr std::uint64_t kMostEventsRead = 20'000'000;
  return explainer_.events_read() > kMostEventsRead || progress_.cancelled;
}

std::optional<Explanation> Diagnoser::explain(const Subject& subject) {
  if (is_spent() || subject.end < subject.begin) return std::nullopt;
  bool is_seen = has_scheduler_;
  for (const Part& part : timeline_.parts) {
    if (is_seen || part.machine != timeline_.parts[subject.part].machine) continue;
    read_samples(timeline_, part, subject.begin, subject.end,
                 [&](const Sample&) { is_seen = true; });
  }
  if (!is_seen) return std::nullopt;
  return explainer_.explain(subject, why::Explainer::Depth::full);
}

std::pair<std::string, std::string> function_of(const Stack& stack) {
  const Frame& own = own_frame(stack);
  if (!has_name(own)) return {own.module.empty() ? "(unknown)" : "(" + own.module + ")", ""};
  const Frame* outer = &own;
  for (const Frame* frame = &own; frame->is_inlined && frame != &stack.back();) {
    // A thread's whole work is often inlined in the lambda that started it.
    if (!is_of_runtime(*++frame) && !frame->function.ends_with("{lambda}")) outer = frame;
  }
  return {outer->function, outer != &own ? own.function : ""};
}

}  // namespace weft
