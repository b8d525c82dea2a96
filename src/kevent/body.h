#pragma once

#include <functional>
#include <string_view>

#include "event/event_type.h"
#include "kevent/symbols.h"

// The text that trace-cmd prints after an event's name.
namespace weft::kevent {

using Body = std::function<void(const Event& event, TextBuffer& out)>;

inline Bytes record_of(const Event& event) {
  return {event.data, event.size};
}

// Never fails: an event whose print fmt cannot be followed shows its fields. `format` and `kernel`
// must outlive the result, here and below.
Body compile_body(std::string_view system, const Format& format, const Kernel& kernel,
                  BodyStyle style);

// The functions below return an empty Body where they do not apply.

// From a print fmt, which need not be the event's own.
Body body_from(std::string_view print_fmt, const Format& format, const Kernel& kernel);
// The texts that trace-cmd and its plugins have for some events: those of the system `ftrace`, of
// KVM, and all others.
Body ftrace_plugin(const Format& format, const Kernel& kernel);
Body kvm_plugin(const Format& format, const Kernel& kernel);
Body subsystem_plugin(std::string_view system, const Format& format, const Kernel& kernel);

}  // namespace weft::kevent
