#include "dat/chunk_reader.h"

#include <algorithm>
#include <atomic>

#include "base/mapped_pages.h"
#include "base/units.h"
#include "dat/limits.h"

namespace weft::dat {
namespace {

constexpr std::uint64_t kCountSize = 4;
constexpr std::uint64_t kHeaderSize = 8;
constexpr std::uint64_t kPlainChunkSize = 1 << 20;
// Bounds the work that bytes which only look like chunks can cause.
constexpr int kMostFalseStarts = 256;

// How every zstd frame starts, and every zlib stream with the usual window.
std::string_view magic_of(Compression compression) {
  return compression == Compression::zstd ? "\x28\xb5\x2f\xfd" : "\x78";
}

// Pages that have been read would stay in the resident set until it held the whole file. One count
// serves all streams, so that the bound does not grow with their number.
void count_as_read(std::uint64_t bytes) {
  constexpr std::uint64_t kReleaseStep = 64 << 20;
  static std::atomic<std::uint64_t> total = 0;
  const std::uint64_t before = total.fetch_add(bytes, std::memory_order_relaxed);
  if (before / kReleaseStep != (before + bytes) / kReleaseStep) release_mapped_pages();
}

}  // namespace

ChunkReader::ChunkReader(const Container& file, const Buffer& buffer, const CpuExtent& extent)
    : file_(file),
      buffer_(buffer),
      largest_chunk_(largest_chunk(buffer.subbuffer_size, file.stream_count())),
      start_(std::min<std::uint64_t>(extent.offset, INT64_MAX / 2)),
      end_(start_ + std::min<std::uint64_t>(extent.size, INT64_MAX / 2)),
      at_(start_) {
  if (!buffer.is_compressed || start_ + kCountSize > file_size()) return;
  chunks_left_ = load<std::uint32_t>(&file.bytes()[start_], file.order);
  at_ += kCountSize;
}

ChunkReader::Step ChunkReader::next() {
  if (is_finished_ || end_ == start_) return {};
  const std::uint64_t before = at_;
  Step step = buffer_.is_compressed ? next_compressed() : next_plain();
  count_as_read(at_ - std::min(at_, before));
  return step;
}

ChunkReader::Step ChunkReader::cut_short() {
  is_finished_ = true;
  return {nullptr, fmt::format("its data goes on to byte {}, but the file ends at byte {}",
                               std::max(end_, file_size() + 1), file_size())};
}

ChunkReader::Step ChunkReader::next_plain() {
  if (at_ >= end_) return {};
  if (at_ >= file_size()) return cut_short();
  const std::uint64_t unit = buffer_.subbuffer_size;
  const std::uint64_t size =
      std::min({std::max(unit, kPlainChunkSize / unit * unit), end_ - at_, file_size() - at_});
  auto chunk = std::make_shared<Chunk>();
  chunk->bytes = file_.bytes().subspan(at_, size);
  chunk->offset = at_;
  at_ += size;
  return {std::move(chunk)};
}

ChunkReader::Step ChunkReader::next_compressed() {
  const bool is_inside = at_ + kHeaderSize < end_;
  if (!is_inside && chunks_left_ == 0 && at_ != start_) return {};
  if (at_ + kHeaderSize > file_size()) return cut_short();
  const std::uint64_t offset = at_;
  const std::optional<Header> header = header_at(offset);
  // Past the stated size, only a chunk that can be checked shows that the count is the right one.
  if (std::shared_ptr<Chunk> chunk = inflate(offset); chunk && header) {
    at_ += kHeaderSize + header->stored_size;
    chunks_left_ -= chunks_left_ != 0;
    return {std::move(chunk)};
  }
  const auto plain_size = load<std::uint32_t>(&file_.bytes()[offset + 4], file_.order);
  const std::shared_ptr<Chunk> intact = find_chunk(offset + 1, end_);
  if (!intact && end_ > file_size()) return cut_short();
  chunks_left_ = 0;
  is_finished_ = !intact;
  at_ = intact ? intact->offset : end_;
  if (plain_size <= largest_chunk_)
    return {nullptr, fmt::format("the chunk at byte {} cannot be decompressed", offset)};
  return {nullptr, fmt::format("the chunk at byte {} claims {}, and the limit is {}", offset,
                               format_size(plain_size), format_size(largest_chunk_))};
}

std::optional<ChunkReader::Header> ChunkReader::header_at(std::uint64_t offset) const {
  if (offset + kHeaderSize > file_size()) return std::nullopt;
  const Header header{load<std::uint32_t>(&file_.bytes()[offset], file_.order),
                      load<std::uint32_t>(&file_.bytes()[offset + 4], file_.order)};
  if (header.stored_size == 0 || header.stored_size > file_size() - offset - kHeaderSize ||
      header.plain_size > largest_chunk_) {
    return std::nullopt;
  }
  return header;
}

std::shared_ptr<Chunk> ChunkReader::inflate(std::uint64_t offset) const {
  const std::optional<Header> header = header_at(offset);
  if (!header) return nullptr;
  auto chunk = std::make_shared<Chunk>();
  const std::span plain(chunk->owned.emplace(header->plain_size).data(), header->plain_size);
  chunk->bytes = plain;
  chunk->offset = offset;
  const Bytes block = file_.bytes().subspan(offset + kHeaderSize, header->stored_size);
  if (!decompress(file_.compression, block, plain)) return nullptr;
  return chunk;
}

// Chunks have no index, and walking their headers would touch the whole file. So this looks for
// the start of a compressed block behind a header that fits it.
std::shared_ptr<Chunk> ChunkReader::find_chunk(std::uint64_t from, std::uint64_t to) const {
  const std::string_view magic = magic_of(file_.compression);
  const std::string_view text =
      as_text(file_.bytes()).substr(0, to + kHeaderSize + magic.size() - 1);
  int false_starts = 0;
  for (std::size_t block = text.find(magic, from + kHeaderSize);
       block != std::string_view::npos && false_starts < kMostFalseStarts;
       block = text.find(magic, block + 1)) {
    const std::optional<Header> header = header_at(block - kHeaderSize);
    if (!header || header->plain_size == 0 || header->plain_size % buffer_.subbuffer_size != 0 ||
        header->stored_size > 2 * header->plain_size ||
        block + header->stored_size > end_ + kCountSize) {
      continue;
    }
    if (std::shared_ptr<Chunk> chunk = inflate(block - kHeaderSize)) return chunk;
    ++false_starts;
  }
  return nullptr;
}

void ChunkReader::seek(const IsEarly& is_early) {
  const std::uint64_t unit = buffer_.subbuffer_size;
  // No chunk that starts at or after `late` is wanted.
  std::uint64_t late = std::min(end_, file_size());
  if (!buffer_.is_compressed) {
    while (late >= at_ + 2 * unit) {
      const std::uint64_t middle = at_ + (late - at_) / unit / 2 * unit;
      (is_early(file_.bytes().subspan(middle, unit)) ? at_ : late) = middle;
    }
    return;
  }
  while (late > at_ + 1) {
    const std::uint64_t middle = at_ + (late - at_) / 2;
    const std::shared_ptr<Chunk> chunk = find_chunk(middle, late);
    if (chunk && is_early(chunk->bytes.first(unit))) {
      at_ = chunk->offset;
      chunks_left_ = 0;
    } else {
      late = middle;
    }
  }
}

}  // namespace weft::dat
