#include "remote/tracecmd/metadata.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/text.h"
#include "capture/kernel/task_table.h"
#include "capture/session/recording_clock.h"
#include "dat/file_clock.h"
#include "dat/limits.h"
#include "dat/metadata.h"
#include "ftrace/symbols.h"

namespace weft::remote::tracecmd {
namespace {

// The code for trace.dat works on paths.
class MemoryFile {
 public:
  MemoryFile() : fd_(::memfd_create("weft-metadata", MFD_CLOEXEC)) {
    if (!fd_) fail_errno("cannot create a file in memory");
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", fd_.get()); }

 private:
  Fd fd_;
};

std::string text_of(const dat::Container& file, dat::OptionId id) {
  const dat::StoredOption* option = file.find(id);
  return std::string(option != nullptr ? option->text() : "");
}

Metadata read_metadata(const std::string& path) {
  // Version 6 lacks its buffer here, which counts as damage. Only the loading below must be clean.
  bool is_open = false;
  std::string damage;
  Problems problems([&](const std::string& message) {
    if (is_open && damage.empty()) damage = message;
  });
  const dat::Container file(path, problems);
  is_open = true;
  if (!file.sections.contains(dat::OptionId::cmdlines)) fail("{} is cut short", path);
  if (file.order != std::endian::native)
    fail("{} is of a machine with another byte order, and weft cannot record such", path);

  Metadata metadata{.kallsyms = dat::load_text(file, dat::OptionId::kallsyms),
                    .printk_formats = dat::load_text(file, dat::OptionId::printk),
                    .tasks = parse_command_lines(dat::load_text(file, dat::OptionId::cmdlines))};
  KernelSetup& setup = metadata.setup;
  const dat::HeaderTexts headers = dat::load_headers(file);
  setup.header_event = headers.event;
  setup.buffers.push_back({.header_page = headers.page});
  for (const dat::EventSystem& system : dat::load_systems(file)) {
    for (const std::string& format : system.formats) setup.formats.push_back({system.name, format});
  }
  if (!damage.empty()) fail("{}", split(damage, '\n')[0]);
  const std::uint32_t size = setup.buffers[0].layout().size;
  if (size < dat::kSmallestSubbuffer || size > dat::kLargestSubbuffer)
    fail("{} claims sub-buffers of {} bytes", path, size);
  setup.uname = text_of(file, dat::OptionId::uname);
  setup.clock = dat::active_clock(text_of(file, dat::OptionId::trace_clock));
  if (const auto words = split(setup.uname, ' '); words.size() > 1) metadata.host = words[1];
  return metadata;
}

std::vector<dat::EventSystem> systems_of(const KernelSetup& setup) {
  std::vector<dat::EventSystem> systems;
  for (const KernelSetup::Format& format : setup.formats) {
    if (systems.empty() || systems.back().name != format.system) systems.push_back({format.system});
    systems.back().formats.push_back(format.text);
  }
  return systems;
}

}  // namespace

Metadata decode_metadata(std::string_view bytes) {
  const MemoryFile memory;
  const std::string path = memory.path();
  File(path, O_WRONLY).write(bytes_of(bytes));
  try {
    return read_metadata(path);
  } catch (const Error& error) {
    std::string message = error.what();
    if (message.starts_with(path)) fail("its metadata{}", message.substr(path.size()));
    fail("its metadata: {}", message);
  }
}

std::string describe_this_kernel(const KernelSetup& setup, std::uint64_t trace_id) {
  const KernelSetup::Buffer& buffer = setup.buffers.at(0);
  std::vector<dat::TaskName> tasks = saved_task_names();
  for (dat::TaskName& living : scan_tasks()) tasks.push_back(std::move(living));
  dat::Contents contents{
      .cpu_count = setup.cpu_count,
      .header_page = buffer.header_page,
      .header_event = setup.header_event,
      .systems = systems_of(setup),
      .kallsyms = ftrace::read_kallsyms(),
      .printk_formats = ftrace::read_printk_formats(),
      .saved_cmdlines = command_lines(tasks),
      .options = {dat::text_option(dat::OptionId::uname, setup.uname),
                  dat::trace_id_option(trace_id)},
      .buffers = {{.clock = setup.clock, .subbuffer_size = buffer.layout().size}}};
  if (setup.file.date) {
    RecordingClock clock = start_clock(setup.clock);
    setup.calibration.apply_to(clock);
    contents.options.push_back(dat::date_option(clock.wall_ns(Ticks{})));
  }
  const bool compress = setup.file.compress && setup.file.version != 6;
  const MemoryFile memory;
  dat::write_metadata(
      memory.path(), contents,
      {setup.file.version, compress ? dat::Compression::zstd : dat::Compression::none});
  return read_file(memory.path());
}

}  // namespace weft::remote::tracecmd
