#include "dat/exporter.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "base/flat_map.h"
#include "base/text.h"
#include "dat/chunk_reader.h"
#include "dat/dat_trace.h"
#include "dat/earlier_save.h"
#include "dat/metadata.h"

namespace weft::dat {
namespace {

// The writer makes these anew, or nothing needs them.
bool is_structural(const StoredOption& option) {
  const OptionId id = option.id;
  return id == OptionId::buffer || id == OptionId::superseded ||
         (id == OptionId::cpu_count && option.payload.size() == 4) ||
         (id >= OptionId::strings && id <= OptionId::btf_file) || id == OptionId::modules_file;
}

// The losses that a CPU's statistics hold, and that were chosen.
struct StatedLosses {
  bool refusals = false;
  std::vector<OffGap> off_gaps;
};

// The statistics are of the whole recording. A loss in them is kept only if it was chosen, like
// any other.
std::string with_only(const StatedLosses& chosen, std::string_view stats) {
  std::string text;
  for (const std::string_view line : split(stats, '\n')) {
    if (line.starts_with(kOffGapKey)) continue;
    const bool is_refusal = !chosen.refusals && (line.starts_with("dropped events:") ||
                                                 line.starts_with("commit overrun:"));
    text.append(is_refusal ? line.substr(0, line.find(':')) : line)
        .append(is_refusal ? ": 0\n" : "\n");
  }
  if (!text.empty()) text.pop_back();
  if (!chosen.off_gaps.empty() && !text.ends_with('\n')) text += '\n';
  return text + off_gap_lines(chosen.off_gaps) + '\0';
}

// One stream's new sub-buffers.
struct Lane {
  explicit Lane(const CpuStream& first) : stream(first), builder(first.layout) {}

  const CpuStream& stream;
  kevent::SubbufferBuilder builder;
  std::string pending;                // finished sub-buffers that are not yet in the spool
  std::vector<std::uint64_t> pieces;  // where the earlier ones are, a piece at each
  std::uint64_t last_time = 0;
  StatedLosses stated;

  // Events carry converted times, so their stored ones are read again from their sub-buffer.
  kevent::RecordCursor cursor;
  const std::uint8_t* subbuffer = nullptr;
  std::uint64_t chunk_offset = 0;
};

}  // namespace

// Events come in time order and a file holds them CPU by CPU, so they wait in a nameless file.
class Exporter::Spool {
 public:
  Spool(const std::vector<const Trace*>& traces, const std::string& path, Encoding encoding)
      : trace_(dynamic_cast<const DatTrace&>(*traces.back())),
        earlier_(traces.rbegin() + 1, traces.rend()),
        path_(path),
        draft_path_(fmt::format("{}.{}.new", path, ::getpid())),
        encoding_(encoding),
        file_(draft_path_, O_RDWR | O_CREAT | O_EXCL, 0600) {
    ::unlink(draft_path_.c_str());
  }

  void add(const Event& event) {
    const auto& stream = static_cast<const CpuStream&>(event.stream());
    Lane& lane = *lane_of_.get(&stream, [&] {
      return &lanes_.try_emplace({stream.instance, stream.cpu}, stream).first->second;
    });
    if (event.type->kind == Kind::lost) return add_loss(lane, stream, event);
    const kevent::Record record = stored_record(lane, stream, event);
    lane.last_time = record.time;
    if (lane.builder.add(record)) return;
    end_subbuffer(lane, stream);
    if (!lane.builder.add(record))
      fail("{}: an event of {} bytes fits no sub-buffer", path_, event.size);
  }

  void finish(const std::function<void(std::vector<Option>&)>& edit_options) {
    Contents contents = metadata();
    for (const Trace* save : earlier_)
      add_earlier_save(dynamic_cast<const DatTrace&>(*save).file(), contents);
    if (edit_options) edit_options(contents.options);
    for (const Buffer& buffer : trace_.file().buffers)
      contents.buffers.push_back(contents_of(buffer));
    try {
      write_trace(draft_path_, contents, encoding_);
      rename_file(draft_path_, path_);
    } catch (const Error&) {
      ::unlink(draft_path_.c_str());
      throw;
    }
  }

 private:
  static std::size_t piece_size(const CpuStream& stream) {
    constexpr std::size_t kUsual = 64 << 10;
    return std::max<std::size_t>(1, kUsual / stream.layout.size) * stream.layout.size;
  }

  static kevent::Record stored_record(Lane& lane, const CpuStream& stream, const Event& event) {
    const auto& chunk = static_cast<const Chunk&>(*event.packet);
    const std::size_t size = stream.layout.size;
    // From the header before it, since an empty record may lie at the very end.
    const Bytes rest = chunk.bytes.subspan((event.data - 1 - chunk.bytes.data()) / size * size);
    if (rest.data() != lane.subbuffer || chunk.offset != lane.chunk_offset) {
      lane.cursor = {rest.first(std::min(size, rest.size())), stream.layout};
      lane.subbuffer = rest.data();
      lane.chunk_offset = chunk.offset;
    }
    for (kevent::Record record; lane.cursor.next(record);) {
      if (record.data.data() == event.data) return record;
    }
    fail("the events of CPU {} were not exported in their stored order", stream.cpu);
  }

