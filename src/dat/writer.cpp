#include "dat/writer.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "dat/encoder.h"

namespace weft::dat {
namespace {

// Large enough to compress well, and small enough for a reader to hold one for every CPU.
constexpr std::size_t kChunkSize = 128 << 10;
constexpr std::uint16_t kCompressed = 1;

struct Extent {
  std::uint32_t cpu = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// The parts that both versions share.
class Writer {
 protected:
  Writer(const std::string& path, const Contents& contents)
      : contents_(contents), file_(path, O_WRONLY | O_CREAT | O_TRUNC) {}

  Encoder encoder() const { return {contents_.order}; }

  void append(Bytes bytes) {
    file_.write_at(end_, bytes);
    end_ += bytes.size();
  }
  void append(const Encoder& encoded) { append(bytes_of(encoded.bytes)); }
  void patch(std::uint64_t offset, const Encoder& encoded) {
    file_.write_at(offset, bytes_of(encoded.bytes));
  }
  void align(std::uint32_t size) { append(bytes_of(std::string((size - end_ % size) % size, 0))); }

  void append_all(const std::function<Bytes()>& next, Bytes first) {
    for (Bytes piece = first; !piece.empty(); piece = next()) append(piece);
  }

  std::uint32_t page_size() const {
    return contents_.buffers.empty() ? 4096 : contents_.buffers[0].subbuffer_size;
  }

  Encoder file_header(std::string_view version) const {
    return encoder()
        .raw(kMagic)
        .c_string(version)
        .put<std::uint8_t>(contents_.order == std::endian::big)
        .put(contents_.long_size)
        .put(page_size());
  }

  // In the order that version 6 needs.
  std::vector<Option> metadata() const {
    Encoder headers = encoder();
    headers.c_string("header_page").sized<std::uint64_t>(contents_.header_page);
    headers.c_string("header_event").sized<std::uint64_t>(contents_.header_event);
    Encoder ftrace = encoder().put<std::uint32_t>(0);
    Encoder systems = encoder().put<std::uint32_t>(0);
    std::uint32_t system_count = 0;
    for (const EventSystem& system : contents_.systems) {
      const bool is_ftrace = system.name == "ftrace" && ftrace.bytes.size() == 4;
      Encoder& out = is_ftrace ? ftrace : systems.c_string(system.name);
      if (is_ftrace) ftrace.bytes.clear();
      system_count += !is_ftrace;
      out.put<std::uint32_t>(system.formats.size());
      for (const std::string& format : system.formats) out.sized<std::uint64_t>(format);
    }
    store(systems.bytes.data(), system_count, contents_.order);
    return {{OptionId::header_info, headers.bytes},
            {OptionId::ftrace_events, ftrace.bytes},
            {OptionId::event_formats, systems.bytes},
            {OptionId::kallsyms, encoder().sized<std::uint32_t>(contents_.kallsyms).bytes},
            {OptionId::printk, encoder().sized<std::uint32_t>(contents_.printk_formats).bytes},
            {OptionId::cmdlines, encoder().sized<std::uint64_t>(contents_.saved_cmdlines).bytes}};
  }

  static void put_option(Encoder& out, OptionId id, std::string_view payload) {
    out.put(static_cast<std::uint16_t>(id)).sized<std::uint32_t>(payload);
  }

  Encoder given_options() const {
    Encoder out = encoder();
    bool has_clock = contents_.buffers.empty();
    for (const Option& option : contents_.options) {
      put_option(out, option.id, option.payload);
      has_clock |= option.id == OptionId::trace_clock;
    }
    if (!has_clock)
      put_option(out, OptionId::trace_clock, bracketed_clock(contents_.buffers[0]) + '\0');
    return out;
  }

  static std::string bracketed_clock(const BufferContents& buffer) {
    return "[" + buffer.clock + "]";
  }

  const Contents& contents_;
  File file_;
  std::uint64_t end_ = 0;
};

class Version6Writer : Writer {
 public:
  Version6Writer(const std::string& path, const Contents& contents) : Writer(path, contents) {}

  void write_without_buffers() {
    write_start();
    append(encoder().put<std::uint16_t>(0));
  }

