#include "ctf/export/trace_writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "ctf/export/tsdl_writer.h"
#include "event/crossed_end.h"
#include "event/final_loss.h"

namespace weft::ctf {
namespace {

constexpr std::size_t kMostLanes = 256;
constexpr std::size_t kMostBufferedBytes = std::size_t{32} << 20;
// Keeps the ids of a stream's further lanes, and of ftrace instances, clear of the CPUs' numbers.
constexpr std::uint64_t kIdStride = 65536;
// A blank packet context takes no input, so the input's size does not bound it.
constexpr std::uint64_t kMostBlankValues = 65536;

// A loss has no packet of its own, so a kept field must be valid when it is all zeros.
bool can_keep(const FieldClass& member) {
  bool keep = member.shown && (member.roles & kFormatRoles) == 0;
  for_each_class(member, [&](const FieldClass& type) {
    keep &= type.kind != FieldClass::Kind::variant && type.kind != FieldClass::Kind::optional;
  });
  return keep;
}

// Saturates just past kMostBlankValues.
std::uint64_t blank_values(const FieldClass& type) {
  if (type.is_fixed_number() || type.location) return 1;
  std::uint64_t inner = 0;
  for (const FieldClass& child : type.children) inner += blank_values(child);
  const std::uint64_t count = std::clamp<std::uint64_t>(type.length, 1, kMostBlankValues + 1);
  return std::clamp<std::uint64_t>(count * inner, count, kMostBlankValues + 1);
}

std::vector<const FieldClass*> kept_members(const Root& packet_context) {
  std::vector<const FieldClass*> kept;
  if (!packet_context) return kept;
  std::uint64_t room = kMostBlankValues;
  for (const FieldClass& member : packet_context->children) {
    // Single numbers are bounded by the metadata, and cpu_id must not be crowded out.
    const std::uint64_t values = member.is_fixed_number() ? 0 : blank_values(member);
    if (!can_keep(member) || values > room) continue;
    room -= values;
    kept.push_back(&member);
  }
  return kept;
}

void write_blank(const FieldClass& type, const Stream& stream, FieldWriter& out) {
  if (type.is_fixed_number()) {
    const bool is_cpu = type.name == "cpu_id" || type.name == "_cpu_id";
    return out.number(is_cpu ? std::int64_t{stream.cpu} & low_bits(type.length) : 0, type.length,
                      type.byte_order());
  }
  if (type.kind == FieldClass::Kind::string) return out.string(stream.instance);
  const std::uint64_t count = type.kind == FieldClass::Kind::structure ? 1
                              : type.location                          ? 0
                                                                       : type.length;
  if (type.kind == FieldClass::Kind::text) return out.bytes(std::string(count, '\0'));
  out.align();
  for (std::uint64_t i = 0; i < count; ++i) {
    for (const FieldClass& child : type.children) write_blank(child, stream, out);
  }
}

// A recording's events have their vtid. ROS 2's tools also ask for the vpid.
FieldClass author_context(bool with_vpid) {
  FieldClass context = plain_structure();
  add_member(context, plain_integer(32, true), "_pid");
  add_member(context, plain_integer(32, true), "_tid");
  add_member(context, plain_string(), "_procname");
  if (with_vpid) add_member(context, plain_integer(32, true), "_vpid");
  return context;
}

std::vector<const FieldClass*> members_of(const Root& root) {
  std::vector<const FieldClass*> members;
  if (!root) return members;
  for (const FieldClass& member : root->children) members.push_back(&member);
  return members;
}

std::string env_line(std::string_view key, std::string_view value) {
  return fmt::format("\t{} = {};\n", is_identifier(key) ? std::string(key) : escape_name(key),
                     value);
}

}  // namespace

TraceWriter::TraceWriter(std::string directory, const ExportInput& input, const Uuid& uuid,
                         ExportClock clock)
    : directory_(std::move(directory)),
      input_(input),
      source_(dynamic_cast<const CtfTrace*>(&input.trace())),
      uuid_(uuid),
      clock_(std::move(clock)),
      adds_author_(source_ == nullptr || source_->metadata().from_recorder()),
      transcoder_(source_ != nullptr ? source_->metadata().version : 1, body_) {
  if (input.trace().clock.has_times) {
    clock_id_ = clock_.name == "mono"        ? "monotonic"
                : is_identifier(clock_.name) ? clock_.name
                                             : "weft";
  }
  make_directory(directory_);
}

TraceWriter::StreamKind& TraceWriter::kind_of(const Stream& stream) {
  const StreamPlan* plan =
      source_ != nullptr ? static_cast<const StreamFiles&>(stream).plan : nullptr;
  const auto [place, added] = kinds_.try_emplace(plan);
  StreamKind& kind = place->second;
  if (!added) return kind;
  FieldClass common = adds_author_ ? author_context(source_ != nullptr) : plain_structure();
  bool has_common = adds_author_;
  FieldClass context = StreamWriter::packet_context(clock_id_);
  const std::size_t standard = context.children.size();
  if (plan != nullptr) {
    const StreamClass& source = *plan->stream_class;
    // Each of several saves has its own classes.
    kind.id = source.id;
    while (!kind_ids_.insert(kind.id).second) ++kind.id;
    kind.kept = kept_members(source.packet_context);
    transcoder_.add_members(context, kind.kept, "");
    transcoder_.add_members(common, members_of(source.common_context), "stream.event.context.");
    has_common |= source.common_context != nullptr;
  } else {
    add_member(context, plain_integer(32, true), "cpu_id");
    if (!input_.trace().instances.empty()) add_member(context, plain_string(), "_instance");
  }
  kind.own_context.children.assign(context.children.begin() + standard, context.children.end());
  const FieldClass header = StreamWriter::event_header(clock_id_);
  kind.tsdl =
      fmt::format("stream {{\n\tid = {};\n{}{}{}}};\n\n", kind.id,
                  write_scope("packet.context", &context), write_scope("event.header", &header),
                  write_scope("event.context", has_common ? &common : nullptr));
  return kind;
}

TraceWriter::OpenStream& TraceWriter::open(const Stream& stream) {
  OpenStream& open = streams_[&stream];
  if (open.kind != nullptr) return open;
  open.kind = &kind_of(stream);
  for (const FieldClass& member : open.kind->own_context.children)
    write_blank(member, stream, open.context);
  return open;
}

StreamWriter& TraceWriter::lane_for(const Stream& stream, OpenStream& open, std::uint64_t time) {
  for (StreamWriter& lane : open.lanes) {
    if (lane.last_time() <= time) return lane;
  }
  if (open.lanes.size() == kMostLanes) return open.lanes.back();
  // Ids break ties between equal times, so they keep the source's order.
  const std::vector<std::string>& instances = input_.trace().instances;
  const auto instance = std::find(instances.begin(), instances.end(), stream.instance);
  std::uint64_t id =
      source_ != nullptr
          ? static_cast<const StreamFiles&>(stream).id
          : std::max(stream.cpu, 0) +
                (instance == instances.end() ? 0 : kIdStride * (1 + instance - instances.begin()));
  while (!stream_ids_.emplace(open.kind->id, id).second) id += kIdStride;
  const std::string path = fmt::format("{}/stream_{}_{}", directory_, open.kind->id, id);
  return open.lanes.emplace_back(
      StreamWriter::Identity{path, uuid_, open.kind->id, id, !clock_id_.empty()},
      std::string(open.context.view()), open.context.spare_bits());
}

void TraceWriter::update_context(const Event& event, OpenStream& open) {
  // A later file may be mapped at the same address, so the text is compared too.
  const PacketView& packet = packet_of(event);
  if (packet.start == open.context_packet && packet.context_text.view() == open.context_text)
    return;
  open.context_packet = packet.start;
  open.context_text = packet.context_text.view();
  body_.clear();
  for (const FieldClass* member : open.kind->kept) {
    static_cast<const EventPlan&>(*event.type)
        .body()
        .decode(event, {Scope::packet_context, member}, transcoder_);
  }
  std::swap(open.context, body_);
}

std::uint32_t TraceWriter::declare(EventClass event, StreamKind& kind) {
  event.id = kind.event_classes;
  event.stream_class = kind.id;
  events_tsdl_ += write_event(event);
  return kind.event_classes++;
}

// A crossed end names its begin on the trace's clock, which the export replaces.
void TraceWriter::restate_begin(const Event& end, const Field& began) {
  const std::optional<std::int64_t> begin = begin_of_crossed(end, began, input_.time);
  const std::size_t size = body_.view().size();
  if (!begin || size < sizeof *begin) return;
  body_.overwrite(size - 8, static_cast<std::uint32_t>(clock_value(*begin)));
  body_.overwrite(size - 4, static_cast<std::uint32_t>(clock_value(*begin) >> 32));
}

std::uint32_t TraceWriter::encode_ctf(const Event& event, StreamKind& kind) {
  const auto& plan = static_cast<const EventPlan&>(*event.type);
  std::optional<KnownType>& known =
      known_types_.get(&plan, [] { return std::optional<KnownType>(); });
  if (!known) {
    const EventClass& source = plan.event_class();
    EventClass plain{.name = plan.name,
                     .uri = source.uri,
                     .weft_kind = source.weft_kind,
                     .log_level = source.log_level};
    plain.context = transcoder_.convert_scope(source.context.get(), "event.context.");
    plain.payload = transcoder_.convert_scope(source.payload.get(), "event.fields.");
    bool verbatim = plan.body().layout() != nullptr && plan.body().alignment() == 8;
    for (const Scope scope : {Scope::common_context, Scope::specific_context, Scope::payload}) {
      verbatim &=
          plan.body().root(scope) == nullptr || transcoder_.is_verbatim(*plan.body().root(scope));
    }
    known = {declare(std::move(plain), kind), verbatim, began_field(plan)};
  }
  if (known->verbatim) {
    body_.bytes(as_text({event.data, event.size}));
  } else {
    plan.body().decode_scopes(event, transcoder_);
  }
  if (known->began != nullptr) [[unlikely]] {
    restate_begin(event, *known->began);
  }
  return known->id;
}

std::uint32_t TraceWriter::encode_values(const Event& event, StreamKind& kind) {
  Shapes& shapes = shapes_.get(event.type, [] { return Shapes(); });
  const auto [known, added] = shapes.try_emplace(values_.encode(event, body_));
  if (added) known->second = declare(values_.describe(event), kind);
  return known->second;
}

std::uint64_t TraceWriter::clock_value(std::int64_t ts) const {
  return clock_id_.empty()
             ? 0
             : static_cast<std::uint64_t>(ts) - static_cast<std::uint64_t>(clock_.zero);
}

void TraceWriter::write(const Event& event, const Author& author) {
  OpenStream& stream = open(event.stream());
  const std::uint64_t time = clock_value(event.ts);
  StreamWriter& lane = lane_for(event.stream(), stream, time);
  buffered_ -= lane.buffered();
  if (event.type->kind == Kind::lost) {
    lane.add_loss(time, clock_value(std::max(event.ts, event.loss().until)), event.loss(),
                  is_final_damage(event));
  } else {
    if (source_ != nullptr) update_context(event, stream);
    body_.clear();
    if (adds_author_) {
      body_.number(author.pid, 32);
      body_.number(author.tid, 32);
      body_.string(author.comm);
      if (source_ != nullptr) body_.number(author.vpid, 32);
    }
    const std::uint32_t id =
        source_ != nullptr ? encode_ctf(event, *stream.kind) : encode_values(event, *stream.kind);
    lane.add_event(time, id, body_, stream.context);
    if (buffered_ > kMostBufferedBytes &&
        lane.buffered() * stream_ids_.size() >= kMostBufferedBytes / 2)
      lane.flush(time);
  }
  buffered_ += lane.buffered();
}

std::string TraceWriter::write_env() const {
  std::string text = "env {\n";
  if (source_ != nullptr) {
    for (const EnvEntry& entry : source_->metadata().env) {
      if (entry.key == "hostname" && !input_.host.empty()) {
        text += env_line(entry.key, quote(input_.host));
      } else if (!entry.key.starts_with("weft_")) {
        text += env_line(entry.key, entry.is_integer ? entry.value : quote(entry.value));
      }
    }
    if (!input_.host.empty()) text += env_line("weft_host", quote(input_.host));
  } else {
    if (!input_.host.empty()) text += env_line("hostname", quote(input_.host));
    if (input_.trace().traits.has_kernel_tasks())
      text += env_line("domain", quote("kernel")) + env_line("tracer_name", quote("ftrace"));
  }
  text += env_line("weft_export", "1") + env_line("weft_clock", quote(clock_.name));
  if (!input_.export_id.empty()) text += env_line("weft_export_id", quote(input_.export_id));
  text +=
      env_line("weft_to_wall", clock_.to_wall ? std::to_string(*clock_.to_wall) : quote("unknown"));
  if (!clock_.wall_steps.empty())
    text += env_line("weft_wall_steps", quote(encode_wall_steps(clock_.wall_steps)));
  if (!input_.trace().clock.in_nanoseconds) text += env_line("weft_bare_count", "1");
  return text + "};\n\n";
}

std::string TraceWriter::write_clock() const {
  if (clock_id_.empty()) return {};
  const __int128 offset = __int128{clock_.zero} + clock_.to_wall.value_or(0);
  // babeltrace2 refuses a negative `offset`, but not a negative `offset_s`.
  const __int128 cycles = (offset % kSecond + kSecond) % kSecond;
  return fmt::format(
      "clock {{\n\tname = {};\n{}\tfreq = {};\n\toffset_s = {};\n\toffset = {};\n\tabsolute = "
      "{};\n}};\n\n",
      clock_id_, parse_uuid(clock_.boot_id) ? env_line("uuid", quote(clock_.boot_id)) : "", kSecond,
      (offset - cycles) / kSecond, cycles, clock_.absolute);
}

void TraceWriter::finish() {
  for (auto& [stream, open] : streams_) {
    for (StreamWriter& lane : open.lanes) lane.flush(UINT64_MAX);
  }
  const FieldClass header = StreamWriter::packet_header();
  std::string text = fmt::format(
      "/* CTF 1.8 */\n\ntrace {{\n\tmajor = 1;\n\tminor = 8;\n\tuuid = \"{}\";\n\tbyte_order = "
      "le;\n{}}};\n\n",
      format_uuid(uuid_), write_scope("packet.header", &header));
  text += write_env() + write_clock();
  for (const auto& [plan, kind] : kinds_) text += kind.tsdl;
  replace_file(directory_ + "/metadata", text + events_tsdl_);
}

}  // namespace weft::ctf
