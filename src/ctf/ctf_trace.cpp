#include "ctf/ctf_trace.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "ctf/event_cpus.h"
#include "ctf/packet_index.h"
#include "ctf/time_scale.h"

namespace weft::ctf {
namespace {

// Sorted so that `cpu2` comes before `cpu10`.
std::vector<StreamFile> list_stream_files(const std::string& directory) {
  std::vector<StreamFile> files;
  for (const std::string& name : list_directory(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    struct stat status {};
    if (name == "metadata" || name[0] == '.' || ::stat(path.c_str(), &status) != 0) continue;
    if (S_ISREG(status.st_mode) && status.st_size > 0)
      files.push_back({path, static_cast<std::uint64_t>(status.st_size)});
  }
  std::sort(files.begin(), files.end(), [](const StreamFile& a, const StreamFile& b) {
    return ::strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  return files;
}

// The stream's reader says what is wrong with a file that has no good packet.
std::optional<PacketHead> first_packet(const TracePlan& plan, const std::string& path) {
  try {
    const MappedFile file(path);
    const PacketFile packets(plan, file.bytes());
    const std::optional<PacketHead> head = packets.try_read(0);
    return head ? head : packets.search(1);
  } catch (const SystemError&) {
    return std::nullopt;
  }
}

std::string absolute(const std::string& path) {
  std::error_code error;
  const std::string real = std::filesystem::canonical(path, error);
  return error ? path : real;
}

}  // namespace

CtfTrace::CtfTrace(Metadata metadata, const std::vector<std::string>& directories,
                   const std::string& relative_path, Problems& problems)
    : plan_(std::move(metadata)),
      problems_(problems),
      directories_(directories),
      relative_path_(relative_path) {
  traits = kCtfTraits;
  path = directories.front();
  host = plan_.host();
  kernel = {std::string(plan_.metadata().env_text("kernel_release")),
            std::string(plan_.metadata().env_text("machine"))};
  find_streams(directories);
  name_streams();
  describe_clock();
}

void CtfTrace::find_streams(const std::vector<std::string>& directories) {
  std::map<std::pair<const StreamPlan*, std::uint64_t>, std::size_t> by_id;
  std::uint64_t unnamed = 0;
  for (const std::string& directory : directories) {
    // Listed first, so that either the index or the listed size shows a file that is cut meanwhile.
    std::vector<StreamFile> files = list_stream_files(directory);
    const std::vector<ShortFile> short_files =
        report_missing_packets(directory, metadata().from_recorder(), problems_);
    for (const ShortFile& file : short_files) {
      if (file.is_empty) add_absent_stream(file);
    }
    for (StreamFile& file : files) {
      const auto cut = std::ranges::find(short_files, file.path, &ShortFile::path);
      if (cut != short_files.end()) file.missing = cut->missing;
      StreamFiles stream;
      stream.plan = &plan_.streams().front();
      std::optional<std::uint64_t> id;
      if (const std::optional<PacketHead> head = first_packet(plan_, file.path)) {
        const std::uint64_t cpu = head->roles.get(Role::cpu).value_or(kMostCpus);
        if (cpu < kMostCpus) stream.cpu = static_cast<std::int32_t>(cpu);
        stream.plan = head->stream;
        file.begin_time = head->whole_begin_time();
        id = head->roles.get(Role::stream_id);
      }
      stream.id = id ? *id : unnamed++;
      std::size_t place = streams_.size();
      if (id && file.begin_time) place = by_id.try_emplace({stream.plan, *id}, place).first->second;
      if (place == streams_.size()) streams_.push_back(std::move(stream));
      streams_[place].files.push_back(std::move(file));
    }
  }
  std::stable_sort(streams_.begin(), streams_.end(),
                   [](const StreamFiles& a, const StreamFiles& b) {
                     return std::pair(a.plan->stream_class->id, a.id) <
                            std::pair(b.plan->stream_class->id, b.id);
                   });
}

// It holds only a loss. Another tool's program events need none: no answer is drawn from their
// absence.
void CtfTrace::add_absent_stream(const ShortFile& file) {
  const bool is_kernels = metadata().env_text("domain") == "kernel";
  if (!is_kernels && !metadata().from_recorder()) return;
  StreamFiles& stream = streams_.emplace_back();
  stream.plan = &plan_.streams().front();
  stream.id = file.stream_id.value_or(kMostCpus);
  // LTTng numbers a channel's streams by CPU.
  if (is_kernels && stream.id < kMostCpus) stream.cpu = static_cast<std::int32_t>(stream.id);
  stream.files.push_back({.path = file.path, .missing = file.missing});
}

void CtfTrace::name_streams() {
  const std::string_view hostname = metadata().env_text("hostname");
  const std::string name = fmt::format(
      "{}{}{}", hostname, hostname.empty() || relative_path_.empty() ? "" : "/", relative_path_);
  const std::optional<Uuid>& uuid = metadata().uuid;
  const std::string identity = uuid ? "UUID: " + format_uuid(*uuid) : "no UUID";
  for (StreamFiles& stream : streams_) {
    std::stable_sort(
        stream.files.begin(), stream.files.end(),
        [](const StreamFile& a, const StreamFile& b) { return a.begin_time < b.begin_time; });
    stream.trace = this;
    stream.domain = metadata().env_text("domain") == "kernel" ? Domain::kernel : Domain::user;
    stream.babeltrace_place = fmt::format(
        R"(in trace "{}" ({}) within stream "{}" (stream class ID: {}, stream ID: {}))", name,
        identity, absolute(stream.files.front().path), stream.plan->stream_class->id, stream.id);
    cpu_count = std::max<std::uint32_t>(cpu_count, stream.cpu + 1);
    if (stream.domain == Domain::user && has_cpu_context(*stream.plan)) {
      stream.by_cpu = std::make_shared<CpuStreams>();
      traits.mixes_cpus = true;
    }
  }
}

void CtfTrace::describe_clock() {
  const StreamPlan* timed = nullptr;
  const auto consider = [&](const StreamPlan& plan) {
    if (timed == nullptr && !plan.stream_class->clock.empty()) timed = &plan;
  };
  for (const StreamFiles& stream : streams_) consider(*stream.plan);
  if (streams_.empty()) std::for_each(plan_.streams().begin(), plan_.streams().end(), consider);
  clock = plan_.clock_info(timed);
}

std::vector<std::unique_ptr<Source>> CtfTrace::open_sources(const TimeOptions& time) const {
  std::vector<std::unique_ptr<Source>> sources;
  sources.reserve(streams_.size());
  for (const StreamFiles& stream : streams_)
    sources.push_back(read_stream(plan_, stream, time, problems_));
  return sources;
}

std::optional<std::int64_t> CtfTrace::time_of(std::uint64_t raw, const TimeOptions& time) const {
  if (streams_.empty()) return std::nullopt;
  return TimeScale(streams_[0].plan->frequency, streams_[0].plan->zero, time)(raw);
}

// A ring's files are NAME_0, NAME_1 and so on. No other file of a recording has an index, or
// events.
bool CtfTrace::notices_cuts() const {
  return std::ranges::all_of(list_directory(path), [&](const std::string& name) {
    return name.find('_') == std::string::npos || PacketIndex::of(path + "/" + name);
  });
}

}  // namespace weft::ctf