  void add_loss(Lane& lane, const CpuStream& stream, const Event& event) {
    const Loss& loss = event.loss();
    if (loss.reason == LossReason::full) {
      lane.stated.refusals = true;
      return;
    }
    if (loss.reason == LossReason::tracing_off)
      return lane.stated.off_gaps.push_back(stream.off_gaps.at(event.detail));
    if (!lane.builder.empty()) end_subbuffer(lane, stream);
    lane.builder.mark_loss(loss.count);
    // The time counts only if no event follows.
    lane.builder.set_time(std::max(lane.last_time, event.detail));
  }

  void end_subbuffer(Lane& lane, const CpuStream& stream) {
    lane.pending += as_text(lane.builder.finish());
    if (lane.pending.size() < piece_size(stream)) return;
    file_.write_at(spooled_, bytes_of(lane.pending));
    lane.pieces.push_back(spooled_);
    spooled_ += lane.pending.size();
    lane.pending.clear();
  }

  StatedLosses stated_losses(std::string_view instance, std::string_view stats) const {
    for (const auto& [place, lane] : lanes_) {
      if (place.first == instance && stats.starts_with(fmt::format("CPU: {}\n", place.second)))
        return lane.stated;
    }
    return {};
  }

  std::vector<Option> options() const {
    std::vector<Option> kept;
    std::string_view instance;
    for (const StoredOption& option : trace_.file().options) {
      if (is_structural(option)) continue;
      Option& copy = kept.emplace_back(Option{option.id, std::string(as_text(option.payload))});
      if (option.id == OptionId::cpu_count) copy.id = OptionId::tgids;
      // In version 6 the text after the table counts, and this option may be empty.
      if (option.id == OptionId::trace_clock && trace_.file().version == 6 &&
          active_clock(option.text()) != clock_of(Buffer{}))
        kept.pop_back();
      if (option.id != OptionId::cpu_stat) continue;
      const std::string_view text = trim(option.text());
      if (text.starts_with("Buffer: ")) instance = text.substr(8);
      copy.payload = with_only(stated_losses(instance, text), option.text());
    }
    return kept;
  }

  Contents metadata() const {
    const Container& file = trace_.file();
    HeaderTexts headers = load_headers(file);
    Contents contents{file.order,
                      file.long_size,
                      file.cpu_count,
                      std::move(headers.page),
                      std::move(headers.event),
                      load_systems(file),
                      load_text(file, OptionId::kallsyms),
                      load_text(file, OptionId::printk),
                      load_text(file, OptionId::cmdlines)};
    for (const OptionId id : {OptionId::btf_file, OptionId::modules_file}) {
      if (file.sections.contains(id)) contents.extra_sections.push_back({id, file.load(id)});
    }
    contents.options = options();
    return contents;
  }

  // Version 6 shows times by a buffer's clock and version 7 by TRACECLOCK, so for version 6 the
  // one that decided for the original goes into every buffer.
  std::string clock_of(const Buffer& buffer) const {
    const FileClock& clock = trace_.file_clock();
    std::string own = encoding_.version == 7 ? active_clock(buffer.clock) : "";
    if (!own.empty()) return own;
    return clock.shown_as.empty() ? "local" : clock.shown_as;
  }

  BufferContents contents_of(const Buffer& buffer) {
    BufferContents contents{buffer.name, clock_of(buffer), buffer.subbuffer_size};
    if (buffer.latency_text) {
      contents.latency_text = [text = load_latency_text(trace_.file(), buffer),
                               is_first = true]() mutable {
        return std::exchange(is_first, false) ? bytes_of(text) : Bytes();
      };
    }
    std::map<std::uint32_t, CpuContents> cpus;
    for (auto& [place, lane] : lanes_) {
      const CpuStream* stream = &lane.stream;
      if (stream->buffer != &buffer && (earlier_.empty() || stream->instance != buffer.name))
        continue;
      if (!lane.builder.empty() || lane.builder.follows_loss()) end_subbuffer(lane, *stream);
      cpus[stream->cpu] = {static_cast<std::uint32_t>(stream->cpu),
                           puller(lane, piece_size(*stream))};
    }
    for (auto& [cpu, data] : cpus) contents.cpus.push_back(std::move(data));
    return contents;
  }

  std::function<Bytes()> puller(const Lane& lane, std::size_t size) {
    return [this, &lane, size, next = std::size_t{0}]() mutable -> Bytes {
      const std::size_t piece = next++;
      if (piece >= lane.pieces.size())
        return piece == lane.pieces.size() ? bytes_of(lane.pending) : Bytes();
      piece_.resize(size);
      return Bytes(piece_).first(file_.read_at(lane.pieces[piece], piece_.data(), size));
    };
  }

  const DatTrace& trace_;
  const std::vector<const Trace*> earlier_;  // the latest first
  std::string path_;
  std::string draft_path_;
  Encoding encoding_;
  File file_;
  std::uint64_t spooled_ = 0;
  std::map<std::pair<std::string, std::int32_t>, Lane> lanes_;  // by instance and CPU
  FlatMap<Lane*> lane_of_;                                      // by stream
  std::vector<std::uint8_t> piece_;
};

bool Exporter::takes(const Trace& trace) {
  return dynamic_cast<const DatTrace*>(&trace) != nullptr;
}

Exporter::Exporter(const std::vector<const Trace*>& traces, const std::string& path,
                   Encoding encoding)
    : spool_(std::make_unique<Spool>(traces, path, encoding)) {}

Exporter::~Exporter() = default;

void Exporter::add(const Event& event) {
  spool_->add(event);
}

void Exporter::finish(const std::function<void(std::vector<Option>&)>& edit_options) {
  spool_->finish(edit_options);
}

}  // namespace weft::dat
