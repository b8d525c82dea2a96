#include "ctf/export/stream_writer.h"

#include <fcntl.h>

#include <algorithm>

#include "base/file.h"
#include "ctf/export/tsdl_writer.h"
#include "ctf/packet.h"

namespace weft::ctf {
namespace {

constexpr std::size_t kPacketBytes = std::size_t{256} << 10;
// A packet should last to the end of its loss, so that other readers give that its right time.
constexpr std::size_t kLossPacketBytes = std::size_t{16} << 20;

void add_time(FieldClass& parent, const std::string& clock, const std::string& name) {
  if (clock.empty()) return;
  FieldClass time = plain_integer(64);
  time.clock = clock;
  add_member(parent, std::move(time), name);
}

}  // namespace

FieldClass StreamWriter::packet_header() {
  FieldClass header = plain_structure();
  FieldClass uuid = plain_bytes();
  uuid.length = sizeof(Uuid);
  add_member(header, plain_integer(32), "magic");
  add_member(header, std::move(uuid), "uuid");
  add_member(header, plain_integer(64), "stream_id");
  add_member(header, plain_integer(64), "stream_instance_id");
  return header;
}

FieldClass StreamWriter::packet_context(const std::string& clock) {
  FieldClass context = plain_structure();
  add_time(context, clock, "timestamp_begin");
  add_time(context, clock, "timestamp_end");
  for (const char* name : {"content_size", "packet_size", "packet_seq_num", "events_discarded"}) {
    add_member(context, plain_integer(64), name);
  }
  return context;
}

FieldClass StreamWriter::event_header(const std::string& clock) {
  FieldClass header = plain_structure();
  add_member(header, plain_integer(32), "id");
  add_time(header, clock, "timestamp");
  return header;
}

StreamWriter::StreamWriter(Identity identity, std::string context, std::uint64_t context_spare_bits)
    : identity_(std::move(identity)),
      context_(std::move(context)),
      context_spare_bits_(context_spare_bits) {}

void StreamWriter::add_event(std::uint64_t time, std::uint32_t id, const FieldWriter& body,
                             const FieldWriter& context) {
  const bool in_loss = note_ && note_->counted;
  if ((in_loss && time > note_->until) ||
      events_.size() >= (in_loss ? kLossPacketBytes : kPacketBytes) ||
      (!events_.empty() && context.view() != context_)) {
    flush(time);
  }
  if (events_.empty()) {
    context_ = context.view();
    context_spare_bits_ = context.spare_bits();
  }
  if (!begin_) begin_ = note_ ? std::min(note_->until, time) : time;
  char header[sizeof id + sizeof time];
  store(header, id, std::endian::little);
  store(header + sizeof id, time, std::endian::little);
  events_.append(header, identity_.has_times ? sizeof header : sizeof id).append(body.view());
  spare_bits_ = body.spare_bits();
  last_time_ = std::max(last_time_, time);
}

void StreamWriter::add_loss(std::uint64_t time, std::uint64_t until, const Loss& loss,
                            bool is_final) {
  if (loss.count == 0) return;
  // The packet before a loss ends at the loss's time, so one that ends earlier gets a successor.
  if (note_) flush(time);
  if (begin_ || sequence_ == 0 || last_time_ < time)
    write_packet(begin_.value_or(time), std::max(last_time_, time));
  note_ = {loss.reason, until, loss.count.has_value(), is_final};
  if (loss.count) {
    discarded_ += *loss.count;
    begin_ = last_time_;
  } else {
    sequence_ += std::max<std::uint64_t>(loss.packets, 1);
  }
}

void StreamWriter::flush(std::uint64_t next_time) {
  if (!begin_ && !note_) return;
  const std::uint64_t end = std::max(last_time_, note_ ? std::min(note_->until, next_time) : 0);
  write_packet(begin_.value_or(end), end);
}

void StreamWriter::write_packet(std::uint64_t begin, std::uint64_t end) {
  FieldWriter head;
  head.number(kPacketMagic, 32);
  head.bytes(as_text(identity_.uuid));
  head.number(identity_.stream_class, 64);
  head.number(identity_.id, 64);
  if (identity_.has_times) {
    head.number(begin, 64);
    head.number(end, 64);
  }
  const std::uint64_t content =
      head.view().size() + 4 * sizeof(std::uint64_t) + context_.size() + events_.size();
  head.number(8 * content - (events_.empty() ? context_spare_bits_ : spare_bits_), 64);
  head.number(8 * (content + (note_ ? kLossNoteBytes : 0)), 64);
  head.number(sequence_++, 64);
  head.number(discarded_, 64);
  head.bytes(context_);
  head.bytes(events_);
  if (note_) {
    head.number(static_cast<std::uint64_t>(note_->reason), 32);
    head.number(note_->is_final ? kNoteOfFinalDamage : 0, 32);
    head.number(note_->until, 64);
  }
  File(identity_.path, O_WRONLY | O_CREAT | O_APPEND).write(bytes_of(head.view()));
  std::string().swap(events_);
  begin_.reset();
  note_.reset();
  last_time_ = end;
}

}  // namespace weft::ctf
