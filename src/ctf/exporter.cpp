#include "ctf/exporter.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "ctf/export/trace_writer.h"

namespace weft::ctf {
namespace {

// Clock values cannot be negative. This leaves room for a stream whose time runs backwards.
constexpr std::int64_t kRoomBeforeFirst = 86'400'000'000'000;

Uuid random_uuid() {
  Uuid uuid = random_bits<Uuid>();
  uuid[6] = (uuid[6] & 0x0f) | 0x40;
  uuid[8] = (uuid[8] & 0x3f) | 0x80;
  return uuid;
}

std::int64_t zero_for(std::int64_t wanted, std::int64_t first) {
  return first >= wanted ? wanted
                         : std::max(first, INT64_MIN + kRoomBeforeFirst) - kRoomBeforeFirst;
}

}  // namespace

struct Exporter::State {
  std::string directory;
  ExportOptions options;
  std::deque<TraceWriter> writers;  // by input, once the first event has given the clocks a zero

  void start(std::optional<std::int64_t> first) {
    const std::size_t count = options.inputs.size();
    // Readers break ties between traces by UUID.
    std::vector<Uuid> uuids(count);
    std::generate(uuids.begin(), uuids.end(), random_uuid);
    std::sort(uuids.begin(), uuids.end());
    const std::string shared_id = format_uuid(random_uuid());
    for (std::size_t i = 0; i < count; ++i) {
      const ClockInfo& own = options.inputs[i].trace().clock;
      // Moved times are on no machine's clock any more, but they are all on one.
      ExportClock clock = options.own_times ? ExportClock{own.name, own.boot_id, own.zero}
                                            : ExportClock{"weft", shared_id};
      const bool on_own_clock =
          options.own_times && options.inputs[i].trace().traits.tool == kCtfTraits.tool;
      if (first && !on_own_clock) clock.zero = zero_for(clock.zero, *first);
      clock.to_wall = options.to_wall;
      clock.wall_steps = options.wall_steps;
      // babeltrace2 merges traces only if their clocks agree in this.
      clock.absolute = options.to_wall || count > 1;
      if (count > 1) options.inputs[i].export_id = shared_id;
      writers.emplace_back(count == 1 ? directory : fmt::format("{}/{}", directory, i + 1),
                           options.inputs[i], uuids[i], std::move(clock));
    }
  }
};

Exporter::Exporter(const std::string& directory, ExportOptions options)
    : state_(new State{directory, std::move(options)}) {
  make_directory(directory);
  if (!list_directory(directory).empty()) fail("{} is not empty\nName a new directory.", directory);
}

Exporter::~Exporter() = default;

void Exporter::write(const Event& event, const Author& author) {
  if (state_->writers.empty()) state_->start(event.ts);
  const std::vector<ExportInput>& inputs = state_->options.inputs;
  const auto input = std::find_if(inputs.begin(), inputs.end(), [&](const ExportInput& candidate) {
    return std::ranges::count(candidate.traces, event.stream().trace) != 0;
  });
  state_->writers.at(input - inputs.begin()).write(event, author);
}

void Exporter::finish() {
  if (state_->writers.empty()) state_->start(std::nullopt);
  for (TraceWriter& writer : state_->writers) writer.finish();
}

}  // namespace weft::ctf
