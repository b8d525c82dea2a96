#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "timeline/filter.h"
#include "timeline/threads.h"

namespace weft {

// Names that a condition may use whatever the event's own fields are.
inline constexpr std::string_view kCpuField = "CPU";
inline constexpr std::string_view kCommField = "COMM";
inline constexpr std::string_view kThreadField = "common_pid";

// A condition with its fields looked up in one event type. It keeps state, so it serves one thread.
class Predicate {
 public:
  Predicate(const Condition& condition, const EventType& type);

  // `author` may be null unless the condition names COMM, or a common_pid that the type lacks.
  bool holds(const Event& event, const Thread* author);

  // For what is no single event: `value_of` gives each field by its name.
  explicit Predicate(const Condition& condition);
  bool holds(const std::function<Value(const std::string&)>& value_of, const Trace& trace);

 private:
  enum class Origin : std::uint8_t { none, field, cpu, comm, thread };

  Value read(const Event& event, const Thread* author);
  template <class Read>
  bool evaluate(const Read& read_field, const Trace& trace);
  bool holds_for_text(std::string_view text);

  const Condition* condition_;
  std::vector<Predicate> operands_;
  Origin origin_ = Origin::none;
  const Field* field_ = nullptr;
  std::string scratch_;
  // Patterns are slow and traces repeat their strings.
  std::string key_;
  std::unordered_map<std::string, bool> matched_;
};

}  // namespace weft
