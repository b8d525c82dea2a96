#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "dat/compression.h"
#include "dat/options.h"

namespace weft::dat {

// Version 6 cannot be compressed, and has one sub-buffer size for all its buffers.
struct Encoding {
  int version = 7;
  Compression compression = Compression::zstd;
};

struct CpuContents {
  std::uint32_t cpu = 0;
  // Gives the next whole sub-buffers, any number of them, and nothing at the end. They need last
  // only until the next call. One CPU is pulled to its end before the next begins.
  std::function<Bytes()> next;
};

// The top-level buffer, or a named instance.
struct BufferContents {
  std::string name;  // empty for the top level
  std::string clock = "local";
  std::uint32_t subbuffer_size = 4096;
  std::vector<CpuContents> cpus;  // in rising order; a CPU without data may be left out
  // In place of `cpus`: the text of a latency tracer, pulled likewise.
  std::function<Bytes()> latency_text;
};

struct EventSystem {
  std::string name;                  // "ftrace" is one too
  std::vector<std::string> formats;  // the text of each event's `format` file
};

// What goes into a trace.dat. Texts are those of the tracefs and /proc files of the same names.
struct Contents {
  std::endian order = std::endian::native;
  std::uint8_t long_size = sizeof(long);
  std::uint32_t cpu_count = 0;
  std::string header_page;
  std::string header_event;
  std::vector<EventSystem> systems;
  std::string kallsyms;
  std::string printk_formats;
  std::string saved_cmdlines;
  // Sections that only version 7 holds: btf_file and modules_file.
  std::vector<Option> extra_sections;
  // The writer adds CPUCOUNT, BUFFER and the sections' own; and unless one is here, a TRACECLOCK
  // from the first buffer.
  std::vector<Option> options;
  // The top level, if there is one, comes first.
  std::vector<BufferContents> buffers;
};

// Creates or replaces `path`. Memory does not grow with the amount of data. Throws an Error, and
// then leaves what it had written.
void write_trace(const std::string& path, const Contents& contents, Encoding encoding = {});
// The beginning of that file, to which trace-cmd's recorder can append the buffers.
void write_metadata(const std::string& path, const Contents& contents, Encoding encoding);

}  // namespace weft::dat
