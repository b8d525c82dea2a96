// The metadata of trace-cmd's agent, and the sub-buffers of one CPU. They are stored as a recorder
// stores them, and then read.

#include "capture/peers/peer_store.h"
#include "fuzz/harness.h"
#include "remote/tracecmd/metadata.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft;
  const std::string_view input = fuzz::as_text(data, size);
  const std::size_t end = input.find(fuzz::kSeparator);
  if (end == std::string_view::npos) return 0;
  const std::string_view events = input.substr(end + fuzz::kSeparator.size());
  const std::string directory = fuzz::fresh_directory() + "/peer";
  try {
    remote::tracecmd::Metadata metadata = remote::tracecmd::decode_metadata(input.substr(0, end));
    metadata.setup.cpu_count = 1;
    PeerStore sink(directory,
                   {.host = "peer", .cpu_count = 1, .clock = {.name = "mono"}, .has_kernel = true},
                   {});
    sink.kernel_setup(metadata.setup);
    sink.kernel_symbols(metadata.kallsyms, metadata.printk_formats);
    sink.kernel_tasks(metadata.tasks);
    const std::size_t rest = events.size() % metadata.setup.buffers[0].layout().size;
    sink.kernel_subbuffers(0, 0, bytes_of(events).first(events.size() - rest));
    sink.finish(rest == 0);
  } catch (const Error&) {
    return 0;
  }
  fuzz::read_trace(directory, size);
  return 0;
}
