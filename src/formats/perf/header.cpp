#include "formats/perf/header.h"

#include <fmt/ranges.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "dat/encoder.h"

namespace weft::perf {
namespace {

constexpr std::size_t kMostAttrs = 1 << 14;
constexpr std::size_t kMostIds = 1 << 22;
constexpr std::size_t kLongestName = 255;

enum Feature : std::uint8_t {
  kTracingData = 1,
  kBuildIds = 2,
  kHost = 3,
  kRelease = 4,
  kPerfVersion = 5,
  kArchitecture = 6,
  kCpuCount = 7,
  kCommand = 11,
  kEventNames = 12,
  kDirectory = 24,
  kClockData = 29,
};

std::string_view take_string(ByteReader& in) {
  return up_to_nul(in.take(in.read<std::uint32_t>())).substr(0, kLongestName);
}

template <class Size>
std::string take_sized(ByteReader& in) {
  return std::string(as_text(in.take(in.read<Size>())));
}

void take_system(ByteReader& in, std::string_view name, std::vector<dat::EventSystem>& systems) {
  dat::EventSystem& system = systems.emplace_back();
  system.name = name.substr(0, kLongestName);
  for (auto left = in.read<std::uint32_t>(); left > 0; --left)
    system.formats.push_back(take_sized<std::uint64_t>(in));
}

}  // namespace

std::string without_padding(std::string_view build_id) {
  return std::string(build_id.substr(0, build_id.find_last_not_of('\0') + 1));
}

std::string as_hex(std::string_view build_id) {
  return fmt::format("{:02x}", fmt::join(bytes_of(build_id), ""));
}

void Header::add_attr(Bytes stored, Bytes ids) {
  if (attrs.size() == kMostAttrs || by_id_.size() + ids.size() / 8 > kMostIds)
    fail("it passes the limit of {} kinds of event, or of {} counters", kMostAttrs, kMostIds);
  Attr& attr = attrs.emplace_back(stored, order);
  for (; ids.size() >= 8; ids = ids.subspan(8)) {
    if (!by_id_.emplace(load<std::uint64_t>(ids.data(), order), &attr).second)
      fail("two of its counters have one id");
  }
}

void Header::name_events(ByteReader& in) {
  const auto count = in.read<std::uint32_t>();
  const auto attr_size = in.read<std::uint32_t>();
  for (std::size_t i = 0; i < std::min<std::size_t>(count, attrs.size()); ++i) {
    in.take(attr_size);
    const std::uint64_t ids = in.read<std::uint32_t>();
    if (const std::string_view name = take_string(in); !name.empty()) attrs[i].name = name;
    in.take(8 * ids);
  }
}

void Header::update_event(const Record& record) {
  constexpr std::uint64_t kName = 2;
  ByteReader in = record.body();
  const auto what = in.read<std::uint64_t>();
  const auto found = by_id_.find(in.read<std::uint64_t>());
  const std::string_view name = up_to_nul(in.take(in.remaining())).substr(0, kLongestName);
  if (what == kName && found != by_id_.end() && !name.empty()) found->second->name = name;
}

void Header::add_build_id(const Record& record) {
  constexpr std::size_t kLongestId = 20;
  constexpr std::uint16_t kHasSize = 1 << 15;
  if (record.cpu_mode() >= PERF_RECORD_MISC_GUEST_KERNEL) return;
  ByteReader in = record.body();
  in.read<std::int32_t>();
  std::string_view id = as_text(in.take(kLongestId));
  const std::uint8_t size = in.take(4)[0];
  if ((record.misc() & kHasSize) != 0) id = id.substr(0, size);
  if (std::string plain = without_padding(id); !plain.empty())
    build_ids[std::string(up_to_nul(in.take(in.remaining())))].insert(std::move(plain));
}

void Header::add_tracing_data(ByteReader in) {
  if (as_text(in.take(dat::kMagic.size())) != dat::kMagic)
    fail("its tracing data has no signature");
  in.c_string();
  tracing.long_size = in.take(6)[1] == 4 ? 4 : 8;
  for (std::string* text : {&tracing.header_page, &tracing.header_event}) {
    in.c_string();
    *text = take_sized<std::uint64_t>(in);
  }
  take_system(in, "ftrace", tracing.systems);
  for (auto left = in.read<std::uint32_t>(); left > 0; --left)
    take_system(in, in.c_string(), tracing.systems);
  take_sized<std::uint32_t>(in);  // once the kernel's symbols, and now empty
  tracing.printk_formats = take_sized<std::uint32_t>(in);
}

void Header::add_feature(std::uint64_t number, ByteReader in) {
  constexpr std::size_t kLongestCommand = 4096;
  switch (number) {
    case kTracingData:
      return add_tracing_data(in);
    case kBuildIds:
      while (in.remaining() != 0) {
        const Record start{ByteReader(in).take(kRecordHeaderSize), order};
        add_build_id({in.take(std::max<std::uint32_t>(start.at<std::uint16_t>(6), 8)), order});
      }
      return;
    case kHost:
      host = take_string(in);
      return;
    case kRelease:
      kernel.release = take_string(in);
      return;
    case kPerfVersion:
      perf_version = take_string(in);
      return;
    case kArchitecture:
      kernel.machine = take_string(in);
      return;
    case kCpuCount:
      cpu_count = std::min<std::uint32_t>(in.read<std::uint32_t>(), kMostCpus);
      return;
    case kCommand:
      for (auto left = in.read<std::uint32_t>(); left > 0 && command.size() < kLongestCommand;
           --left)
        command.append(command.empty() ? "" : " ").append(take_string(in));
      return;
    case kEventNames:
      return name_events(in);
    case kDirectory:
      is_in_directory = true;
      return;
    case kClockData: {
      in.take(8);
      const auto wall = in.read<std::uint64_t>();
      to_wall = static_cast<std::int64_t>(wall - in.read<std::uint64_t>());
      return;
    }
    default:
      return;
  }
}

Origin Header::origin_of(const Record& record) const {
  if (attrs.empty()) return {};
  const bool is_sample = record.type() == PERF_RECORD_SAMPLE;
  const Attr* attr = &attrs.front();
  const FixedParts* parts = is_sample ? &attr->sample : &attr->trailer;
  const std::size_t size = record.bytes.size();
  if (attrs.size() > 1 && parts->id != 0) {
    const bool is_last = !is_sample && attr->has(PERF_SAMPLE_IDENTIFIER);
    const std::size_t from_end = is_last ? 8 : parts->size - parts->id;
    if (size < (is_sample ? parts->id + 8 : kRecordHeaderSize + from_end)) return {};
    // What perf makes up itself has the first event's layout, and no id.
    if (const auto id = record.at<std::uint64_t>(is_sample ? parts->id : size - from_end)) {
      const auto found = by_id_.find(id);
      if (found == by_id_.end()) return {};
      attr = found->second;
      parts = is_sample ? &attr->sample : &attr->trailer;
    }
  }
  if (size < parts->size) return {};
  const std::size_t base = is_sample ? 0 : size - parts->size;
  Origin origin{attr};
  if (parts->thread != 0) {
    origin.pid = record.at<std::int32_t>(base + parts->thread);
    origin.tid = record.at<std::int32_t>(base + parts->thread + 4);
  }
  if (parts->time != 0) origin.time = record.at<std::uint64_t>(base + parts->time);
  if (parts->cpu != 0) origin.cpu = record.at<std::int32_t>(base + parts->cpu);
  if (!is_sample && origin.time == UINT64_MAX) origin.time = 0;
  const bool is_sound = (origin.time <= INT64_MAX || origin.time >= kTimeOfTotals) &&
                        origin.cpu >= kNoCpu && origin.cpu < kMostCpus && origin.tid >= kNoThread;
  return is_sound ? origin : Origin{};
}

std::uint64_t Header::ring_size() const {
  constexpr std::uint64_t kPage = 4 * kKiB, kUsualSize = 512 * kKiB;
  if (command.empty()) return kPage;
  const std::vector<std::string_view> words = split(command, ' ');
  for (auto word = words.begin(); word + 1 != words.end() && *word != "--"; ++word) {
    const std::string_view option = word->starts_with("--") ? "--mmap-pages" : "-m";
    if (!word->starts_with(option)) continue;
    std::string_view size = *word == option ? word[1] : word->substr(option.size());
    size = size.substr(0, size.find(',')).substr(size.starts_with('=') ? 1 : 0);
    const auto number = leading_number<std::uint16_t>(size);
    if (!number) continue;
    const std::size_t unit = std::string_view("BKMG").find(size.back());
    return std::bit_ceil(std::max(kPage, *number * (unit < 4 ? 1UL << 10 * unit : kPage)));
  }
  return kUsualSize;
}

bool Header::is_from_this_kernel() const {
  utsname own{};
  return ::uname(&own) == 0 && host == own.nodename && kernel.release == own.release;
}

}  // namespace weft::perf
