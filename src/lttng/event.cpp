#include "lttng/event.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>

#include "lttng/channels.h"
#include "lttng/refusals.h"
#include "probe/process.h"
#include "probe/site_text.h"

namespace weft::lttng {
namespace {

constexpr std::size_t kMostFields = ring::Descriptions::kMostFields;

template <class Derived>
const Derived& as(const abi::Type& type) {
  return static_cast<const Derived&>(type);
}

// The integer that a field is, or holds, or is an array of; or null.
const abi::Integer* integer_in(const abi::Type& type) {
  const abi::Type* inner = &type;
  if (type.kind == abi::Kind::enumeration) inner = as<abi::Enumeration>(type).container;
  if (type.kind == abi::Kind::array) inner = as<abi::Array>(type).element;
  if (type.kind == abi::Kind::sequence) inner = as<abi::Sequence>(type).element;
  if (inner->kind != abi::Kind::integer) return nullptr;
  const unsigned bits = as<abi::Integer>(*inner).bits;
  return bits >= 8 && bits <= 64 && std::has_single_bit(bits) ? &as<abi::Integer>(*inner) : nullptr;
}

// Its type is WEFT_UNSUPPORTED_ if it has none of weft's.
Event::Field translate(const abi::Type& type) {
  if (type.kind == abi::Kind::string) return {WEFT_TERMINATED_TEXT_, 1};
  if (type.kind == abi::Kind::real) {
    const unsigned mantissa = as<abi::Real>(type).mantissa_bits;
    return mantissa == 24   ? Event::Field{WEFT_F32_, 4}
           : mantissa == 53 ? Event::Field{WEFT_F64_, 8}
                            : Event::Field{};
  }
  const abi::Integer* integer = integer_in(type);
  if (integer == nullptr) return {};
  Event::Field field{.size = static_cast<std::uint8_t>(integer->bits / 8),
                     .is_reversed = integer->is_reversed != 0};
  field.type = (integer->is_signed != 0 ? WEFT_I8_ : WEFT_U8_) + std::countr_zero(field.size);
  const bool is_array = type.kind == abi::Kind::array;
  if (!is_array && type.kind != abi::Kind::sequence) return field;
  if (is_array) field.length = as<abi::Array>(type).length;
  const bool is_text =
      (is_array ? as<abi::Array>(type).encoding : as<abi::Sequence>(type).encoding) != 0;
  if (is_text && field.size != 1) return {};
  field.type = is_text ? WEFT_PADDED_TEXT_ : WEFT_ARRAY_OF_ + field.type;
  return field;
}

// The fields that are written. A sequence and the length before it are one.
struct Plan {
  Event::Field fields[kMostFields + 1];
  const abi::Field* sources[kMostFields + 1];
  std::size_t count = 0;

  // Returns what stands in the way, or null.
  const char* make(const abi::EventClass& event_class) {
    for (std::size_t i = 0; i < event_class.field_count; ++i) {
      const abi::Field& source = *event_class.fields[i];
      if (source.is_only_for_filters != 0) continue;
      Event::Field field = translate(*source.type);
      if (source.type->kind == abi::Kind::sequence) {
        const bool follows_length = count != 0 && fields[count - 1].type <= WEFT_U64_ &&
                                    as<abi::Sequence>(*source.type).length_name == nullptr;
        if (!follows_length) return "is not recorded: a sequence does not follow its length";
        field.length_size = fields[--count].size;
      }
      if (field.type == WEFT_UNSUPPORTED_)
        return "is not recorded: it has a kind of field that weft does not know";
      if (count == kMostFields + 1) break;
      fields[count] = field;
      sources[count++] = &source;
    }
    static_assert(kMostFields == 33);
    return count > kMostFields ? "is not recorded: it has more than 33 fields" : nullptr;
  }

