#include "ctf/packet.h"

#include <algorithm>

#include "base/error.h"

namespace weft::ctf {
namespace {

// Each costs an exception, so a file full of magic numbers is given up on.
constexpr int kMostFalseStarts = 1000;

void check_magic(const Decoder& decoder) {
  const std::uint64_t magic = decoder.roles.get(Role::magic).value_or(kPacketMagic) & UINT32_MAX;
  if (magic != kPacketMagic) fail("it starts with {:#010x} instead of CTF's magic number", magic);
}

bool is_foreign(const Decoder& decoder, const Metadata& metadata) {
  return decoder.uuid != nullptr && metadata.uuid &&
         !std::equal(metadata.uuid->begin(), metadata.uuid->end(), decoder.uuid);
}

void read_loss_note(PacketHead& head, Bytes rest) {
  if (head.size > rest.size() || head.size - head.content_end / 8 < kLossNoteBytes) return;
  const std::uint8_t* note = &rest[head.size - kLossNoteBytes];
  const auto reason = load<std::uint32_t>(note, std::endian::little);
  head.note = {reason < kLossReasons ? static_cast<LossReason>(reason) : LossReason::unknown,
               load<std::uint32_t>(note + 4, std::endian::little),
               load<std::uint64_t>(note + 8, std::endian::little)};
}

void set_sizes(PacketHead& head, std::uint64_t bits_left) {
  const std::optional<std::uint64_t> total = head.roles.get(Role::packet_size);
  head.content_end = head.roles.get(Role::content_size).value_or(total.value_or(bits_left));
  const std::uint64_t bits = total.value_or(align_up(head.content_end, 8));
  if (bits % 8 != 0 || bits == 0 || bits >> 62 != 0 || head.content_end > bits ||
      head.content_end < head.events_position) {
    fail("it claims {} bits of content in {}", head.content_end, bits);
  }
  head.size = bits / 8;
}

const FieldClass* leading_magic(const Metadata& metadata) {
  if (!metadata.packet_header || metadata.packet_header->children.empty()) return nullptr;
  const FieldClass& first = metadata.packet_header->children.front();
  return first.has(Role::magic) && first.length == 32 ? &first : nullptr;
}

}  // namespace

std::optional<std::uint64_t> PacketHead::end_time() const {
  const std::optional<std::uint64_t> field = roles.get(Role::end_time);
  if (!field) return std::nullopt;
  const std::uint64_t time = widen(clock, *field, roles.mask(Role::end_time));
  return time >= clock || !begin_time() ? std::optional(time) : std::nullopt;
}

std::optional<std::uint64_t> PacketHead::whole_begin_time() const {
  return begin_time() && roles.mask(Role::clock) == UINT64_MAX ? begin_time() : std::nullopt;
}

PacketHead PacketFile::read(std::uint64_t offset, std::uint64_t clock) const {
  const Metadata& metadata = plan_.metadata();
  const std::uint64_t bits_left = 8 * (bytes_.size() - offset);
  Decoder decoder(bytes_.data() + offset, 0, bits_left);
  decoder.clock = metadata.version == 1 ? clock : 0;
  std::fill_n(decoder.slots, kStreamSlots, 0);
  if (metadata.packet_header) decoder.decode(*metadata.packet_header);
  check_magic(decoder);

  PacketHead head{.offset = offset,
                  .context_position = decoder.position,
                  .foreign = is_foreign(decoder, metadata)};
  const std::optional<std::uint64_t> class_id = decoder.roles.get(Role::stream_class);
  head.stream = plan_.find_stream(class_id);
  if (head.stream == nullptr)
    fail("its stream class {} is not in the metadata", class_id.value_or(0));
  if (const Root& context = head.stream->stream_class->packet_context) decoder.decode(*context);
  head.events_position = decoder.position;
  head.roles = decoder.roles;
  head.clock = decoder.clock;
  std::copy_n(decoder.slots, kStreamSlots, head.slots.begin());
  set_sizes(head, bits_left);
  if (plan_.from_weft()) read_loss_note(head, bytes_.subspan(offset));
  return head;
}

std::shared_ptr<const PacketView> PacketFile::view(const PacketHead& head, const Stream& stream,
                                                   std::shared_ptr<const void> owner) const {
  auto view = std::make_shared<PacketView>();
  view->stream = &stream;
  view->start = bytes_.data() + head.offset;
  view->context_position = head.context_position;
  view->content_end = std::min(head.content_end, 8 * (bytes_.size() - head.offset));
  view->slots = head.slots;
  view->file = std::move(owner);
  const Root& context = head.stream->stream_class->packet_context;
  if (!context || !context->shown) return view;
  // The context's own slots start empty, as they did in read().
  Decoder decoder(view->start, view->context_position, view->content_end);
  std::fill_n(std::copy_n(head.slots.begin(), kTraceSlots, decoder.slots),
              kStreamSlots - kTraceSlots, 0);
  TextBuffer text;
  FieldPrinter printer(text);
  decoder.decode(*context, &printer);
  text.append(", ");
  view->context_text = Snippet(text.view());
  return view;
}

std::optional<PacketHead> PacketFile::try_read(std::uint64_t offset) const {
  if (offset >= bytes_.size()) return std::nullopt;
  try {
    return read(offset);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<PacketHead> PacketFile::search(std::uint64_t offset) const {
  const FieldClass* magic = leading_magic(plan_.metadata());
  if (magic == nullptr) return std::nullopt;
  char pattern[sizeof kPacketMagic];
  store(pattern, kPacketMagic, magic->byte_order());
  for (int tries = 0; tries < kMostFalseStarts; ++tries, ++offset) {
    offset = as_text(bytes_).find({pattern, sizeof pattern}, offset);
    if (offset == std::string_view::npos) break;
    std::optional<PacketHead> head = try_read(offset);
    if (head && !head->foreign) return head;
  }
  return std::nullopt;
}

}  // namespace weft::ctf
