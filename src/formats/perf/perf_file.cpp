#include "formats/perf/perf_file.h"

#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <queue>

#include "base/error.h"
#include "base/mapped_pages.h"
#include "base/numbers.h"
#include "base/path.h"
#include "base/timespec.h"
#include "base/units.h"

namespace weft::perf {
namespace {

constexpr std::string_view kLittleMagic = "PERFILE2", kBigMagic = "2ELIFREP";
constexpr std::uint64_t kPipeHeaderSize = 16, kFeatureBitsAt = 72, kFileHeaderSize = 104;
// Copies of one stack shrink a few hundred times.
constexpr std::uint64_t kMostExpansion = 2000;

// perf's own records.
enum OwnRecord : std::uint8_t {
  kAttrRecord = 64,
  kTracingDataRecord = 66,
  kBuildIdRecord = 67,
  kEndOfRound = 68,
  kHardwareTrace = 71,
  kEventUpdate = 78,
  kFeatureRecord = 80,
  kCompressed = 81,
  kCompressedAligned = 83,
  kBeyondAllRecords = 128,
};

// With the data that follows some kinds, so it may pass the end. 0 if this is no record.
std::uint64_t extent_of(Bytes rest, std::endian order) {
  if (rest.size() < kRecordHeaderSize) return kRecordHeaderSize;
  const Record record{rest, order};
  const std::uint32_t type = record.type();
  const std::uint64_t size = record.at<std::uint16_t>(6);
  if (size < kRecordHeaderSize || type == 0 || type >= kBeyondAllRecords) return 0;
  if (type < kAttrRecord) return size % 4 == 0 ? size : 0;
  if (size > rest.size()) return size;
  if (type == kTracingDataRecord) return size < 12 ? 0 : size + record.at<std::uint32_t>(8);
  if (type != kHardwareTrace) return size;
  return size < 16 ? 0 : size + std::min<std::uint64_t>(record.at<std::uint64_t>(8), INT64_MAX);
}

// Removes the first record, if all of it is there.
std::optional<Record> take_record(Bytes& rest, std::endian order) {
  const std::uint64_t size = extent_of(rest, order);
  if (size == 0 || size > rest.size()) return std::nullopt;
  return Record{std::exchange(rest, rest.subspan(size)).first(size), order};
}

bool is_packed(const Record& record) {
  return record.type() == kCompressed || record.type() == kCompressedAligned;
}

// A copy of a stack is too large for the processor to see the next one coming. Its frames are near
// its start, and its length at its end. Unless this is inlined, gcc drops it as having no effect.
[[gnu::always_inline]] inline void fetch_ahead(Bytes rest, std::size_t likely_size) {
  constexpr std::size_t kCacheLine = 64;
  if (likely_size < kKiB || rest.size() < likely_size) return;
  for (std::size_t at = 0; at < kKiB; at += kCacheLine) __builtin_prefetch(&rest[at]);
  __builtin_prefetch(&rest[likely_size - 16]);
}

ByteReader section_at(ByteReader& in, Bytes all, const std::string& name) {
  const auto offset = in.read<std::uint64_t>();
  const auto size = in.read<std::uint64_t>();
  ByteReader whole(all, in.order(), name);
  whole.take(offset);
  return {whole.take(size), in.order(), name, offset};
}

}  // namespace

// One pass over the records of one file.
class PerfFile::Scan {
 public:
  // `is_one_ring` says that they are all from one ring buffer, and so in order.
  Scan(PerfFile& file, std::string name, const std::uint8_t* start, bool is_one_ring = false)
      : file_(file),
        order_(file.header.order),
        name_(std::move(name)),
        start_(start),
        is_one_ring_(is_one_ring) {}

