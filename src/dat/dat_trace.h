#pragma once

#include <deque>
#include <string>

#include "dat/container.h"
#include "dat/cpu_source.h"
#include "dat/file_clock.h"
#include "event/trace.h"
#include "kevent/type_table.h"

namespace weft::dat {

class DatTrace final : public Trace {
 public:
  DatTrace(const std::string& file_path, Problems& problems);

  const std::vector<const EventType*>& types() const override { return type_table_.types(); }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const override;
  std::string describe() const override;
  std::optional<std::int64_t> time_of(std::uint64_t raw, const TimeOptions& time) const override {
    return static_cast<std::int64_t>(file_clock_.pipeline(0, time).from_stored(PeerTicks{raw}));
  }
  std::string_view symbol_at(std::uint64_t address) const override {
    return type_table_.kernel().symbols().name_at(address);
  }
  const kevent::Kernel* kernel_symbols() const override { return &type_table_.kernel(); }
  std::vector<ThreadRecord> thread_history() const override;
  const ShiftTable* shift_table() const override {
    return file_clock_.shift ? &*file_clock_.shift : nullptr;
  }
  std::vector<Guest> guests() const override;
  void link_guest(const Trace& other) override;

  const Container& file() const { return file_; }
  const FileClock& file_clock() const { return file_clock_; }
  const kevent::SubbufferLayout& layout() const { return layout_; }

 private:
  void read_options();
  void read_formats();
  void read_tasks();
  void list_streams();
  CpuStream& add_stream(const Buffer& buffer, const CpuExtent& extent);

  Container file_;
  FileClock file_clock_;
  kevent::SubbufferLayout layout_;  // each buffer has its own size
  kevent::TypeTable type_table_;
  std::deque<CpuStream> streams_;
  Buffer missing_buffer_{.subbuffer_size = 4096};  // holds the loss of a file with no data left
};

}  // namespace weft::dat
