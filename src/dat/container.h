#pragma once

#include <bit>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "dat/compression.h"
#include "dat/options.h"
#include "event/problems.h"

namespace weft::dat {

// A piece of metadata. A version 6 file has the same pieces, without section headers.
struct Section {
  OptionId id = OptionId::done;
  std::uint64_t offset = 0;  // of its body
  std::uint64_t size = 0;    // as stated, so it may pass the end of the file
  bool is_compressed = false;

  std::uint64_t end() const { return size > UINT64_MAX - offset ? UINT64_MAX : offset + size; }
};

struct StoredOption {
  OptionId id = OptionId::done;
  std::uint64_t offset = 0;
  Bytes payload;

  // Up to the first NUL.
  std::string_view text() const { return as_text(payload).substr(0, as_text(payload).find('\0')); }
};

struct CpuExtent {
  std::uint32_t cpu = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct Buffer {
  std::string name;
  std::string clock;  // empty if the file does not say
  std::uint32_t subbuffer_size = 0;
  bool is_compressed = false;
  std::uint64_t offset = 0;     // of its section, or its tag in version 6
  std::vector<CpuExtent> cpus;  // those with data, in rising order
  std::optional<Section> latency_text;
};

// Where everything is in a trace.dat. It holds what could be found; the rest is in Problems.
class Container {
 public:
  Container(std::string file_path, Problems& file_problems);

  Bytes bytes() const { return file_.bytes(); }
  // A cursor from `offset` to the end of the file.
  ByteReader reader_at(std::uint64_t offset) const;
  // A section's body, decompressed. Throws an Error if it is damaged.
  std::string load(const Section& section) const;
  // Empty if the section is absent or damaged.
  std::string load(OptionId id) const;
  const StoredOption* find(OptionId id) const;
  std::size_t stream_count() const { return streams_; }

  // Runs `step`, and returns false if it met damage, which is then reported.
  template <class Step>
  bool attempt(std::string_view consequence, Step step) const {
    try {
      step();
      return true;
    } catch (const Error& error) {
      report(error, consequence);
      return false;
    }
  }

  // For the readers of the two versions. These check the limits.
  void add_option(const StoredOption& option);
  void add_buffer(Buffer buffer);
  void set_cpu_count(std::uint32_t count);
  // Keeps bytes for options to point into.
  Bytes keep(std::string plain);

  std::string path;
  Problems& problems;
  int version = 0;
  std::endian order = std::endian::little;
  std::uint8_t long_size = 8;
  std::uint32_t page_size = 0;
  Compression compression = Compression::none;
  std::string compression_version;
  std::uint32_t cpu_count = 0;
  std::map<OptionId, Section> sections;
  std::vector<StoredOption> options;
  std::vector<Buffer> buffers;
  bool lacks_data = false;  // damage hides some buffer or CPU altogether

 private:
  void read_header();
  // Called while `error` is being handled; passes a Refusal on.
  void report(const Error& error, std::string_view consequence) const;

  MappedFile file_;
  std::deque<std::string> kept_;
  std::uint64_t kept_size_ = 0;
  std::size_t streams_ = 0;
};

// Both continue after the part of the file header that the versions share.
void read_version6(Container& file, ByteReader& in);
void read_version7(Container& file, ByteReader& in);

}  // namespace weft::dat
