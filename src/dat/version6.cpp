// Version 6 is one fixed sequence: metadata, the CPU count, options, and the top-level buffer.

#include "dat/container.h"

namespace weft::dat {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kTagSize = 10;

template <class Size>
void skip_sized(ByteReader& in) {
  in.take(in.read<Size>());
}

void skip_formats(ByteReader& in) {
  for (auto left = in.read<std::uint32_t>(); left > 0; --left) skip_sized<std::uint64_t>(in);
}

void read_metadata(Container& file, ByteReader& in) {
  const auto section = [&](OptionId id, auto skip) {
    const std::uint64_t start = in.offset();
    skip(in);
    file.sections[id] = {id, start, in.offset() - start};
  };
  section(OptionId::header_info, [](ByteReader& part) {
    for (int header = 0; header < 2; ++header) {
      part.c_string();
      skip_sized<std::uint64_t>(part);
    }
  });
  section(OptionId::ftrace_events, skip_formats);
  section(OptionId::event_formats, [](ByteReader& part) {
    for (auto left = part.read<std::uint32_t>(); left > 0; --left) {
      part.c_string();
      skip_formats(part);
    }
  });
  section(OptionId::kallsyms, skip_sized<std::uint32_t>);
  section(OptionId::printk, skip_sized<std::uint32_t>);
  section(OptionId::cmdlines, skip_sized<std::uint64_t>);
}

void read_options(Container& file, ByteReader& in) {
  for (;;) {
    const std::uint64_t offset = in.offset();
    const OptionId id{in.read<std::uint16_t>()};
    if (id == OptionId::done) return;
    file.add_option({id, offset, in.take(in.read<std::uint32_t>())});
  }
}

// The text after a buffer's table, which only files with a TRACECLOCK option have.
std::string read_clock(const Container& file, ByteReader& in) {
  if (file.find(OptionId::trace_clock) == nullptr || in.remaining() < 8) return {};
  const auto size = in.read<std::uint64_t>();
  return size <= in.remaining() && size < 4096 ? std::string(as_text(in.take(size))) : "";
}

void read_buffer(Container& file, std::uint64_t offset, std::string_view name, std::uint32_t cpus) {
  ByteReader in = file.reader_at(offset);
  Buffer buffer{.name = std::string(name), .subbuffer_size = file.page_size, .offset = offset};
  const std::string_view tag = as_text(in.take(kTagSize));
  if (tag == "latency  \0"sv) {
    buffer.latency_text = {OptionId::buffer_text, in.offset(), in.remaining()};
  } else if (tag == "flyrecord\0"sv) {
    for (std::uint32_t cpu = 0; cpu < cpus; ++cpu) {
      buffer.cpus.push_back({cpu, in.read<std::uint64_t>(), in.read<std::uint64_t>()});
    }
    buffer.clock = read_clock(file, in);
  } else {
    fail("{}: there is no buffer at byte {}", file.path, offset);
  }
  file.add_buffer(std::move(buffer));
}

// A CPUCOUNT straight after a BUFFER is that instance's own.
std::uint32_t cpus_of_instance(const Container& file, std::size_t option, std::uint32_t usual) {
  if (option + 1 == file.options.size()) return usual;
  const StoredOption& next = file.options[option + 1];
  if (next.id != OptionId::cpu_count || next.payload.size() != 4) return usual;
  return load<std::uint32_t>(next.payload.data(), file.order);
}

}  // namespace

void read_version6(Container& file, ByteReader& in) {
  read_metadata(file, in);
  file.set_cpu_count(in.read<std::uint32_t>());
  const std::uint32_t cpus = file.cpu_count;
  if (as_text(file.bytes().subspan(in.offset())).starts_with("options  \0"sv)) {
    in.take(kTagSize);
    read_options(file, in);
  }
  file.lacks_data |=
      !file.attempt("Its events are left out.", [&] { read_buffer(file, in.offset(), "", cpus); });
  for (std::size_t i = 0; i < file.options.size(); ++i) {
    const StoredOption& option = file.options[i];
    if (option.id != OptionId::buffer) continue;
    file.lacks_data |= !file.attempt("That instance's events are left out.", [&] {
      ByteReader payload(option.payload, file.order, file.path, option.offset + 6);
      const auto offset = payload.read<std::uint64_t>();
      const std::uint32_t own_cpus = cpus_of_instance(file, i, cpus);
      file.set_cpu_count(std::max(file.cpu_count, own_cpus));
      read_buffer(file, offset, payload.c_string(), own_cpus);
    });
  }
}

}  // namespace weft::dat