  void write() {
    write_start();
    const std::vector<BufferContents>& buffers = contents_.buffers;
    const bool has_top = !buffers.empty() && buffers[0].name.empty();
    std::vector<std::uint64_t> pointers(buffers.size());
    for (std::size_t i = has_top; i < buffers.size(); ++i) {
      Encoder option = encoder();
      put_option(option, OptionId::buffer,
                 encoder().put<std::uint64_t>(0).c_string(buffers[i].name).bytes);
      pointers[i] = end_ + 6;
      append(option);
    }
    append(encoder().put<std::uint16_t>(0));

    if (!has_top) write_buffer({.clock = buffers.empty() ? "local" : buffers[0].clock});
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (pointers[i] != 0) patch(pointers[i], encoder().put(end_));
      write_buffer(buffers[i]);
    }
  }

 private:
  void write_start() {
    append(file_header("6"));
    for (const Option& part : metadata()) append(bytes_of(part.payload));
    append(encoder().put(contents_.cpu_count).c_string("options  "));
    append(given_options());
  }

  void write_buffer(const BufferContents& buffer) {
    if (buffer.latency_text) {
      append(encoder().c_string("latency  "));
      append_all(buffer.latency_text, buffer.latency_text());
      return;
    }
    append(encoder().c_string("flyrecord"));
    const std::uint64_t table = end_;
    append(bytes_of(std::string(16 * contents_.cpu_count, 0)));
    append(encoder().sized<std::uint64_t>(bracketed_clock(buffer)));
    align(page_size());
    for (const CpuContents& cpu : buffer.cpus) {
      const std::uint64_t start = end_;
      append_all(cpu.next, cpu.next());
      patch(table + 16 * cpu.cpu, encoder().put(start).put(end_ - start));
    }
  }
};

class Version7Writer : Writer {
 public:
  Version7Writer(const std::string& path, const Contents& contents, Compression compression)
      : Writer(path, contents), compression_(compression) {}

  // The metadata and its options come first, so that a file cut short still has them.
  void write(std::span<const BufferContents> buffers) {
    append(file_header("7").c_string(name_of(compression_)).c_string(version_of(compression_)));
    next_options_pointer_ = end_;
    append(encoder().put<std::uint64_t>(0));

    Encoder options = given_options();
    put_option(options, OptionId::cpu_count, encoder().put(contents_.cpu_count).bytes);
    const auto add_sections = [&](const std::vector<Option>& sections) {
      for (const Option& section : sections) {
        put_option(options, section.id, encoder().put(end_).bytes);
        write_section(section.id, section.payload, compressed());
      }
    };
    add_sections(metadata());
    add_sections(contents_.extra_sections);
    write_options(options);

    for (const BufferContents& buffer : buffers) write_buffer(buffer);
    describe(OptionId::strings);
    write_section(OptionId::strings, std::string(strings_), false);
  }

 private:
  bool compressed() const { return compression_ != Compression::none; }

  // The offset of a section's description among the strings.
  std::uint32_t describe(OptionId id) {
    const std::string text = (id == OptionId::done ? "options" : std::string(name_of(id))) + '\0';
    if (strings_.find(text) == std::string::npos) strings_ += text;
    return strings_.find(text);
  }

  Encoder section_header(OptionId id, bool is_compressed, std::uint64_t size) {
    return encoder()
        .put(static_cast<std::uint16_t>(id))
        .put<std::uint16_t>(is_compressed ? kCompressed : 0)
        .put(describe(id))
        .put(size);
  }

  Encoder block_of(Bytes plain) const {
    Encoder block = encoder().put<std::uint32_t>(0).put<std::uint32_t>(plain.size());
    compress(compression_, plain, block.bytes);
    store<std::uint32_t>(block.bytes.data(), block.bytes.size() - 8, contents_.order);
    return block;
  }

  void write_section(OptionId id, const std::string& plain, bool is_compressed) {
    const std::string body = is_compressed ? block_of(bytes_of(plain)).bytes : plain;
    append(section_header(id, is_compressed, body.size()).raw(body));
  }

  void write_options(Encoder options) {
    put_option(options, OptionId::done, std::string(8, 0));
    const std::uint64_t start = end_;
    write_section(OptionId::done, options.bytes, false);
    patch(next_options_pointer_, encoder().put(start));
    next_options_pointer_ = end_ - 8;
  }

