#include "recording/samples.h"

#include <fcntl.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace weft {
namespace {

struct ChunkHeader {
  static constexpr std::uint32_t kMagic = 0x706d7377;  // "wsmp"

  std::uint32_t magic;
  std::uint32_t size;  // of the zstd frame that follows
  std::uint64_t first;
  std::uint64_t last;
};
static_assert(sizeof(ChunkHeader) == 24 && std::endian::native == std::endian::little);

constexpr std::size_t kLargestContent = 16 << 20;
// Decoded, each is far larger than it is stored.
constexpr std::size_t kMostEntries = 1 << 18;
// Of all samples, if each had a copy. A few bytes could otherwise stand for any amount.
constexpr std::uint64_t kMostStackBytes = 512 << 20;

// The content is a protocol buffer. The fields of a frame and of an activity are numbered from 1,
// in the order of these lists, so new ones go at the end.
enum ChunkField : std::uint8_t { kFrameField = 1, kActivityField, kSamplesField };

template <class Visit>
void for_fields(Frame& it, Visit visit) {
  visit(it.function, it.file, it.module, it.line, it.is_inlined);
}

template <class Visit>
void for_fields(Activity& it, Visit visit) {
  visit(it.pid, it.tid, it.comm, it.state, it.reason, it.obstacle, it.is_uninterruptible,
        it.is_inferred, it.syscall, it.target, it.other_tid, it.other_comm, it.stack, it.is_exact);
}

template <class Value>
void put_field(protozero::pbf_writer& out, std::uint32_t number, const Value& value) {
  if (value == Value{}) return;
  if constexpr (std::is_same_v<Value, std::string>) {
    out.add_string(number, value);
  } else if constexpr (std::is_class_v<Value>) {
    out.add_packed_uint32(number, value.begin(), value.end());
  } else {
    out.add_uint32(number, static_cast<std::uint32_t>(value));
  }
}

template <class Value>
bool get_field(protozero::pbf_reader& in, Value& value) {
  using protozero::pbf_wire_type;
  if (in.wire_type() !=
      (std::is_class_v<Value> ? pbf_wire_type::length_delimited : pbf_wire_type::varint)) {
    return false;
  }
  if constexpr (std::is_same_v<Value, std::string>) {
    value = in.get_string();
  } else if constexpr (std::is_class_v<Value>) {
    for (const std::uint32_t number : in.get_packed_uint32()) value.push_back(number);
  } else {
    value = static_cast<Value>(in.get_uint32());
  }
  return true;
}

template <class Entry>
void put_entries(protozero::pbf_writer& chunk, ChunkField field, std::vector<Entry> entries) {
  for (Entry& entry : entries) {
    std::string message;
    protozero::pbf_writer out(message);
    for_fields(entry, [&, number = 0U](const auto&... values) mutable {
      (put_field(out, ++number, values), ...);
    });
    chunk.add_message(field, message);
  }
}

template <class Entry>
void get_entry(protozero::pbf_reader in, std::vector<Entry>& entries) {
  if (entries.size() == kMostEntries) fail("it has too many entries");
  Entry& entry = entries.emplace_back();
  while (in.next()) {
    for_fields(entry, [&, number = 0U](auto&... values) mutable {
      if (!((++number == in.tag() && get_field(in, values)) || ...)) in.skip();
    });
  }
}

// Three numbers each: the time since the last one's begin, the length, and the activity.
void get_samples(protozero::pbf_reader& in, const StoredChunk& stored, SampleChunk& chunk) {
  const auto numbers = in.get_packed_uint64();
  std::uint64_t begin = stored.first;
  for (auto at = numbers.begin(); at != numbers.end();) {
    const auto next = [&](std::uint64_t most) {
      if (at == numbers.end() || *at > most) fail("a sample is out of range");
      return *at++;
    };
    begin += next(stored.last - begin);
    const std::uint64_t end = begin + next(stored.last - begin);
    chunk.samples.push_back({begin, end, static_cast<std::uint32_t>(next(UINT32_MAX))});
  }
}

std::string content_of(const StoredChunk& stored) {
  const Bytes packed = stored.bytes.subspan(sizeof(ChunkHeader));
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > kLargestContent) fail("it is not compressed as it should be");
  std::string content(size, '\0');
  const std::size_t result = ZSTD_decompress(content.data(), size, packed.data(), packed.size());
  if (result != size) fail("{}", ZSTD_getErrorName(result));
  return content;
}

}  // namespace

std::string summary_of(const Frame& frame) {
  if (frame.file.empty() || frame.line == 0)
    return frame.module.empty() ? frame.function
                                : fmt::format("{} ({})", frame.function, frame.module);
  return fmt::format("{} ({}:{})", frame.function, last_component(frame.file), frame.line);
}

