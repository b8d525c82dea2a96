#include "remote/delivery.h"

#include <algorithm>

#include "capture/programs/run_check.h"
#include "recording/samples.h"
#include "remote/packing.h"
#include "remote/request_check.h"

namespace weft::remote {

template <class Archive>
void fields(Archive& archive, RecordingClock& it) {
  archive(it.name, it.note, it.scale.mult, it.scale.shift, it.anchor, it.anchor_wall_ns,
          it.anchor_mono_ns);
}

template <class Archive>
void fields(Archive& archive, Manifest& it) {
  archive(it.host, it.boot_id, it.cpu_count, it.has_programs, it.has_kernel, it.clock);
}

template <class Archive>
void fields(Archive& archive, Description::Field& it) {
  archive(it.name, it.type);
}

template <class Archive>
void fields(Archive& archive, Description& it) {
  archive(it.kind, it.name, it.fields, it.format);
}

template <class Archive>
void fields(Archive& archive, PacketContent& it) {
  archive(it.begin, it.end, it.events, it.lost, it.reason, it.suspect);
}

template <class Archive>
void fields(Archive& archive, ThreadRecord& it) {
  archive(it.from, it.key, it.vpid, it.pid, it.tid, it.comm);
}

namespace {

// They follow the description, where the first release does not look.
template <class Archive, class Described>
void notes(Archive& archive, Described& it) {
  archive(it.level);
  for (auto& field : it.fields) archive(field.is_hex, field.length, field.labels);
}

constexpr std::size_t kLongestText = 2000;
constexpr std::size_t kLongestName = 256;
constexpr std::size_t kMostDescriptionBytes = 32 << 20;
constexpr std::size_t kRecordsInMessage = 4096;
// Of a packet's times around the anchor. CPUs' counters may differ by a hair.
constexpr std::uint64_t kClockSlack = 2'000'000;
constexpr std::uint64_t kLongestRecording = 1ULL << 57;
constexpr std::uint64_t kMostLost = 1ULL << 48;

void check_clock(const RecordingClock& clock) {
  if (!is_clock_name(clock.name) || clock.note.size() > kLongestText || clock.scale.mult == 0 ||
      clock.scale.mult >> 32 != 0 || clock.scale.shift > 32 || clock.scale.frequency() == 0 ||
      clock.anchor_wall_ns < 0 || clock.anchor_wall_ns >> 62 != 0) {
    fail("it described a clock that cannot be");
  }
}

template <class Record, class Send>
void in_pieces(std::span<const Record> records, Send send) {
  for (std::size_t at = 0; at < records.size(); at += kRecordsInMessage)
    send(records.subspan(at, std::min(kRecordsInMessage, records.size() - at)));
}

}  // namespace

std::string encode_identity(const Manifest& machine) {
  constexpr bool kTakesFilters = true;
  return std::string(as_text(Packer()(machine, kTakesFilters).bytes()));
}

bool takes_filters(Bytes identity) {
  Unpacker in(identity);
  in.read<Manifest>();
  return !in.at_end() && in.read<bool>();
}

Manifest decode_identity(Bytes payload) {
  auto machine = Unpacker(payload).read<Manifest>();
  check_clock(machine.clock);
  if (machine.cpu_count == 0 || machine.cpu_count > ring::kMostCpus ||
      machine.host.size() > kLongestName || machine.boot_id.size() > 36 ||
      machine.boot_id.find_first_not_of("0123456789abcdef-") != std::string::npos) {
    fail("it described a machine that cannot be");
  }
  return machine;
}

std::string decode_text(Bytes payload) {
  return std::string(as_text(payload).substr(0, kLongestText));
}

void DeliveryWriter::started() {
  send_(Kind::started, {}, {});
}

void DeliveryWriter::clock_changed(const RecordingClock& clock) {
  send_(Kind::clock, Packer()(clock).bytes(), {});
}

void DeliveryWriter::describe(std::uint32_t id, const Description& description) {
  Packer out;
  notes(out(id, description), description);
  send_(Kind::description, out.bytes(), {});
}

void DeliveryWriter::joined_from_other_namespace() {
  send_(Kind::other_namespace, {}, {});
}

void DeliveryWriter::packet(RingId ring, const PacketContent& packet) {
  send_(Kind::packet, Packer()(ring.ring, ring.cpu, packet).bytes(), {packet.data, packet.size});
}

void DeliveryWriter::threads(std::span<const ThreadRecord> records) {
  in_pieces(records, [this](auto piece) {
    // The first release knows no more than the records.
    std::vector<Ticks> reuses;
    for (const ThreadRecord& record : piece) reuses.push_back(record.reused_at);
    Packer out;
    out(std::vector(piece.begin(), piece.end()));
    if (std::ranges::count(reuses, Ticks{}) != std::ssize(reuses)) out(reuses);
    send_(Kind::threads, out.bytes(), {});
  });
}

void DeliveryWriter::samples(Bytes chunk) {
  send_(Kind::samples, chunk, {});
}

void DeliveryWriter::caught_up(PeerTicks time) {
  send_(Kind::caught_up, Packer()(time).bytes(), {});
}

void DeliveryWriter::history_complete() {
  send_(Kind::history_complete, {}, {});
}

void DeliveryWriter::wants_save(const std::string& trigger) {
  send_(Kind::wants_save, bytes_of(trigger), {});
}

void DeliveryWriter::wants_stop() {
  send_(Kind::wants_stop, {}, {});
}

void DeliveryWriter::remark(const std::string& text) {
  send_(Kind::remark, bytes_of(text), {});
}

void DeliveryWriter::kernel_setup(const KernelSetup& setup) {
  std::vector<std::uint64_t> ring_bytes;
  ring_bytes.reserve(setup.buffers.size());
  for (const KernelSetup::Buffer& buffer : setup.buffers) ring_bytes.push_back(buffer.ring_bytes);
  send_(Kind::kernel_setup, Packer()(ring_bytes).bytes(), bytes_of(encode_setup(setup)));
}

void DeliveryWriter::kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) {
  send_(Kind::kernel_subbuffers, Packer()(buffer, cpu).bytes(), subbuffers);
}