  // The BUFFER option precedes its data and is filled in afterwards. It has room for every CPU,
  // since which are empty is not yet known.
  void write_buffer(const BufferContents& buffer) {
    const OptionId id = buffer.latency_text ? OptionId::buffer_text : OptionId::buffer;
    const auto option_for = [&](std::uint64_t section, const std::vector<Extent>& extents) {
      Encoder payload = encoder().put(section).c_string(buffer.name).c_string(buffer.clock);
      if (id == OptionId::buffer) {
        payload.put(buffer.subbuffer_size).put<std::uint32_t>(extents.size());
        for (const Extent& extent : extents) {
          payload.put(extent.cpu).put(extent.offset).put(extent.size);
        }
        payload.bytes.append(20 * (buffer.cpus.size() - extents.size()), 0);
      }
      Encoder option = encoder();
      put_option(option, id, payload.bytes);
      return option;
    };
    const std::uint64_t option_at = end_ + 16;
    write_options(option_for(0, {}));

    const std::uint64_t section = end_;
    append(section_header(id, compressed(), 0));
    if (buffer.latency_text) write_data(buffer.latency_text, buffer.latency_text(), 1);
    std::vector<Extent> extents;
    for (const CpuContents& cpu : buffer.cpus) {
      const Bytes first = cpu.next();
      if (first.empty()) continue;
      if (!compressed()) align(buffer.subbuffer_size);
      const std::uint64_t start = end_;
      write_data(cpu.next, first, buffer.subbuffer_size);
      extents.push_back({cpu.cpu, start, end_ - start});
    }
    patch(section, section_header(id, compressed(), end_ - section - 16));
    patch(option_at, option_for(section, extents));
  }

  // A chunk holds whole `unit`s.
  void write_data(const std::function<Bytes()>& next, Bytes first, std::size_t unit) {
    if (!compressed()) return append_all(next, first);
    const std::uint64_t count_at = end_;
    append(encoder().put<std::uint32_t>(0));
    const std::size_t chunk_size = std::max(unit, kChunkSize / unit * unit);
    std::uint32_t count = 0;
    std::string pending;
    const auto flush = [&] {
      append(block_of(bytes_of(pending)));
      pending.clear();
      ++count;
    };
    for (Bytes piece = first; !piece.empty(); piece = next()) {
      while (!piece.empty()) {
        const std::size_t size = std::min(piece.size(), chunk_size - pending.size());
        pending += as_text(piece.first(size));
        piece = piece.subspan(size);
        if (pending.size() == chunk_size) flush();
      }
    }
    if (!pending.empty()) flush();
    patch(count_at, encoder().put(count));
  }

  Compression compression_;
  std::uint64_t next_options_pointer_ = 0;
  std::string strings_;
};

void check(const std::string& path, const Contents& contents, Encoding encoding) {
  if (encoding.version != 6 && encoding.version != 7) {
    fail_usage("a trace.dat's version is 6 or 7, not {}", encoding.version);
  }
  if (encoding.version == 6 && encoding.compression != Compression::none) {
    fail_usage("a trace.dat of version 6 cannot be compressed");
  }
  for (const BufferContents& buffer : contents.buffers) {
    if (!buffer.cpus.empty() && buffer.cpus.back().cpu >= contents.cpu_count) {
      fail("{}: there is data for CPU {}, but only {} CPUs", path, buffer.cpus.back().cpu,
           contents.cpu_count);
    }
    if (encoding.version == 6 && (buffer.subbuffer_size != contents.buffers[0].subbuffer_size ||
                                  (buffer.latency_text && contents.buffers.size() > 1))) {
      fail(
          "{}: version 6 cannot hold buffers of different kinds or sub-buffer sizes\n"
          "Use version 7.",
          path);
    }
  }
}

}  // namespace

void write_trace(const std::string& path, const Contents& contents, Encoding encoding) {
  check(path, contents, encoding);
  if (encoding.version == 6) {
    Version6Writer(path, contents).write();
  } else {
    Version7Writer(path, contents, encoding.compression).write(contents.buffers);
  }
}

void write_metadata(const std::string& path, const Contents& contents, Encoding encoding) {
  check(path, contents, encoding);
  if (encoding.version == 6) {
    Version6Writer(path, contents).write_without_buffers();
  } else {
    Version7Writer(path, contents, encoding.compression).write({});
  }
}

}  // namespace weft::dat
