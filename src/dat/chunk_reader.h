#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dat/container.h"
#include "event/event.h"
#include "event/unpacked_bytes.h"

namespace weft::dat {

// Consecutive sub-buffers of one CPU, and the packet of the events in them. Only the last
// sub-buffer of a damaged file is not whole.
struct Chunk : Packet {
  Bytes bytes;
  std::uint64_t offset = 0;            // in the file
  std::optional<UnpackedBytes> owned;  // unset if `bytes` are the file's own
};

// Reads one CPU's data, decompressing it if need be.
class ChunkReader {
 public:
  // A chunk, or damage, or at the end neither.
  struct Step {
    std::shared_ptr<Chunk> chunk;
    std::string damage;
  };
  // Whether a sub-buffer is known to start before the time that is sought.
  using IsEarly = std::function<bool(Bytes subbuffer)>;

  ChunkReader(const Container& file, const Buffer& buffer, const CpuExtent& extent);

  Step next();
  // Moves to the last chunk that starts early, by bisection.
  void seek(const IsEarly& is_early);

  std::uint64_t bytes_total() const {
    return std::min(end_, file_size()) - std::min(start_, file_size());
  }
  std::uint64_t bytes_done() const { return std::min(at_ - start_, bytes_total()); }

 private:
  struct Header {
    std::uint32_t stored_size;
    std::uint32_t plain_size;
  };

  std::uint64_t file_size() const { return file_.bytes().size(); }
  Step next_plain();
  Step next_compressed();
  Step cut_short();
  std::optional<Header> header_at(std::uint64_t offset) const;
  std::shared_ptr<Chunk> inflate(std::uint64_t offset) const;
  // The first intact chunk that starts in [from, to).
  std::shared_ptr<Chunk> find_chunk(std::uint64_t from, std::uint64_t to) const;

  const Container& file_;
  const Buffer& buffer_;
  std::uint64_t largest_chunk_;
  std::uint64_t start_;
  std::uint64_t end_;  // as stated. trace-cmd 3.1 states 4 bytes too few for compressed data
  std::uint64_t at_;
  std::uint32_t chunks_left_ = 0;  // 0 too once a jump has lost count
  bool is_finished_ = false;
};

}  // namespace weft::dat
