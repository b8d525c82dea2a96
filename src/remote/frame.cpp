#include "remote/frame.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "dat/encoder.h"

namespace weft::remote {
namespace {

constexpr std::endian kOrder = std::endian::little;
constexpr std::size_t kGreetingSize = kMagic.size() + 4;
constexpr std::size_t kMostBeforeGreeting = 64 << 10;

}  // namespace

std::string encode_greeting() {
  return dat::Encoder{kOrder}.raw(kMagic).put(kOldestVersion).put(kNewestVersion).bytes;
}

std::array<std::uint8_t, kFrameHeaderSize> encode_frame_header(Kind kind, std::size_t size,
                                                               bool more) {
  std::array<std::uint8_t, kFrameHeaderSize> header{};
  store(header.data(), static_cast<std::uint32_t>(size), kOrder);
  header[4] = static_cast<std::uint8_t>(kind);
  header[5] = more ? kMore : 0;
  return header;
}

bool FrameDecoder::read_greeting(Bytes& input) {
  std::string& seen = before_greeting_;
  while (seen.size() < kGreetingSize ||
         seen.compare(seen.size() - kGreetingSize, kMagic.size(), kMagic) != 0) {
    if (input.empty()) return false;
    if (seen.size() == kMostBeforeGreeting) fail("it does not speak weft's protocol");
    seen.push_back(static_cast<char>(input[0]));
    input = input.subspan(1);
  }
  const auto oldest = load<std::uint16_t>(&seen[seen.size() - 4], kOrder);
  const auto newest = load<std::uint16_t>(&seen[seen.size() - 2], kOrder);
  if (oldest > kNewestVersion || newest < kOldestVersion) {
    fail(
        "it speaks versions {} to {} of weft's protocol, and this weft {} to {}\nUpdate the older "
        "weft.",
        oldest, newest, kOldestVersion, kNewestVersion);
  }
  seen = {};
  return has_greeting_ = true;
}

std::string FrameDecoder::last_line() const {
  constexpr std::size_t kLongestLine = 300;
  if (before_greeting_.find('\0') != std::string::npos) return "";
  const std::string_view text = before_greeting_;
  const std::string_view lines = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return printable(lines.substr(lines.rfind('\n') + 1, kLongestLine));
}

std::optional<Bytes> FrameDecoder::take(Bytes& input, std::size_t size) {
  if (std::exchange(gathered_was_taken_, false)) gathered_.clear();
  const Bytes piece = input.first(std::min(input.size(), size - gathered_.size()));
  input = input.subspan(piece.size());
  if (piece.size() == size) return piece;
  gathered_.insert(gathered_.end(), piece.begin(), piece.end());
  gathered_was_taken_ = gathered_.size() == size;
  return gathered_was_taken_ ? std::optional<Bytes>(gathered_) : std::nullopt;
}

void FrameDecoder::begin_frame(Bytes header) {
  size_ = load<std::uint32_t>(header.data(), kOrder);
  kind_ = Kind{header[4]};
  more_ = header[5] == kMore;
  if (size_ > kLargestFrame || header[4] == 0 || header[5] > kMore ||
      (more_ && long_kind_ && long_kind_ != kind_))
    fail("it sent something that is not weft's protocol");
  if (more_ && !long_kind_) {
    long_kind_ = kind_;
    long_message_.clear();
  }
  if (long_kind_ == kind_ && long_message_.size() + size_ > kLargestMessage)
    fail("it sent a message of more than {} MiB", kLargestMessage >> 20);
  is_in_frame_ = true;
}

std::optional<Message> FrameDecoder::next(Bytes& input) {
  if (!has_greeting_ && !read_greeting(input)) return std::nullopt;
  while (const std::optional<Bytes> piece = take(input, is_in_frame_ ? size_ : kFrameHeaderSize)) {
    if (!std::exchange(is_in_frame_, false)) {
      begin_frame(*piece);
      continue;
    }
    Message message{kind_, *piece};
    if (long_kind_ == kind_) {
      long_message_.insert(long_message_.end(), piece->begin(), piece->end());
      if (more_) continue;
      long_kind_.reset();
      message.payload = long_message_;
    }
    if (static_cast<std::uint8_t>(kind_) < kFirstOptional) return message;
  }
  return std::nullopt;
}

}  // namespace weft::remote