  // `cut` says why the file is known to end early, if it is.
  void read(Bytes rest, std::string cut = "") {
    cut_ = std::move(cut);
    while (!rest.empty()) {
      const Bytes from = rest;
      const std::optional<Record> record = take_record(rest, order_);
      if (!record) {
        rest = skip_damage(from);
      } else if (is_packed(*record) && !is_unpacked_) {
        rest = unpack(from);
      } else if (record->type() >= kAttrRecord) {
        add_own(*record);
      } else if (!add_kernels(*record)) {
        rest = skip_damage(from);
      }
    }
    file_.settled_at_end = std::max(file_.settled_at_end, settled());
    file_.last_time = std::max(file_.last_time, latest_);
    if (cut_.empty()) return;
    file_.problems.damaged(fmt::format("{} {}", name_, cut_));
    file_.holes.push_back({settled(), latest_, true});
  }

 private:
  std::uint64_t settled() const { return is_one_ring_ ? latest_ : latest_in_rounds_[1]; }

  std::string place_of(const std::uint8_t* at) const {
    return fmt::format("byte {}{}", at - start_,
                       is_unpacked_ ? " of its decompressed records" : "");
  }

  void note_cut(const std::uint8_t* at) {
    if (!cut_.empty()) return;
    cut_ = fmt::format("is cut short or damaged at {}\nThe events before that were read.",
                       place_of(at));
  }

  bool add_kernels(const Record& record) {
    const Origin origin = file_.header.origin_of(record);
    if (origin.attr == nullptr) return false;
    if (origin.time >= kTimeOfTotals) [[unlikely]] {
      if (record.type() != PERF_RECORD_SAMPLE || origin.attr->type != PERF_TYPE_SOFTWARE ||
          origin.attr->config != PERF_COUNT_SW_BPF_OUTPUT) {
        return false;
      }
      file_.problems.warn(fmt::format(
          "{}: the totals of --off-cpu are left out\n--switch-events records each wait.",
          file_.path));
      return true;
    }
    std::vector<Run>& runs = file_.runs_;
    const std::uint8_t* begin = record.bytes.data();
    if (runs.empty() || runs.back().end != begin || origin.time < previous_ ||
        record.type() == PERF_RECORD_LOST) {
      runs.push_back({begin, begin, origin.time, settled()});
    }
    runs.back().end += record.bytes.size();
    if (origin.attr->overwrites && origin.time != 0) [[unlikely]] {
      add_backward(record.bytes.size(), origin.time);
    }
    if (origin.time != 0) file_.first_time = std::min(file_.first_time, origin.time);
    previous_ = origin.time;
    latest_ = std::max(latest_, origin.time);
    if (rounds_in_hole_ != 0) [[unlikely]] {
      file_.holes.back().until = latest_;
      if (is_one_ring_) rounds_in_hole_ = 0;
    }
    file_.record_bytes += record.bytes.size();
    if (file_.record_bytes - noted_ > kMiB)
      file_.note_reading(file_.record_bytes - std::exchange(noted_, file_.record_bytes));
    return true;
  }

  // Nothing says that a ring has wrapped, but then its records fill it. A later time begins the
  // next ring, unless it is so close that one sample may have interrupted the other.
  [[gnu::noinline]] void add_backward(std::uint64_t size, std::uint64_t time) {
    constexpr std::uint64_t kClose = 20'000;
    if (ring_.size == 0) ring_.size = file_.header.ring_size();
    if (time > std::exchange(ring_.time, time) + kClose) ring_.used = 0;
    ring_.largest = std::max(ring_.largest, size);
    ring_.used += size;
    if (ring_.used + ring_.largest <= ring_.size) return;
    file_.overwritten_until = std::max(file_.overwritten_until, time);
    ring_.used = 0;
  }

