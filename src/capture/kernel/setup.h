#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/clock.h"
#include "capture/kernel/options.h"
#include "dat/task_table.h"
#include "ftrace/instance.h"
#include "ftrace/session.h"
#include "kevent/subbuffer.h"

// What a spool needs beside its streams to become a trace.dat, even after a reboot.
namespace weft {

// Known at the start.
struct KernelSetup {
  struct Buffer {
    std::string name;  // in the trace.dat
    ftrace::Instance instance;
    std::string header_page;
    std::uint64_t ring_bytes = 0;  // of one CPU; known only to a KernelSink

    kevent::SubbufferLayout layout() const { return kevent::SubbufferLayout::parse(header_page); }
  };
  struct Format {
    std::string system;
    std::string text;
  };

  std::string run_id;  // of its ftrace::Changes
  std::string task_instance;
  std::string boot_id;
  std::string uname;
  std::string clock;
  std::string header_event;
  std::uint32_t cpu_count = 0;
  KernelFileOptions file;
  KernelClock calibration;
  std::vector<Buffer> buffers;
  std::vector<Format> formats;  // of ftrace's own events, and of those enabled

  // A peer's symbols come with its events, and nothing is looked up in this machine's kernel.
  bool is_of_peer = false;
  std::string kallsyms;
  std::string printk_formats;

  // Reads the rest from the running kernel, given each buffer's name and instance.
  static KernelSetup describe(std::vector<Buffer> buffers, const KernelFileOptions& file);
  static KernelSetup describe(const ftrace::Session& session, const KernelFileOptions& file);
  // Throws an Error, which speaks of a peer as "it", unless weft can hold such buffers.
  void check_buffers() const;

  bool is_this_boot() const;
  static std::string stream_name(std::size_t buffer, unsigned cpu);
};

// Known once the buffers have been read.
struct KernelEnding {
  std::vector<std::string> cpu_stats;  // each CPU of the first buffer, then of the next
  std::vector<dat::TaskName> living;
  bool is_cut_short = false;  // the buffers were gone before they were read; never saved
};

// A line to add to a CPU's statistics, for events that did not reach the disk or stay on it.
// Readers add up such lines, and show the sum as a loss at the CPU's end.
std::string dropped_line(std::uint64_t count);

inline constexpr const char* kTaskStream = "tasks";

// The decoders throw an Error that speaks of `where`.
std::string encode_setup(const KernelSetup& setup);
KernelSetup decode_setup(Bytes bytes, std::string_view where);
std::string encode_ending(const KernelEnding& ending);
KernelEnding decode_ending(Bytes bytes, std::string_view where);

// An empty setup says only that tracefs may have been touched.
void begin_spool(const std::string& spool);
bool is_kernel_spool(const std::string& spool);
void save_setup(const std::string& spool, const KernelSetup& setup);
std::optional<KernelSetup> load_setup(const std::string& spool);
// Marks the spool as complete.
void save_ending(const std::string& spool, const KernelEnding& ending);
std::optional<KernelEnding> load_ending(const std::string& spool);
void forget_ending(const std::string& spool);

}  // namespace weft
