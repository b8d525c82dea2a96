#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/text_buffer.h"
#include "event/event.h"
#include "event/value.h"

namespace weft {

struct Field {
  enum class Role : std::uint8_t {
    payload,  // shown as the event's fields
    context,  // only for filters and analyses: common_flags, CTF contexts
    span_id,  // of WEFT_BEGIN and WEFT_END
    pid,      // contexts that say who wrote the event; Event::tid has the thread
    comm,
  };

  std::string name;
  Value::Type type = Value::Type::null;  // the usual type; a string may still be null
  Role role = Role::payload;
  bool hex = false;  // the trace asks for this integer to be shown in base 16

  // A whole-byte integer, pointer or boolean at a fixed place is read without a call. `width` is
  // then 1, 2, 4 or 8; otherwise it is 0.
  std::uint8_t width = 0;
  std::endian order = std::endian::native;
  std::uint32_t offset = 0;
  std::uint32_t index = 0;  // its place in EventType::fields
  // Optional, where `width` is 0: this many bytes at `offset` alone decide the value.
  std::uint32_t extent = 0;
  Value::Type element = Value::Type::null;  // of a compound that is an array, if that is fixed
};

// How trace-cmd's report was asked to print a kernel event.
enum class BodyStyle : std::uint8_t { plugins, no_plugins, raw };

// One kind of event, compiled from a trace's metadata. Its methods may be called from any thread,
// for events in any order.
class EventType {
 public:
  virtual ~EventType() = default;

  std::string name;   // "cache:miss", "sched:sched_switch"
  std::string label;  // what a text line calls it: "sched_switch" in a trace.dat, else the name
  Kind kind = Kind::instant;
  std::uint32_t index = 0;  // its place in Trace::types()
  std::vector<Field> fields;

  const Field* find_field(std::string_view field_name) const;
  const Field* find_field(Field::Role role) const;

  // Text that is not in the event as such is built in `scratch`, and lasts until that changes.
  // A field that lies outside a short event is null.
  Value read(const Event& event, const Field& field, std::string& scratch) const {
    if (field.width == 0) return decode_field(event, field, scratch);
    if (field.offset + field.width > event.size) return {};
    return {field.type, read_fixed(event.data + field.offset, field)};
  }

  // Walks any field; the way to see inside a compound one.
  virtual void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const;

  // Appends what trace-cmd prints after the event's name, unescaped. Returns false, having
  // appended nothing, if the format has no text of its own.
  virtual bool write_body(const Event& event, BodyStyle style, TextBuffer& out) const;

  // Likewise for what babeltrace2 prints between the time delta and the line's end.
  virtual bool write_babeltrace(const Event& event, TextBuffer& out) const;

  // True if trace-cmd prints no line for this event in `style`: a function_graph exit that its
  // entry's line includes. Asked only if `may_fold` is set.
  virtual bool is_folded(const Event& event, BodyStyle style) const;
  bool may_fold = false;

 protected:
  virtual Value decode_field(const Event& event, const Field& field,
                             std::string& scratch) const = 0;

 private:
  static std::uint64_t read_fixed(const std::uint8_t* at, const Field& field) {
    const std::uint64_t bits = field.width == 4   ? load<std::uint32_t>(at, field.order)
                               : field.width == 8 ? load<std::uint64_t>(at, field.order)
                               : field.width == 2 ? load<std::uint16_t>(at, field.order)
                                                  : *at;
    if (field.type != Value::Type::signed_integer) return bits;
    const int unused = 64 - 8 * field.width;
    return static_cast<std::int64_t>(bits << unused) >> unused;
  }
};

// The type of every event of Kind::lost, with the fields `count` and `reason`. It belongs to no
// trace, so its `index` means nothing.
const EventType& loss_type();

inline Event make_loss_event(std::int64_t ts, const Loss& loss) {
  return {ts, &loss_type(), &loss, nullptr, 0, kNoThread, 0};
}

}  // namespace weft