  void add_own(const Record& record) try {
    ByteReader in = record.body();
    switch (record.type()) {
      case kEndOfRound:
        latest_in_rounds_ = {latest_, latest_in_rounds_[0]};
        rounds_in_hole_ -= rounds_in_hole_ != 0 ? 1 : 0;
        return;
      case kAttrRecord: {
        const Record start{ByteReader(in).take(8), order_};
        const Bytes attr = in.take(start.at<std::uint32_t>(4));
        return file_.header.add_attr(attr, in.take(in.remaining()));
      }
      case kTracingDataRecord:
        in.take(record.at<std::uint16_t>(6) - kRecordHeaderSize);
        return file_.header.add_tracing_data(in);
      case kBuildIdRecord:
        return file_.header.add_build_id(record);
      case kEventUpdate:
        return file_.header.update_event(record);
      case kFeatureRecord: {
        const auto number = in.read<std::uint64_t>();
        return file_.header.add_feature(number, in);
      }
      case kHardwareTrace:
        if (std::exchange(has_hardware_trace_, true)) return;
        return file_.problems.warn(fmt::format(
            "{} holds a processor's own trace, such as Intel PT, which weft does not decode\n"
            "`perf inject --itrace` turns that into samples.",
            file_.path));
      default:
        return;
    }
  } catch (const Error& error) {
    report(record.bytes.data(), error.what(), "That record is left out.");
  }

  void report(const std::uint8_t* at, std::string_view what, std::string_view consequence) {
    constexpr int kMostReports = 5;
    if (reports_ == kMostReports) return;
    ++reports_;
    file_.problems.damaged(
        fmt::format("{} is damaged at {}: {}\n{}", name_, place_of(at), what, consequence));
  }

  // Nothing marks a record, so only several in a row that make sense are believed.
  bool starts_records(Bytes rest) const {
    constexpr int kInARow = 4;
    for (int i = 0; i < kInARow && !rest.empty(); ++i) {
      const std::optional<Record> record = take_record(rest, order_);
      if (!record || is_packed(*record)) return false;
      const bool is_own = record->type() >= kAttrRecord;
      if (is_own ? i == 0 && record->type() != kEndOfRound
                 : file_.header.origin_of(*record).attr == nullptr) {
        return false;
      }
    }
    return true;
  }

  Bytes skip_damage(Bytes from) {
    Bytes rest = from.subspan(1);
    while (!rest.empty() && !starts_records(rest)) rest = rest.subspan(1);
    if (rest.empty()) {
      note_cut(from.data());
      return rest;
    }
    report(from.data(), "there is no record",
           fmt::format("{} were skipped.", format_size(from.size() - rest.size())));
    if (rounds_in_hole_ == 0) file_.holes.push_back({settled(), latest_, false});
    rounds_in_hole_ = 2;
    return rest;
  }

  // All the compressed records of a file are one zstd stream, which may be cut in mid-record.
  Bytes unpack(Bytes rest) {
    const std::uint64_t limit = 64 * kMiB + kMostExpansion * rest.size();
    const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> stream(ZSTD_createDCtx(),
                                                                         ZSTD_freeDCtx);
    Spill& plain = file_.add_spill();
    std::vector<std::uint8_t> buffer(256 * kKiB);
    std::size_t held = 0;
    const auto add = [&](Bytes packed) {
      ZSTD_inBuffer in{packed.data(), packed.size(), 0};
      for (bool was_full = true; in.pos < in.size || was_full;) {
        ZSTD_outBuffer out{buffer.data(), buffer.size(), held};
        if (ZSTD_isError(ZSTD_decompressStream(stream.get(), &out, &in)) != 0) return false;
        was_full = out.pos == out.size;
        Bytes partial(buffer.data(), out.pos);
        while (take_record(partial, order_)) {
        }
        plain.append({buffer.data(), out.pos - partial.size()});
        if (plain.size() > limit) {
          fail("{} expands to more than {} times its size, which is weft's limit", name_,
               kMostExpansion);
        }
        held = partial.size();
        if (held > UINT16_MAX) return false;
        std::memmove(buffer.data(), partial.data(), held);
      }
      return true;
    };
    const std::uint8_t* at = rest.data();
    for (; const std::optional<Record> record = take_record(rest, order_); at = rest.data()) {
      file_.note_reading(record->bytes.size());
      Bytes body = record->bytes.subspan(kRecordHeaderSize);
      if (record->type() == kCompressedAligned) {
        if (body.size() < 8 || record->at<std::uint64_t>(8) > body.size() - 8) break;
        body = body.subspan(8, record->at<std::uint64_t>(8));
      }
      if (!is_packed(*record)) {
        plain.append(record->bytes);
      } else if (!add(body)) {
        break;
      }
    }
    if (at != rest.data() || !rest.empty() || held != 0) note_cut(at);
    file_.is_compressed = is_unpacked_ = true;
    const Bytes records = plain.finish();
    start_ = records.data();
    return records;
  }

