// The text of `weft dump` for a CTF trace.

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "ctf/ctf_trace.h"

namespace weft::ctf {
namespace {

std::string describe_type(const FieldClass& type);

std::string describe_members(const FieldClass& type) {
  std::string text = "{";
  for (const FieldClass& child : type.children) {
    text += fmt::format("{} {}: {}", text.size() > 1 ? "," : "", child.shown_name(),
                        describe_type(child));
  }
  return text + " }";
}

std::string describe_type(const FieldClass& type) {
  const std::string count =
      type.source != nullptr ? std::string(type.source->shown_name()) : std::to_string(type.length);
  const char* order = type.byte_order() == std::endian::big && type.length > 8 ? "be" : "";
  const char* labels = type.mappings ? "enum " : "";
  switch (type.kind) {
    case FieldClass::Kind::integer:
      return fmt::format("{}{}{}{}", labels, type.is_signed ? 'i' : 'u', count, order);
    case FieldClass::Kind::variable_integer:
      return fmt::format("{}{}leb128", labels, type.is_signed ? 's' : 'u');
    case FieldClass::Kind::boolean:
      return "bool" + count;
    case FieldClass::Kind::bit_array:
      return "bits" + count + order;
    case FieldClass::Kind::real:
      return "f" + count + order;
    case FieldClass::Kind::string:
      return "string";
    case FieldClass::Kind::text:
      return "text[" + count + "]";
    case FieldClass::Kind::blob:
      return "bytes[" + count + "]";
    case FieldClass::Kind::structure:
      return describe_members(type);
    case FieldClass::Kind::array:
      return describe_type(type.element()) + "[" + count + "]";
    case FieldClass::Kind::variant:
      return "variant<" + count + "> " + describe_members(type);
    case FieldClass::Kind::optional:
      return "optional<" + count + "> " + describe_type(type.element());
  }
  return {};
}

std::string describe_scope(std::string_view title, const Root& root) {
  return root ? fmt::format("{} {}\n", title, describe_type(*root)) : "";
}

std::string describe_class(const StreamClass& stream) {
  std::string text = fmt::format("stream class {}: {}\n", stream.id,
                                 stream.clock.empty() ? "no clock" : "clock " + stream.clock);
  text += describe_scope("  packet context", stream.packet_context);
  text += describe_scope("  event header", stream.event_header);
  text += describe_scope("  event context", stream.common_context);
  for (const EventClass* event : stream.events) {
    text += fmt::format("  event {}: {}\n", event->id, event->name);
    if (!event->uri.empty()) text += fmt::format("    uri {}\n", event->uri);
    if (!event->error.empty()) {
      text += fmt::format("    unreadable: {}\n", event->error);
    } else {
      text += describe_scope("    context", event->context) +
              describe_scope("    fields", event->payload);
    }
  }
  return text;
}

std::string describe_file(const TracePlan& plan, const StreamFile& file, Problems& problems) {
  std::string text = fmt::format("  {}: {}", file.path, format_size(file.size));
  std::uint64_t offset = 0;
  try {
    const MappedFile mapped(file.path);
    const PacketFile packets(plan, mapped.bytes());
    std::uint64_t count = 0;
    PacketHead last;
    for (; offset < mapped.bytes().size(); offset += last.size, ++count) {
      last = packets.read(offset);
      if (last.size > mapped.bytes().size() - offset) fail("it is cut short");
    }
    text += fmt::format(", {} packet{}", format_count(count), count == 1 ? "" : "s");
    if (file.begin_time)
      text +=
          fmt::format(", clock {} to {}", *file.begin_time, last.end_time().value_or(last.clock));
    const std::uint64_t discarded = last.roles.get(Role::discarded).value_or(0);
    if (discarded != 0)
      text += fmt::format(", {} events discarded by its end", format_count(discarded));
  } catch (const Error& error) {
    problems.damaged(fmt::format("{}: the packet at byte {} is unreadable: {}", file.path, offset,
                                 error.what()));
    text += fmt::format(", damaged at byte {}", offset);
  }
  return text + "\n";
}

}  // namespace

std::string CtfTrace::describe() const {
  const Metadata& meta = metadata();
  std::string text = fmt::format("CTF {}, {} metadata\n", meta.version == 1 ? "1.8" : "2",
                                 meta.packetized ? "packetized" : "plain");
  if (meta.uuid) text += fmt::format("uuid {}\n", format_uuid(*meta.uuid));
  for (const EnvEntry& entry : meta.env)
    text += fmt::format("env {} = {}\n", entry.key, entry.value);
  for (const ClockClass& known : meta.clocks) {
    text += fmt::format("clock {}: {} Hz, offset {} s + {} cycles from {}{}\n", known.id,
                        known.frequency, known.offset_seconds, known.offset_cycles,
                        known.from_unix_epoch ? "the Unix epoch" : "an unknown origin",
                        known.uid.empty() ? "" : ", id " + known.uid);
  }
  for (const StreamFiles& stream : streams_) {
    text += fmt::format("stream {} of class {}{}\n", stream.id, stream.plan->stream_class->id,
                        stream.cpu == kNoCpu ? "" : fmt::format(", CPU {}", stream.cpu));
    for (const StreamFile& file : stream.files) text += describe_file(plan_, file, problems_);
  }
  text += describe_scope("packet header", meta.packet_header);
  for (const StreamClass& stream : meta.streams) text += describe_class(stream);
  return text;
}

}  // namespace weft::ctf
