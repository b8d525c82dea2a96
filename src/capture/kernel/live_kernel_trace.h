#pragma once

#include <optional>

#include "capture/kernel/setup.h"
#include "event/trace.h"
#include "kevent/type_table.h"
#include "recording/threads.h"

namespace weft {

// A running kernel's kinds of event, and its symbols. It has none until learn().
class LiveKernelTrace final : public Trace {
 public:
  LiveKernelTrace();

  void learn(const KernelSetup& setup, kevent::Kernel::Loader kallsyms,
             kevent::Kernel::Loader printk_formats);
  const kevent::TypeTable& type_table() const { return type_table_.value(); }

  const std::vector<const EventType*>& types() const override;
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    return {};
  }
  std::string describe() const override { return path; }
  std::string_view symbol_at(std::uint64_t address) const override {
    return type_table_ ? type_table_->kernel().symbols().name_at(address) : "";
  }

 private:
  std::optional<kevent::TypeTable> type_table_;
};

}  // namespace weft