void DeliveryWriter::kernel_tasks(std::span<const dat::TaskName> tasks) {
  in_pieces(tasks, [this](auto piece) {
    send_(Kind::kernel_tasks, bytes_of(dat::encode_task_table(piece)), {});
  });
}

void DeliveryWriter::kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) {
  send_(Kind::kernel_symbols, Packer()(std::string(printk_formats)).bytes(), bytes_of(kallsyms));
}

void DeliveryWriter::kernel_ending(const KernelEnding& ending) {
  send_(Kind::kernel_ending, bytes_of(encode_ending(ending)), {});
}

DeliveryReader::DeliveryReader(const Manifest& machine, PeerSink& sink)
    : sink_(sink),
      anchor_(static_cast<std::uint64_t>(machine.clock.anchor)),
      has_programs_(machine.has_programs) {}

void DeliveryReader::deliver(const Message& message) {
  Unpacker in(message.payload);
  switch (message.kind) {
    case Kind::started:
      return sink_.started();
    case Kind::clock: {
      const auto clock = in.read<RecordingClock>();
      check_clock(clock);
      return sink_.clock_changed(clock);
    }
    case Kind::description:
      return deliver_description(message.payload);
    case Kind::other_namespace:
      return sink_.joined_from_other_namespace();
    case Kind::packet:
      return deliver_packet(message.payload);
    case Kind::threads: {
      auto records = in.read<std::vector<ThreadRecord>>();
      for (ThreadRecord& record : records)
        record.comm.resize(std::min(record.comm.size(), kLongestName));
      const auto reuses = in.at_end() ? std::vector<Ticks>() : in.read<std::vector<Ticks>>();
      for (std::size_t i = 0; i < std::min(reuses.size(), records.size()); ++i)
        records[i].reused_at = reuses[i];
      return sink_.threads(records);
    }
    case Kind::samples: {
      Bytes rest = message.payload;
      if (!take_chunk(rest) || !rest.empty()) fail("it sent samples that are damaged");
      return sink_.samples(message.payload);
    }
    case Kind::caught_up:
      return sink_.caught_up(in.read<PeerTicks>());
    case Kind::wants_save:
      return sink_.wants_save(decode_text(message.payload));
    case Kind::wants_stop:
      return sink_.wants_stop();
    case Kind::remark:
      return sink_.remark(decode_text(message.payload));
    default:
      return deliver_kernel(message);
  }
}