std::string encode_samples(const SampleChunk& chunk) {
  std::vector<SampleChunk::Sample> samples = chunk.samples;
  std::ranges::stable_sort(samples, {}, &SampleChunk::Sample::begin);
  ChunkHeader header{ChunkHeader::kMagic, 0, samples.empty() ? 0 : samples[0].begin, 0};
  std::vector<std::uint64_t> numbers;
  for (std::uint64_t before = header.first; const SampleChunk::Sample& sample : samples) {
    numbers.insert(numbers.end(), {sample.begin - std::exchange(before, sample.begin),
                                   sample.end - sample.begin, sample.activity});
    header.last = std::max(header.last, sample.end);
  }
  std::string content;
  protozero::pbf_writer out(content);
  put_entries(out, kFrameField, chunk.frames);
  put_entries(out, kActivityField, chunk.activities);
  out.add_packed_uint64(kSamplesField, numbers.begin(), numbers.end());

  std::string stored(sizeof header + ZSTD_compressBound(content.size()), '\0');
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const std::size_t size =
      ZSTD_compress2(context.get(), stored.data() + sizeof header, stored.size() - sizeof header,
                     content.data(), content.size());
  if (ZSTD_isError(size) != 0) fail("cannot compress samples: {}", ZSTD_getErrorName(size));
  header.size = static_cast<std::uint32_t>(size);
  std::memcpy(stored.data(), &header, sizeof header);
  stored.resize(sizeof header + size);
  return stored;
}

std::optional<StoredChunk> take_chunk(Bytes& file) {
  ChunkHeader header{};
  if (file.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.magic != ChunkHeader::kMagic || header.size > file.size() - sizeof header ||
      header.first > header.last || header.last > INT64_MAX) {
    return std::nullopt;
  }
  const StoredChunk chunk{file.first(sizeof header + header.size), header.first, header.last};
  file = file.subspan(chunk.bytes.size());
  return chunk;
}

SampleChunk decode_samples(const StoredChunk& stored) try {
  const std::string content = content_of(stored);
  SampleChunk chunk;
  for (protozero::pbf_reader in(content); in.next();) {
    const bool is_sized = in.wire_type() == protozero::pbf_wire_type::length_delimited;
    if (is_sized && in.tag() == kFrameField) {
      get_entry(in.get_message(), chunk.frames);
    } else if (is_sized && in.tag() == kActivityField) {
      get_entry(in.get_message(), chunk.activities);
    } else if (is_sized && in.tag() == kSamplesField && chunk.samples.empty()) {
      get_samples(in, stored, chunk);
    } else {
      in.skip();
    }
  }
  std::vector<std::uint64_t> stack_bytes;
  for (Activity& activity : chunk.activities) {
    std::uint64_t& bytes = stack_bytes.emplace_back();
    for (const std::uint32_t place : activity.stack) {
      if (place >= chunk.frames.size()) fail("a stack has a frame that is not there");
      const Frame& frame = chunk.frames[place];
      bytes += sizeof frame + frame.function.size() + frame.file.size() + frame.module.size();
    }
    // A later release may know more.
    if (activity.reason > Activity::Reason::unfinished) activity.reason = Activity::Reason::none;
  }
  std::uint64_t all_bytes = 0;
  std::erase_if(chunk.samples, [&](const SampleChunk::Sample& sample) {
    if (sample.activity >= chunk.activities.size()) fail("a sample has no activity");
    if ((all_bytes += stack_bytes[sample.activity]) > kMostStackBytes)
      fail("its stacks are too large");
    return chunk.activities[sample.activity].state > Activity::State::turn;
  });
  return chunk;
} catch (const protozero::exception& error) {
  fail("{}", error.what());
}

bool append_samples(const std::string& directory, Bytes chunks, std::uint64_t limit) {
  if (chunks.empty()) return true;
  const File file(directory + kSamplesFile, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  const std::uint64_t size = file.size();
  try {
    file.write(chunks);
  } catch (const SystemError&) {
    file.resize(size);
    throw;
  }
  if (limit == 0 || size + chunks.size() <= limit) return true;
  const MappedFile whole(file.path());
  Bytes kept = whole.bytes();
  while (kept.size() > limit / 2 && take_chunk(kept)) {
  }
  replace_file(file.path(), as_text(kept));
  return false;
}

void mend_samples(const std::string& directory) {
  const std::string path = directory + kSamplesFile;
  if (!path_exists(path)) return;
  const MappedFile whole(path);
  Bytes rest = whole.bytes();
  while (take_chunk(rest)) {
  }
  if (!rest.empty()) File(path, O_WRONLY | O_NOFOLLOW).resize(whole.bytes().size() - rest.size());
}

}  // namespace weft
