#include "dat/restate.h"

#include <fcntl.h>

#include <algorithm>

#include "clock/shift_codec.h"
#include "dat/dat_trace.h"
#include "dat/encoder.h"
#include "dat/exporter.h"

namespace weft::dat {
namespace {

constexpr std::uint64_t kOptionHeaderSize = 6;
constexpr std::uint32_t kNoDescription = UINT32_MAX;

bool is_restated(OptionId id) {
  return id == OptionId::trace_id || id == OptionId::time_shift || id == OptionId::tsc2nsec ||
         id == OptionId::offset || id == OptionId::origin_offset || id == OptionId::date ||
         id == OptionId::guest || id == OptionId::peer;
}

std::vector<Option> options_of(const ClockStatement& statement, std::endian order) {
  std::vector<Option> options = origin_options(statement.scale, statement.origin, order);
  options.push_back(trace_id_option(statement.trace_id, order));
  if (statement.shift)
    options.push_back({OptionId::time_shift, encode_shift_table(*statement.shift, order)});
  if (statement.offset != 0)
    options.push_back(text_option(OptionId::offset, std::to_string(statement.offset)));
  if (statement.date) options.push_back(date_option(*statement.date));
  for (const Guest& guest : statement.guests) options.push_back(guest_option(guest, order));
  if (!statement.peer.empty()) options.push_back(text_option(OptionId::peer, statement.peer));
  return options;
}

// Where the last options section holds its pointer to a next one. Nothing if the file has no such
// place: it is of version 6, or its options are compressed.
std::optional<std::uint64_t> end_of_chain(const Container& file) {
  if (file.version != 7 || file.options.empty()) return std::nullopt;
  const auto is_in_place = [&](const StoredOption& option) {
    return option.offset + kOptionHeaderSize <= file.bytes().size() &&
           option.payload.data() == file.bytes().data() + option.offset + kOptionHeaderSize;
  };
  if (!std::all_of(file.options.begin(), file.options.end(), is_in_place)) return std::nullopt;
  const StoredOption& last = file.options.back();
  const std::uint64_t done = last.offset + kOptionHeaderSize + last.payload.size();
  ByteReader in = file.reader_at(done);
  if (in.read<std::uint16_t>() != 0 || in.read<std::uint32_t>() != 8 ||
      in.read<std::uint64_t>() != 0) {
    return std::nullopt;
  }
  return done + kOptionHeaderSize;
}

// What is appended to a file that is cut short would be read as its events.
void check_is_whole(const Container& file) {
  const std::uint64_t size = file.bytes().size();
  for (const Buffer& buffer : file.buffers) {
    for (const CpuExtent& extent : buffer.cpus) {
      if (extent.offset > size || extent.size > size - extent.offset)
        fail("{} ends inside the data of CPU {}", file.path, extent.cpu);
    }
  }
  if (file.lacks_data) fail("{} lacks some of its data", file.path);
}

void append_in_place(const Container& file, std::uint64_t pointer,
                     const std::vector<Option>& options) {
  Encoder body{file.order};
  for (const Option& option : options)
    body.put(static_cast<std::uint16_t>(option.id)).sized<std::uint32_t>(option.payload);
  body.put<std::uint16_t>(0).sized<std::uint32_t>(std::string(8, 0));
  Encoder section{file.order};
  section.put<std::uint16_t>(0).put<std::uint16_t>(0).put(kNoDescription);
  section.sized<std::uint64_t>(body.bytes);

  const File out(file.path, O_WRONLY | O_NOFOLLOW);
  const std::uint64_t end = out.size();
  try {
    out.write_at(end, bytes_of(section.bytes));
  } catch (const Error&) {
    out.resize(end);  // A full disk leaves the file as it was.
    throw;
  }
  const auto patch = [&](std::uint64_t offset, auto value) {
    out.write_at(offset, bytes_of(Encoder{file.order}.put(value).bytes));
  };
  patch(pointer, end);
  for (const StoredOption& option : file.options) {
    if (is_restated(option.id))
      patch(option.offset, static_cast<std::uint16_t>(OptionId::superseded));
  }
}

void rewrite(const DatTrace& trace, const std::vector<Option>& options) {
  Exporter exporter({&trace}, trace.path, {trace.file().version, trace.file().compression});
  for (const std::unique_ptr<Source>& source : trace.open_sources({.raw = true})) {
    for (Batch batch; source->read(batch, 1024);) {
      for (const Event& event : batch.events) exporter.add(event);
    }
  }
  exporter.finish([&](std::vector<Option>& kept) {
    std::erase_if(kept, [](const Option& option) { return is_restated(option.id); });
    kept.insert(kept.end(), options.begin(), options.end());
  });
}

}  // namespace

void restate_clock(const Trace& trace, const ClockStatement& statement) {
  const auto& dat = dynamic_cast<const DatTrace&>(trace);
  const Container& file = dat.file();
  check_is_whole(file);
  const std::vector<Option> options = options_of(statement, file.order);
  if (const std::optional<std::uint64_t> pointer = end_of_chain(file)) {
    append_in_place(file, *pointer, options);
  } else {
    rewrite(dat, options);
  }
}

}  // namespace weft::dat
