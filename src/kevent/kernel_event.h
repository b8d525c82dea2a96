#pragma once

#include <cstdint>
#include <string>

#include "event/event_type.h"
#include "kevent/body.h"
#include "kevent/format.h"
#include "kevent/symbols.h"

namespace weft::kevent {

// The common fields as they have been since Linux 2.6.30: id, flags, preemption count and thread.
inline constexpr std::uint32_t kCommonSize = 8;
inline constexpr std::uint32_t kPidOffset = 4;

// A kind of kernel event. Event::data is its record.
class KernelEvent final : public EventType {
 public:
  // The events whose text depends on those around them.
  enum class Call : std::uint8_t { none, function, graph_entry, graph_exit, stack };

  // `kernel` must outlive it.
  KernelEvent(std::string system, Format format, const Kernel& kernel);

  const Format& format() const { return format_; }
  Call call() const { return call_; }
  std::int32_t thread_of(Bytes record) const;
  bool has_usual_thread_field() const {
    return pid_ != nullptr && pid_->offset == kPidOffset && pid_->size == 4;
  }

  void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const override;
  bool write_body(const Event& event, BodyStyle style, TextBuffer& out) const override;
  bool is_folded(const Event& event, BodyStyle style) const override;

  bool is_opaque = false;  // its real format is missing or unreadable

 private:
  Value decode_field(const Event& event, const Field& field, std::string& scratch) const override;
  Value::Type type_of(const FormatField& field) const;
  bool is_ftrace(std::string_view event_name) const {
    return system_ == "ftrace" && format_.name == event_name;
  }
  Bytes elements_of(const FormatField& field, Bytes record) const;

  std::string system_;
  Format format_;
  const Kernel& kernel_;
  const FormatField* pid_;
  Call call_ = Call::none;
  Lazy<Body> bodies_[3];  // by BodyStyle
};

}  // namespace weft::kevent