void DeliveryReader::deliver_description(Bytes payload) {
  Unpacker in(payload);
  const auto id = in.read<std::uint32_t>();
  auto description = in.read<Description>();
  if (!in.at_end()) notes(in, description);
  description_bytes_ += payload.size();
  if (!has_programs_ || id >= ring::Descriptions::kIdLimit ||
      (id < shapes_.size() && shapes_[id].known) ||
      payload.size() > 2 * ring::Descriptions::kLongestText ||
      description_bytes_ > kMostDescriptionBytes || !is_valid(description)) {
    fail("it described an event wrongly");
  }
  if (shapes_.size() <= id) shapes_.resize(id + 1);
  shapes_[id] = shape_of(description);
  sink_.describe(id, description);
}

// Files are named after the CPU, so a second ring of one would replace the first's events.
bool DeliveryReader::keeps_its_cpu(RingId ring) {
  const auto [known, is_new] = ring_cpus_.try_emplace(ring.ring, ring.cpu);
  if (!is_new) return known->second == ring.cpu;
  return ring.cpu == kNoCpu || cpus_with_ring_.insert(ring.cpu).second;
}

void DeliveryReader::deliver_packet(Bytes payload) {
  Unpacker in(payload);
  RingId ring{};
  PacketContent packet;
  in(ring.ring, ring.cpu, packet);
  const Bytes events = in.rest();
  if (!has_programs_ || ring.ring > kNoRing.ring || ring.cpu < kNoCpu ||
      ring.cpu >= static_cast<int>(ring::kMostCpus) || events.size() > ring::kLargestSubbuffer ||
      static_cast<unsigned>(packet.reason) >= kLossReasons || packet.lost > kMostLost ||
      !keeps_its_cpu(ring)) {
    fail("it sent program events that fit none of its rings");
  }
  events_.resize(std::max(events_.size(), events.size() + kRunSlack));
  std::copy(events.begin(), events.end(), events_.begin());
  packet.data = events_.data();
  packet.size = static_cast<std::uint32_t>(events.size());

  const std::uint64_t earliest = anchor_ - std::min(anchor_, kClockSlack);
  std::uint64_t& time = ring_times_.try_emplace(ring.ring, earliest).first->second;
  if (packet.begin < time || packet.end < packet.begin ||
      packet.end - earliest > kLongestRecording || !holds_its_events(packet, shapes_)) {
    fail("it sent program events that are damaged");
  }
  time = packet.end;
  sink_.packet(ring, packet);
}

void DeliveryReader::deliver_kernel(const Message& message) {
  Unpacker in(message.payload);
  switch (message.kind) {
    case Kind::kernel_setup: {
      const auto ring_bytes = in.read<std::vector<std::uint64_t>>();
      KernelSetup setup = decode_setup(in.rest(), "its kernel's description");
      setup.is_of_peer = true;
      for (std::size_t i = 0; i < std::min(ring_bytes.size(), setup.buffers.size()); ++i)
        setup.buffers[i].ring_bytes = ring_bytes[i];
      return sink_.kernel_setup(setup);
    }
    case Kind::kernel_subbuffers: {
      const auto buffer = in.read<std::uint32_t>();
      const auto cpu = in.read<std::uint32_t>();
      return sink_.kernel_subbuffers(buffer, cpu, in.rest());
    }
    case Kind::kernel_tasks:
      return sink_.kernel_tasks(dat::decode_task_table(as_text(message.payload)));
    case Kind::kernel_symbols: {
      const auto printk_formats = in.read<std::string>();
      return sink_.kernel_symbols(as_text(in.rest()), printk_formats);
    }
    case Kind::kernel_ending:
      return sink_.kernel_ending(decode_ending(message.payload, "its kernel's last figures"));
    default:
      fail("it sent a message of kind {}, which has no place here", static_cast<int>(message.kind));
  }
}

}  // namespace weft::remote