  // 0 unless weft_write_small_ takes the fields as they come.
  std::uint64_t small_types() const {
    std::uint64_t types = 0;
    std::size_t size = 0;
    for (std::size_t i = 0; i < count; ++i) {
      size += fields[i].size;
      if (i == 8 || size > 16 || fields[i].type > WEFT_F64_ || fields[i].is_reversed) return 0;
      types |= std::uint64_t{fields[i].type} << 8 * i;
    }
    return types;
  }
};

void add_value(probe::SiteText& text, const abi::Label::Value& value) {
  const bool is_negative = value.is_signed != 0 && static_cast<std::int64_t>(value.bits) < 0;
  text.add(is_negative ? "-" : "").add_number(is_negative ? -value.bits : value.bits);
}

void add_labels(probe::SiteText& text, const abi::Labels& labels) {
  for (unsigned i = 0; i < labels.count; ++i) {
    const abi::Label& label = *labels.labels[i];
    for (const char c : std::string_view(label.name)) {
      if (std::strchr(" ,=\\", c) != nullptr) text.add('\\');
      text.add(c == ring::kNoteMark ? '?' : c);
    }
    if ((label.options & abi::Label::kFollowsLast) == 0) {
      add_value(text.add('='), label.first);
      if (label.last.bits != label.first.bits) add_value(text.add("..."), label.last);
    }
    text.add(',');
  }
}

std::size_t write_text(char* place, const abi::Provider& provider,
                       const abi::EventDescription& description, const Plan& plan,
                       bool with_labels) {
  probe::SiteText text(place);
  text.add('i').add(provider.name).add(':').add(description.name);
  for (std::size_t i = 0; i < plan.count; ++i) text.add(' ').add(plan.sources[i]->name);
  const int level = description.level != nullptr ? **description.level : abi::kDefaultLevel;
  text.add_level(std::clamp(level, 0, ring::kLastLevel));
  for (std::size_t i = 0; i < plan.count; ++i) {
    const abi::Type& type = *plan.sources[i]->type;
    if (const abi::Integer* integer = integer_in(type); integer != nullptr && integer->base == 16)
      text.add_note(i, ring::kHexNote);
    if (type.kind == abi::Kind::array)
      text.add_note(i, ring::kLengthNote).add_number(plan.fields[i].length);
    if (type.kind == abi::Kind::enumeration && with_labels)
      add_labels(text.add_note(i, ring::kLabelsNote), *as<abi::Enumeration>(type).labels);
  }
  return text.size();
}

}  // namespace

Event* make_event(const abi::Provider& provider, const abi::EventDescription& description) {
  Plan plan;
  if (const char* objection = plan.make(*description.event_class)) {
    refuse(provider.name, description.name, objection);
    return nullptr;
  }
  const bool with_labels =
      write_text(nullptr, provider, description, plan, true) <= ring::Descriptions::kLongestText;
  if (!with_labels)
    refuse(provider.name, description.name, "is recorded without its labels, which exceed 4 KiB");
  const std::size_t text_size = write_text(nullptr, provider, description, plan, with_labels);
  void* memory = std::calloc(1, sizeof(Event) + text_size + 1);
  if (memory == nullptr) return nullptr;

  auto* event = new (memory) Event{.small_types = plan.small_types(), .field_count = plan.count};
  write_text(event->text(), provider, description, plan, with_labels);
  std::copy_n(plan.fields, plan.count, event->fields);
  event->description = &description;
  event->recorder.common = &event->common;
  event->recorder.channel =
      event->small_types != 0 || plan.count == 0 ? &kSmallChannel : &kGeneralChannel;
  event->common.recorder = &event->recorder;
  event->probes[0] = {description.event_class->callback, &event->common};
  return event;
}

bool needs_calls(weft_site_& site, const char* text) {
  if (is_recorded(site, text)) return true;
  const char* segment = std::getenv(ring::kSegmentVariable);
  const probe::SessionUse session;
  return segment == nullptr || !session || !session->is_open() ||
         std::strcmp(segment, session->main_path) != 0 ||
         __atomic_load_n(&site.seen, __ATOMIC_RELAXED) != session->layout.token;
}

}  // namespace weft::lttng
