// Version 7 is sections, which a chain of options sections points to. They also follow each other
// without gaps, which is how a broken chain is made up for.

#include <algorithm>
#include <set>

#include "dat/container.h"
#include "dat/limits.h"
#include "dat/salvage.h"

namespace weft::dat {
namespace {

constexpr std::uint64_t kSectionHeaderSize = 16;

bool is_metadata(OptionId id) {
  return (id >= OptionId::header_info && id <= OptionId::cmdlines) || id == OptionId::btf_file ||
         id == OptionId::modules_file;
}

class Version7Reader {
 public:
  explicit Version7Reader(Container& file) : file_(file) {}

  void read(ByteReader& in) {
    const auto first_options = in.read<std::uint64_t>();
    attempt([&] { follow_chain(first_options); });
    const std::vector<Section> all = walk_sections(in.offset());
    if (file_.buffers.empty() || is_broken_) salvage(all);
    if (is_broken_) return;
    if (!all.empty() && all.back().id == OptionId::strings &&
        all.back().end() > file_.bytes().size()) {
      file_.problems.damaged(
          fmt::format("{}: the file ends at byte {}, inside its last section\n"
                      "No event is missing.",
                      file_.path, file_.bytes().size()));
    }
  }

 private:
  template <class Step>
  void attempt(Step step) {
    is_broken_ |= !file_.attempt("weft reads the sections that it can still find.", step);
  }

  Section section_at(std::uint64_t offset) const {
    ByteReader in = file_.reader_at(offset);
    const OptionId id{in.read<std::uint16_t>()};
    const bool is_compressed = (in.read<std::uint16_t>() & 1) != 0;
    in.take(4);
    return {id, offset + kSectionHeaderSize, in.read<std::uint64_t>(), is_compressed};
  }

  Section section_at(std::uint64_t offset, OptionId expected) const {
    const Section section = section_at(offset);
    if (section.id != expected) {
      fail("{}: the section at byte {} has id {}, where {} is expected", file_.path, offset,
           static_cast<int>(section.id), static_cast<int>(expected));
    }
    return section;
  }

  void follow_chain(std::uint64_t offset) {
    if (offset == 0) {
      fail("{}: its header, which ends near byte 32, points to no options: it was never finished",
           file_.path);
    }
    while (offset != 0) {
      const Section section = section_at(offset, OptionId::done);
      if (options_read_.contains(section.offset)) {
        fail("{}: the options at byte {} are part of a loop", file_.path, offset);
      }
      offset = read_options(section);
    }
  }

  // Returns the offset of the next options section.
  std::uint64_t read_options(const Section& section) {
    options_read_.insert(section.offset);
    ByteReader in = section.is_compressed ? ByteReader(file_.keep(file_.load(section)), file_.order,
                                                       file_.path, section.offset)
                                          : file_.reader_at(section.offset);
    for (;;) {
      const std::uint64_t offset = in.offset();
      if (!section.is_compressed && section.size != 0 && offset >= section.end()) {
        fail("{}: the options before byte {} have no end", file_.path, offset);
      }
      const OptionId id{in.read<std::uint16_t>()};
      const Bytes payload = in.take(in.read<std::uint32_t>());
      ByteReader content(payload, file_.order, file_.path, offset + 6);
      if (id == OptionId::done) return content.read<std::uint64_t>();
      file_.add_option({id, offset, payload});
      attempt([&] { apply(id, content); });
    }
  }

  void apply(OptionId id, ByteReader& in) {
    if (is_metadata(id)) {
      const Section section = section_at(in.read<std::uint64_t>(), id);
      file_.sections[id] = section;
    } else if (id == OptionId::cpu_count) {
      file_.set_cpu_count(std::max(file_.cpu_count, in.read<std::uint32_t>()));
    } else if (id == OptionId::buffer || id == OptionId::buffer_text) {
      read_buffer(id, in);
    }
  }

  void read_buffer(OptionId id, ByteReader& in) {
    Buffer buffer{.subbuffer_size = file_.page_size, .offset = in.read<std::uint64_t>()};
    buffer.name = in.c_string();
    buffer.clock = in.c_string();
    buffer.is_compressed = file_.compression != Compression::none;
    if (id == OptionId::buffer_text) {
      buffer.latency_text = section_at(buffer.offset, id);
    } else {
      // The table is enough to find the data, so a damaged section header costs nothing.
      attempt([&] { buffer.is_compressed = section_at(buffer.offset, id).is_compressed; });
      if (buffer.offset == 0) return;  // its writer stopped before filling it in
      const auto subbuffer_size = in.read<std::uint32_t>();
      if (!buffer.name.empty()) buffer.subbuffer_size = subbuffer_size;
      attempt([&] { read_table(in, buffer); });
    }
    file_.add_buffer(std::move(buffer));
  }

  void read_table(ByteReader& in, Buffer& buffer) {
    std::set<std::uint32_t> seen;
    for (auto left = in.read<std::uint32_t>(); left > 0; --left) {
      const std::uint64_t at = in.offset();
      const CpuExtent extent{in.read<std::uint32_t>(), in.read<std::uint64_t>(),
                             in.read<std::uint64_t>()};
      if (extent.cpu < kMostCpus && seen.insert(extent.cpu).second) {
        buffer.cpus.push_back(extent);
        continue;
      }
      file_.lacks_data = true;
      file_.problems.damaged(
          fmt::format("{}: CPU {} at byte {} is listed twice, or is past the limit of {}\nIts "
                      "events are left out.",
                      file_.path, extent.cpu, at, kMostCpus));
    }
  }

  std::vector<Section> walk_sections(std::uint64_t offset) const {
    const std::uint64_t end = file_.bytes().size();
    std::vector<Section> all;
    while (offset < end && end - offset >= kSectionHeaderSize && all.size() < kMostOptions) {
      Section section = section_at(offset);
      const bool is_unfinished = section.size == 0 && section.id <= OptionId::buffer;
      if (is_unfinished && section.id == OptionId::done) break;
      if (is_unfinished && is_broken_) section.size = end - section.offset;
      all.push_back(section);
      offset = section.end();
    }
    return all;
  }

  // Takes in the sections that no intact option points to.
  void salvage(const std::vector<Section>& all) {
    for (const Section& section : all) {
      if (is_metadata(section.id)) file_.sections.emplace(section.id, section);
      if (section.id == OptionId::done && !options_read_.contains(section.offset)) {
        attempt([&] { read_options(section); });
      }
    }
    for (const Section& section : all) {
      if (section.id != OptionId::buffer) continue;
      const std::uint64_t header = section.offset - kSectionHeaderSize;
      if (std::none_of(file_.buffers.begin(), file_.buffers.end(),
                       [&](const Buffer& buffer) { return buffer.offset == header; })) {
        attempt([&] { salvage_buffer(file_, section); });
      }
    }
    file_.lacks_data |= is_broken_ && file_.buffers.empty();
  }

  Container& file_;
  std::set<std::uint64_t> options_read_;
  bool is_broken_ = false;
};

}  // namespace

void read_version7(Container& file, ByteReader& in) {
  Version7Reader(file).read(in);
}

}  // namespace weft::dat
