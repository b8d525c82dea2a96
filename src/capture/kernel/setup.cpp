#include "capture/kernel/setup.h"

#include <sys/utsname.h>

#include <set>

#include "base/error.h"
#include "base/file.h"
#include "capture/session/machine.h"
#include "dat/encoder.h"
#include "dat/limits.h"
#include "ftrace/events.h"
#include "ftrace/user_probes.h"

namespace weft {
namespace {

const char* const kSetupFile = "/kernel-setup";
const char* const kEndingFile = "/kernel-ending";
// An agent sends its setup in this form too, so a new version needs a new one of its protocol.
constexpr std::uint32_t kSpoolVersion = 1;
constexpr std::uint32_t kMostCpus = 1 << 16;
constexpr std::uint32_t kMostBuffers = 1 << 10;
constexpr std::uint32_t kMostFormats = 1 << 16;

std::vector<KernelSetup::Format> read_formats(const KernelSetup& setup) {
  const ftrace::Instance top;
  std::set<std::string> events;
  for (const std::string& name : list_directory(top.path("events/ftrace"))) {
    events.insert("ftrace:" + name);
  }
  const auto add_listed = [&](const ftrace::Instance& instance, const char* list) {
    for (std::string& event : instance.words(list)) events.insert(std::move(event));
  };
  if (setup.file.all_formats) add_listed(top, "available_events");
  for (const KernelSetup::Buffer& buffer : setup.buffers) add_listed(buffer.instance, "set_event");

  std::vector<KernelSetup::Format> formats;
  for (const std::string& event : events) {
    if (auto text = try_read_file(top.path(ftrace::event_file(event, "format")))) {
      formats.push_back(
          {std::string(ftrace::shown_system(ftrace::system_of(event))), std::move(*text)});
    }
  }
  return formats;
}

}  // namespace

KernelSetup KernelSetup::describe(std::vector<Buffer> buffers, const KernelFileOptions& file) {
  KernelSetup setup{.boot_id = weft::boot_id(), .file = file, .buffers = std::move(buffers)};
  utsname names{};
  ::uname(&names);
  setup.uname =
      fmt::format("{} {} {} {}", names.sysname, names.nodename, names.release, names.machine);
  const ftrace::Instance& first = setup.buffers.at(0).instance;
  setup.clock = first.setting("trace_clock");
  setup.calibration = KernelClock::of(first);
  setup.header_event = first.read("events/header_event");
  setup.cpu_count = first.cpu_count();
  for (Buffer& buffer : setup.buffers) {
    buffer.header_page = buffer.instance.read("events/header_page");
    if (const std::string clock = buffer.instance.setting("trace_clock"); clock != setup.clock) {
      fail("{} has the clock {}, and {} has {}\nOne trace has one clock: extract them apart.",
           first.title(), setup.clock, buffer.instance.title(), clock);
    }
    if (file.version == 6 && buffer.layout().size != setup.buffers[0].layout().size) {
      fail("a trace.dat of version 6 has one sub-buffer size for all its buffers\nUse version 7.");
    }
  }
  setup.formats = read_formats(setup);
  return setup;
}

KernelSetup KernelSetup::describe(const ftrace::Session& session, const KernelFileOptions& file) {
  std::vector<Buffer> buffers;
  for (const ftrace::Session::Buffer& buffer : session.buffers())
    buffers.push_back({buffer.settings.name, buffer.instance});
  return describe(std::move(buffers), file);
}

void KernelSetup::check_buffers() const {
  constexpr std::size_t kMostStreams = 8192;
  constexpr std::uint32_t kLeastSubbuffer = 1 << 10;
  const std::size_t streams = buffers.size() * cpu_count;
  if (streams == 0 || streams > kMostStreams) fail("it described its kernel's buffers wrongly");
  for (const Buffer& buffer : buffers) {
    const std::uint32_t size = buffer.layout().size;
    if (size < kLeastSubbuffer || size > dat::kLargestSubbuffer)
      fail("it has sub-buffers of {} bytes", size);
  }
}

bool KernelSetup::is_this_boot() const {
  if (is_of_peer) return false;
  const std::string present = weft::boot_id();
  if (boot_id == present || (!boot_id.empty() && !present.empty())) return boot_id == present;
  // A sandbox hides the id from one of the two. No instance outlasts a boot.
  return !task_instance.empty() && ftrace::is_at_hand() && ftrace::Instance(task_instance).exists();
}

std::string KernelSetup::stream_name(std::size_t buffer, unsigned cpu) {
  return fmt::format("buffer{}-cpu{}", buffer, cpu);
}

std::string dropped_line(std::uint64_t count) {
  return fmt::format("dropped events: {}\n", count);
}

void begin_spool(const std::string& spool) {
  make_directory(spool);
  replace_file(spool + kSetupFile, "");
}

bool is_kernel_spool(const std::string& spool) {
  return path_exists(spool + kSetupFile);
}

std::string encode_setup(const KernelSetup& setup) {
  dat::Encoder out;
  out.put(kSpoolVersion).c_string(setup.run_id).c_string(setup.task_instance);
  out.c_string(setup.boot_id).c_string(setup.uname).c_string(setup.clock);
  out.c_string(setup.header_event).put(setup.cpu_count).put<std::uint8_t>(setup.file.version);
  for (const bool flag : {setup.file.compress, setup.file.all_formats, setup.file.date}) {
    out.put<std::uint8_t>(flag);
  }
  const KernelClock& clock = setup.calibration;
  out.put(clock.tsc_scale.mult).put(clock.tsc_scale.shift);
  out.put(static_cast<std::uint64_t>(clock.anchor)).put(clock.anchor_wall_ns);
  out.put<std::uint32_t>(setup.buffers.size());
  for (const KernelSetup::Buffer& buffer : setup.buffers) {
    out.c_string(buffer.name).c_string(buffer.instance.name()).c_string(buffer.header_page);
  }
  for (const KernelSetup::Format& format : setup.formats) {
    out.c_string(format.system).c_string(format.text);
  }
  return out.bytes;
}

void save_setup(const std::string& spool, const KernelSetup& setup) {
  replace_file(spool + kSetupFile, encode_setup(setup));
}

std::optional<KernelSetup> load_setup(const std::string& spool) {
  const std::string path = spool + kSetupFile;
  const std::string content = read_file(path);
  if (content.empty()) return std::nullopt;
  return decode_setup(bytes_of(content), path);
}

KernelSetup decode_setup(Bytes bytes, std::string_view where) {
  ByteReader in(bytes, std::endian::native, where);
  if (in.read<std::uint32_t>() != kSpoolVersion) {
    fail("{} is from another release of weft\nRecover it with that release.", where);
  }
  const auto text = [&in] { return std::string(in.c_string()); };
  const auto flag = [&in] { return in.read<std::uint8_t>() != 0; };
  KernelSetup setup{text(), text(), text(), text(), text(), text(), in.read<std::uint32_t>()};
  setup.file = {in.read<std::uint8_t>(), flag(), flag(), flag()};
  setup.calibration = {{in.read<std::uint64_t>(), in.read<std::uint32_t>()},
                       Ticks{in.read<std::uint64_t>()},
                       in.read<std::int64_t>()};
  const auto buffers = in.read<std::uint32_t>();
  if (buffers > kMostBuffers) fail("{} is damaged", where);
  for (auto count = buffers; count != 0; --count) {
    setup.buffers.push_back({text(), ftrace::Instance(text()), text()});
  }
  while (in.remaining() != 0 && setup.formats.size() < kMostFormats)
    setup.formats.push_back({text(), text()});
  if (setup.buffers.empty() || setup.cpu_count > kMostCpus || in.remaining() != 0)
    fail("{} is damaged", where);
  return setup;
}

std::string encode_ending(const KernelEnding& ending) {
  dat::Encoder out;
  out.put<std::uint32_t>(ending.cpu_stats.size());
  for (const std::string& text : ending.cpu_stats) out.c_string(text);
  return out.raw(dat::encode_task_table(ending.living)).bytes;
}

void save_ending(const std::string& spool, const KernelEnding& ending) {
  replace_file(spool + kEndingFile, encode_ending(ending));
}

std::optional<KernelEnding> load_ending(const std::string& spool) {
  const std::string path = spool + kEndingFile;
  const std::optional<std::string> content = try_read_file(path);
  if (!content) return std::nullopt;
  return decode_ending(bytes_of(*content), path);
}

void forget_ending(const std::string& spool) {
  remove_tree(spool + kEndingFile);
}

KernelEnding decode_ending(Bytes bytes, std::string_view where) {
  ByteReader in(bytes, std::endian::native, where);
  KernelEnding ending;
  const auto cpus = in.read<std::uint32_t>();
  if (cpus > 16 * kMostCpus) fail("{} is damaged", where);
  for (auto count = cpus; count != 0; --count) {
    ending.cpu_stats.emplace_back(in.c_string());
  }
  ending.living = dat::decode_task_table(as_text(in.take(in.remaining())));
  return ending;
}

}  // namespace weft