  PerfFile& file_;
  const std::endian order_;
  const std::string name_;
  const std::uint8_t* start_;
  const bool is_one_ring_;
  bool is_unpacked_ = false, has_hardware_trace_ = false;
  std::string cut_;
  std::uint64_t previous_ = 0, latest_ = 0, noted_ = 0;
  // At the ends of the last two. A ring that was read early in one may have older records in the
  // next, but not in the one after that.
  std::array<std::uint64_t, 2> latest_in_rounds_{};
  struct {
    std::uint64_t size = 0, used = 0, largest = 0, time = 0;
  } ring_;  // the one of --overwrite that is being passed
  int rounds_in_hole_ = 0;
  int reports_ = 0;
};

bool has_perf_magic(std::string_view start) {
  return start.starts_with(kLittleMagic) || start.starts_with(kBigMagic);
}

PerfFile::PerfFile(std::string its_path, Problems& its_problems)
    : path(std::move(its_path)), problems(its_problems) {
  const bool is_folder = is_directory(path);
  const std::string main = is_folder ? path + "/data" : path;
  read_main_file(main);
  if (header.attrs.empty())
    fail("{} describes no events\nIt is cut short, or perf failed as it began.", path);
  if (ended < kSecond) ended = end_by_clock();
  if (!is_folder && !header.is_in_directory) return;
  const std::string folder = directory_prefix(main);
  std::size_t count = 1;  // of the files data.N that there must have been
  for (const std::string& name : list_directory(folder + ".")) {
    const auto number =
        name.starts_with("data.") ? whole_number<unsigned>(name.substr(5)) : std::nullopt;
    if (!number) continue;
    count = std::max(count, std::size_t{*number} + 1);
    const Bytes ring = files_.emplace_back(folder + name).bytes();
    Scan(*this, folder + name, ring.data(), true).read(ring);
  }
  if (files_.size() - 1 < count) {
    problems.damaged(
        fmt::format("{} is from `perf record --threads`, and files data.N beside it are missing\n"
                    "Samples were there.",
                    main));
  }
}

// For a file without a date, as from a pipe. perf's clock counts from the boot, and an earlier boot
// was earlier still.
std::int64_t PerfFile::end_by_clock() const {
  if (header.to_wall) return static_cast<std::int64_t>(last_time + *header.to_wall);
  const auto now = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return unix_time_of(time);
  };
  const std::int64_t uptime = std::min(now(CLOCK_MONOTONIC), now(CLOCK_MONOTONIC_RAW));
  const auto most_with_drift = static_cast<std::uint64_t>(uptime + uptime / 1000 + 60 * kSecond);
  const std::int64_t last = last_time <= most_with_drift ? static_cast<std::int64_t>(last_time) : 0;
  return now(CLOCK_REALTIME) - std::max<std::int64_t>(uptime - last, 0);
}

