#include "capture/kernel/live_kernel_trace.h"

#include "base/error.h"

namespace weft {

LiveKernelTrace::LiveKernelTrace() {
  traits = kFtraceTraits;
  traits.full_is_final = false;  // reading makes room again
  path = "the kernel";
}

void LiveKernelTrace::learn(const KernelSetup& setup, kevent::Kernel::Loader kallsyms,
                            kevent::Kernel::Loader printk_formats) {
  const kevent::Abi abi = setup.buffers.at(0).layout().abi;
  kevent::TypeTable& type_table =
      type_table_.emplace(abi, std::move(kallsyms), std::move(printk_formats));
  clock = {.name = setup.clock, .boot_id = setup.boot_id};
  cpu_count = setup.cpu_count;
  for (const KernelSetup::Buffer& buffer : setup.buffers) {
    if (!buffer.name.empty()) instances.push_back(buffer.name);
  }
  for (const auto& [system, text] : setup.formats) {
    try {
      type_table.add(system, kevent::parse_format(text, abi));
    } catch (const Error&) {
      type_table.add_unreadable(system, text);
    }
  }
}

const std::vector<const EventType*>& LiveKernelTrace::types() const {
  static const std::vector<const EventType*> none;
  return type_table_ ? type_table_->types() : none;
}

}  // namespace weft
