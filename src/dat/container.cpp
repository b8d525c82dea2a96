#include "dat/container.h"

#include <algorithm>

#include "base/units.h"
#include "dat/encoder.h"
#include "dat/limits.h"

namespace weft::dat {

Container::Container(std::string file_path, Problems& file_problems)
    : path(std::move(file_path)), problems(file_problems), file_(path) {
  if (!as_text(bytes()).starts_with(kMagic)) fail("{} is not a trace.dat", path);
  lacks_data |= !attempt("No event after this point can be found.", [&] { read_header(); });
  // Ties in time go to the top level.
  std::stable_partition(buffers.begin(), buffers.end(),
                        [](const Buffer& buffer) { return buffer.name.empty(); });
}

void Container::read_header() {
  ByteReader in = reader_at(kMagic.size());
  const std::string_view version_text = in.c_string();
  if (version_text != "6" && version_text != "7") {
    refuse("{} is a trace.dat of version \"{}\", and weft reads versions 6 and 7", path,
           version_text.substr(0, 16));
  }
  version = version_text[0] - '0';
  order = in.read<std::uint8_t>() != 0 ? std::endian::big : std::endian::little;
  in = reader_at(in.offset());
  long_size = in.read<std::uint8_t>();
  page_size = in.read<std::uint32_t>();
  if (version == 6) return read_version6(*this, in);

  const std::string_view name = in.c_string();
  const std::optional<Compression> known = compression_named(name);
  if (!known) {
    refuse("{} is compressed with \"{}\", and weft reads zstd and zlib", path, name.substr(0, 16));
  }
  compression = *known;
  compression_version = in.c_string().substr(0, 64);
  read_version7(*this, in);
}

ByteReader Container::reader_at(std::uint64_t offset) const {
  if (offset > bytes().size()) {
    fail("{}: byte {} is needed, but the file ends at byte {}", path, offset, bytes().size());
  }
  return {bytes().subspan(offset), order, path, offset};
}

std::string Container::load(const Section& section) const {
  ByteReader in = reader_at(section.offset);
  Bytes stored;
  std::uint64_t size = std::min<std::uint64_t>(section.size, in.remaining());
  if (section.is_compressed) {
    const auto stored_size = in.read<std::uint32_t>();
    size = in.read<std::uint32_t>();
    stored = in.take(stored_size);
  }
  if (size > kLargestSection) {
    fail("{}: the section at byte {} claims {}, and the limit is {}", path, section.offset,
         format_size(size), format_size(kLargestSection));
  }
  if (!section.is_compressed) return std::string(as_text(in.take(size)));
  std::string plain(size, '\0');
  if (size != 0 &&
      !decompress(compression, stored, {reinterpret_cast<std::uint8_t*>(plain.data()), size})) {
    fail("{}: the section at byte {} cannot be decompressed", path, section.offset);
  }
  return plain;
}

std::string Container::load(OptionId id) const {
  std::string plain;
  const auto found = sections.find(id);
  if (found == sections.end()) return plain;
  attempt(fmt::format("The file is read without its {}.", name_of(id)),
          [&] { plain = load(found->second); });
  return plain;
}

const StoredOption* Container::find(OptionId id) const {
  for (const StoredOption& option : options) {
    if (option.id == id) return &option;
  }
  return nullptr;
}

void Container::report(const Error& error, std::string_view consequence) const {
  if (dynamic_cast<const Refusal*>(&error) != nullptr) throw;
  problems.damaged(fmt::format("{}\n{}", error.what(), consequence));
}

void Container::add_option(const StoredOption& option) {
  if (options.size() == kMostOptions) {
    refuse("{}: at byte {} it passes the limit of {} options", path, option.offset, kMostOptions);
  }
  options.push_back(option);
}

void Container::add_buffer(Buffer buffer) {
  if (buffer.subbuffer_size < kSmallestSubbuffer || buffer.subbuffer_size > kLargestSubbuffer) {
    fail("{}: the buffer at byte {} has sub-buffers of {} bytes, and the limits are {} and {}",
         path, buffer.offset, buffer.subbuffer_size, kSmallestSubbuffer,
         format_size(kLargestSubbuffer));
  }
  std::erase_if(buffer.cpus, [](const CpuExtent& extent) { return extent.size == 0; });
  std::stable_sort(buffer.cpus.begin(), buffer.cpus.end(),
                   [](const CpuExtent& a, const CpuExtent& b) { return a.cpu < b.cpu; });
  streams_ += buffer.cpus.size();
  if (buffers.size() == kMostBuffers || streams_ > kMostStreams) {
    refuse("{}: at byte {} it passes the limit of {} buffers or {} streams", path, buffer.offset,
           kMostBuffers, kMostStreams);
  }
  if (!buffer.cpus.empty()) cpu_count = std::max(cpu_count, buffer.cpus.back().cpu + 1);
  buffers.push_back(std::move(buffer));
}

void Container::set_cpu_count(std::uint32_t count) {
  if (count > kMostCpus) refuse("{} claims {} CPUs, and the limit is {}", path, count, kMostCpus);
  cpu_count = count;
}

Bytes Container::keep(std::string plain) {
  kept_size_ += plain.size();
  if (kept_size_ > kLargestSection) {
    refuse("{}: its options pass the limit of {}", path, format_size(kLargestSection));
  }
  return bytes_of(kept_.emplace_back(std::move(plain)));
}

}  // namespace weft::dat
