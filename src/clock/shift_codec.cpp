#include "clock/shift_codec.h"

#include "base/error.h"

namespace weft {
namespace {

struct Layout {
  bool has_flags;  // and scalings, which came with them
  bool per_cpu;
  bool has_fractions;
};

constexpr Layout kLayouts[] = {
    {true, true, true},     // trace-cmd 3.0 and later
    {true, true, false},    // its development versions
    {true, false, false},   // 2.9.2 to 2.9.5
    {false, false, false},  // 2.9 and 2.9.1
};

std::vector<ShiftSample> read_samples(ByteReader& in, const Layout& layout) {
  const auto count = in.read<std::uint32_t>();
  if (count > in.remaining() / 16) fail("too many samples");
  std::vector<ShiftSample> samples(count);
  for (ShiftSample& sample : samples) sample.time = PeerTicks{in.read<std::uint64_t>()};
  for (ShiftSample& sample : samples) sample.offset = in.read<std::int64_t>();
  if (!layout.has_flags) return samples;
  for (ShiftSample& sample : samples) sample.scaling = in.read<std::uint64_t>();
  return samples;
}

ShiftTable read_table(ByteReader& in, const Layout& layout) {
  ShiftTable table;
  table.peer_id = in.read<std::uint64_t>();
  // Before there were flags, every reader interpolated.
  table.flags = layout.has_flags ? in.read<std::uint32_t>() : ShiftTable::kInterpolate;
  table.is_shared = !layout.per_cpu;
  const std::uint32_t lists = layout.per_cpu ? in.read<std::uint32_t>() : 1;
  for (std::uint32_t i = 0; i < lists; ++i) table.cpus.push_back(read_samples(in, layout));
  for (std::vector<ShiftSample>& samples : table.cpus) {
    for (ShiftSample& sample : samples) {
      const std::uint64_t bits = layout.has_fractions ? in.read<std::uint64_t>() : 0;
      if (bits > 64) fail("too many fraction bits");
      // A scaling of 0 would stop the clock, so it can only mean that none was measured.
      sample.fraction_bits = sample.scaling == 0 ? 0 : bits;
      sample.scaling += sample.scaling == 0;
    }
  }
  return table;
}

}  // namespace

std::optional<ShiftTable> decode_shift_table(Bytes payload, std::endian order) {
  for (const Layout& layout : kLayouts) {
    try {
      ByteReader in(payload, order, "TIME_SHIFT");
      ShiftTable table = read_table(in, layout);
      if (in.remaining() != 0) continue;
      table.normalize();
      return table;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

std::string encode_shift_table(const ShiftTable& table, std::endian order) {
  std::string payload;
  const auto put = [&](auto value) {
    payload.resize(payload.size() + sizeof value);
    store(payload.data() + payload.size() - sizeof value, value, order);
  };
  put(table.peer_id);
  put(table.flags);
  put(static_cast<std::uint32_t>(table.cpus.size()));
  for (const std::vector<ShiftSample>& samples : table.cpus) {
    put(static_cast<std::uint32_t>(samples.size()));
    for (const ShiftSample& sample : samples) put(static_cast<std::uint64_t>(sample.time));
    for (const ShiftSample& sample : samples) put(sample.offset);
    for (const ShiftSample& sample : samples) put(sample.scaling);
  }
  for (const std::vector<ShiftSample>& samples : table.cpus) {
    for (const ShiftSample& sample : samples) put(std::uint64_t{sample.fraction_bits});
  }
  return payload;
}

}  // namespace weft