void PerfFile::read_main_file(const std::string& name) {
  const Bytes all = files_.emplace_back(name).bytes();
  if (struct stat status{}; ::stat(name.c_str(), &status) == 0) {
    ended = unix_time_of(status.st_mtim);
    owner = status.st_uid;
  }
  if (as_text(all).starts_with(kBigMagic)) header.order = std::endian::big;
  ByteReader in(all, header.order, name);
  in.take(kLittleMagic.size());
  const auto header_size = in.read<std::uint64_t>();
  Scan scan(*this, name, all.data());
  is_pipe = header_size == kPipeHeaderSize;
  if (is_pipe) return scan.read(all.subspan(kPipeHeaderSize));

  const auto attr_size = in.read<std::uint64_t>();
  if (attr_size < PERF_ATTR_SIZE_VER0 + 16)
    fail("{} is damaged at byte 16: {} bytes cannot describe an event", name, attr_size);
  for (ByteReader attrs = section_at(in, all, name); attrs.remaining() != 0;) {
    const Bytes attr = attrs.take(attr_size - 16);
    ByteReader ids = section_at(attrs, all, name);
    try {
      header.add_attr(attr, ids.take(ids.remaining()));
    } catch (const Error& error) {
      fail("{} cannot be read: {}", name, error.what());
    }
  }
  const std::uint64_t offset = std::min<std::uint64_t>(in.read<std::uint64_t>(), all.size());
  const auto size = in.read<std::uint64_t>();
  const Bytes rest = all.subspan(offset);
  constexpr std::string_view kLacks =
      "The events that it has were read. The build ids and the formats of tracepoints come last, "
      "and are missing.";
  if (size == 0) {
    scan.read(rest, fmt::format("is unfinished: perf is still running, or was killed\n{}", kLacks));
  } else if (size > rest.size()) {
    scan.read(rest, fmt::format("is cut short at byte {}, of at least {}\n{}", all.size(),
                                offset + size, kLacks));
  } else {
    if (header_size >= kFileHeaderSize) read_features(name, all, offset + size);
    scan.read(rest.first(size));
  }
}

void PerfFile::read_features(const std::string& name, Bytes all, std::uint64_t table) {
  if (all.size() < kFileHeaderSize) return;
  ByteReader sections(all.subspan(table), header.order, name, table);
  // Those that weft knows are in the first word.
  std::string first_error;
  for (auto bits = load<std::uint64_t>(&all[kFeatureBitsAt], header.order); bits != 0;
       bits &= bits - 1) {
    try {
      header.add_feature(std::countr_zero(bits), section_at(sections, all, name));
    } catch (const Error& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  if (first_error.empty()) return;
  problems.damaged(fmt::format(
      "{} is cut short or damaged after byte {}: {}\nIts events were read, but build ids, names "
      "of events and the formats of tracepoints may be missing.",
      name, table, first_error));
}

void PerfFile::note_reading(std::uint64_t bytes) const {
  constexpr std::uint64_t kStep = 32 * kMiB;
  const std::uint64_t before = bytes_read_.fetch_add(bytes, std::memory_order_relaxed);
  if (before / kStep == (before + bytes) / kStep) return;
  release_mapped_pages();
  for (const Spill& spill : spills_) spill.release_pages();
}

void PerfFile::for_each_record(const Visit& visit) {
  std::vector<Run> runs = std::move(runs_);
  // A run's time and its place in the file, which breaks ties.
  using Key = std::pair<std::uint64_t, std::size_t>;
  std::vector<Key> waiting;
  waiting.reserve(runs.size());
  for (const Run& run : runs) waiting.emplace_back(run.time, waiting.size());
  std::ranges::sort(waiting, std::greater());
  std::priority_queue<Key, std::vector<Key>, std::greater<>> begun;
  const auto first_key = [&] {
    constexpr Key kNone{UINT64_MAX, 0};
    return std::min(waiting.empty() ? kNone : waiting.back(), begun.empty() ? kNone : begun.top());
  };
  for (std::uint64_t unnoted = 0; !waiting.empty() || !begun.empty();) {
    const Key key = first_key();
    !waiting.empty() && key == waiting.back() ? waiting.pop_back() : begun.pop();
    const Key rival = first_key();
    Run& run = runs[key.second];
    for (Bytes rest(run.begin, run.end); const auto record = take_record(rest, header.order);) {
      const Origin origin = header.origin_of(*record);
      if (Key(origin.time, key.second) > rival) {
        run.begin = record->bytes.data();
        begun.emplace(origin.time, key.second);
        break;
      }
      fetch_ahead(rest, record->bytes.size());
      if (origin.attr != nullptr) visit(*record, origin, run.settled);
      if ((unnoted += record->bytes.size()) > kMiB) note_reading(std::exchange(unnoted, 0));
    }
  }
}

}  // namespace weft::perf
