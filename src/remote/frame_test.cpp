#include "remote/frame.h"

#include <gmock/gmock.h>

#include <random>

#include "base/error.h"

namespace weft::remote {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Decoded = std::pair<Kind, std::string>;

std::string frame(Kind kind, const std::string& payload, bool more = false) {
  return std::string(as_text(encode_frame_header(kind, payload.size(), more))) + payload;
}

std::vector<Decoded> decode(std::string_view stream, std::size_t step = SIZE_MAX) {
  FrameDecoder decoder;
  std::vector<Decoded> messages;
  for (; !stream.empty(); stream.remove_prefix(std::min(step, stream.size()))) {
    const std::string piece(stream.substr(0, step));
    Bytes input = bytes_of(piece);
    while (const auto message = decoder.next(input))
      messages.emplace_back(message->kind, as_text(message->payload));
    EXPECT_TRUE(input.empty());
  }
  return messages;
}

auto refuses_with(const char* text) {
  return ThrowsMessage<Error>(HasSubstr(text));
}

TEST(Frames, AProbeOvertakesALongMessageWhereverTheStreamIsCut) {
  const std::string stream =
      "Welcome to weft's host\n" + encode_greeting() + frame(Kind::packet, "first ", true) +
      frame(Kind::sync, "probe") + frame(Kind{200}, "from a later release") +
      frame(Kind::packet, "", true) + frame(Kind::packet, "last") + frame(Kind::finished, "");
  for (std::size_t step = 1; step <= stream.size(); ++step) {
    EXPECT_THAT(decode(stream, step),
                ElementsAre(Decoded{Kind::sync, "probe"}, Decoded{Kind::packet, "first last"},
                            Decoded{Kind::finished, ""}));
  }
}

TEST(Frames, VersionsMustOverlap) {
  const std::string magic(kMagic);
  EXPECT_EQ(decode(magic + std::string("\1\0\7\0", 4) + frame(Kind::alive, "")).size(), 1U);
  EXPECT_THAT([&] { decode(magic + std::string("\5\0\7\0", 4)); }, refuses_with("versions 5 to 7"));
}

TEST(Frames, NothingIsHeldWithoutLimit) {
  const std::string full(kLargestFrame, 'x');
  EXPECT_THAT([&] { decode(full + full + full); }, refuses_with("does not speak"));
  EXPECT_THAT([&] { decode(encode_greeting() + frame(Kind::packet, full + "x")); },
              refuses_with("not weft's protocol"));
  EXPECT_THAT(
      [&] {
        decode(encode_greeting() + frame(Kind::packet, "a", true) + frame(Kind::remark, "b", true));
      },
      refuses_with("not weft's protocol"));
  std::string endless = encode_greeting();
  for (std::size_t size = 0; size <= kLargestMessage; size += full.size())
    endless += frame(Kind::packet, full, true);
  EXPECT_THAT([&] { decode(endless); }, refuses_with("more than 16 MiB"));
}

TEST(Frames, DamageHasTheSameOutcomeWhereverTheStreamIsCut) {
  const auto outcome = [](const std::string& stream, std::size_t step) {
    try {
      return std::optional(decode(stream, step));
    } catch (const Error&) {
      return std::optional<std::vector<Decoded>>();
    }
  };
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string stream = encode_greeting();
    for (int i = 0; i < 8; ++i)
      stream += frame(Kind::packet, std::string(random() % 9, 'x'), random() % 2 != 0);
    stream[random() % stream.size()] = static_cast<char>(random());
    EXPECT_EQ(outcome(stream, 1 + random() % 16), outcome(stream, SIZE_MAX));
  }
}

}  // namespace
}  // namespace weft::remote
