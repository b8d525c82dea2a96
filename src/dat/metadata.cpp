#include "dat/metadata.h"

#include "base/units.h"
#include "dat/limits.h"

namespace weft::dat {
namespace {

// Calls `parse` with a cursor over the section, if the file has it.
template <class Parse>
void parse_section(const Container& file, OptionId id, Parse parse) {
  const std::string plain = file.load(id);
  if (plain.empty()) return;
  const Section& section = file.sections.at(id);
  const std::string where =
      section.is_compressed
          ? fmt::format("{}: in the compressed section at byte {}", file.path, section.offset)
          : file.path;
  ByteReader in(bytes_of(plain), file.order, where, section.is_compressed ? 0 : section.offset);
  file.attempt(fmt::format("The rest of its {} is left out.", name_of(id)), [&] { parse(in); });
}

std::string read_sized(ByteReader& in) {
  return std::string(as_text(in.take(in.read<std::uint64_t>())));
}

class SystemList {
 public:
  explicit SystemList(const Container& file) : file_(file) {}

  void read(ByteReader& in, std::string_view name) {
    count(in);
    EventSystem& system = systems.emplace_back(EventSystem{std::string(name.substr(0, 255))});
    for (auto left = in.read<std::uint32_t>(); left > 0; --left) {
      count(in);
      system.formats.push_back(read_sized(in));
    }
  }

  std::vector<EventSystem> systems;

 private:
  void count(const ByteReader& in) {
    if (++items_ <= kMostFormats) return;
    refuse("{}: at byte {} of its formats it passes the limit of {}", file_.path, in.offset(),
           kMostFormats);
  }

  const Container& file_;
  std::size_t items_ = 0;
};

}  // namespace

Guest decode_guest(const Container& file, const StoredOption& option) {
  ByteReader in(option.payload, file.order, file.path, option.offset + 6);
  Guest guest{std::string(in.c_string()), in.read<std::uint64_t>()};
  for (auto left = in.read<std::uint32_t>(); left > 0; --left) {
    guest.cpus.push_back({in.read<std::uint32_t>(), in.read<std::int32_t>()});
  }
  return guest;
}

HeaderTexts load_headers(const Container& file) {
  HeaderTexts headers;
  parse_section(file, OptionId::header_info, [&](ByteReader& in) {
    in.c_string();
    headers.page = read_sized(in);
    in.c_string();
    headers.event = read_sized(in);
  });
  return headers;
}

kevent::SubbufferLayout load_layout(const Container& file) {
  try {
    return kevent::SubbufferLayout::parse(load_headers(file).page, file.order);
  } catch (const Error& error) {
    if (!file.buffers.empty()) {
      const auto section = file.sections.find(OptionId::header_info);
      file.problems.damaged(
          fmt::format("{}: at byte {}, {}\nweft assumes the usual layout.", file.path,
                      section == file.sections.end() ? 0 : section->second.offset, error.what()));
    }
    const std::uint8_t long_size = file.long_size == 4 ? 4 : 8;
    return {{file.order, long_size}, 8u + long_size};
  }
}

std::vector<EventSystem> load_systems(const Container& file) {
  SystemList list(file);
  parse_section(file, OptionId::ftrace_events, [&](ByteReader& in) { list.read(in, "ftrace"); });
  parse_section(file, OptionId::event_formats, [&](ByteReader& in) {
    for (auto left = in.read<std::uint32_t>(); left > 0; --left) list.read(in, in.c_string());
  });
  return std::move(list.systems);
}

std::string load_text(const Container& file, OptionId id) {
  std::string text;
  parse_section(file, id, [&](ByteReader& in) {
    text = as_text(
        in.take(id == OptionId::cmdlines ? in.read<std::uint64_t>() : in.read<std::uint32_t>()));
  });
  return text;
}

std::string load_latency_text(const Container& file, const Buffer& buffer) {
  std::string text;
  if (!buffer.latency_text) return text;
  const Section& section = *buffer.latency_text;
  file.attempt("The rest of the latency text is left out.", [&] {
    ByteReader in = file.reader_at(section.offset);
    if (!section.is_compressed) {
      text = file.load(section);
      in.take(section.size);
      return;
    }
    for (auto left = in.read<std::uint32_t>(); left > 0; --left) {
      text += file.load({section.id, in.offset(), 0, true});
      in.take(std::uint64_t{in.read<std::uint32_t>()} + 4);
      if (text.size() > kLargestSection) {
        fail("{}: at byte {} the latency text passes the limit of {}", file.path, in.offset(),
             format_size(kLargestSection));
      }
    }
  });
  return text;
}

}  // namespace weft::dat
