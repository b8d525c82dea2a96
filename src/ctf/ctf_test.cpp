#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "ctf/decoder.h"
#include "ctf/exporter.h"
#include "ctf/memory_trace.h"
#include "ctf/printf_format.h"
#include "ctf/reader.h"
#include "ctf/time_scale.h"
#include "ctf/unicode.h"

namespace weft::ctf {
namespace {

std::uint64_t any_bits() {
  return *rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>());
}

unsigned between(unsigned low, unsigned high) {
  return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
}

RC_GTEST_PROP(ReadBits, FindsWhatWasWrittenBitByBit, (bool big)) {
  const unsigned position = between(0, 15);
  const unsigned length = between(1, 64);
  const std::uint64_t value = any_bits() & low_bits(length);
  std::vector<std::uint8_t> bytes((position + length + 7) / 8, 0xff);
  for (unsigned i = 0; i < length; ++i) {
    const unsigned at = position + i;
    if ((value >> (big ? length - 1 - i : i) & 1) == 0)
      bytes[at / 8] ^= 1 << (big ? 7 - at % 8 : at % 8);
  }
  RC_ASSERT(read_bits(bytes.data(), position, length,
                      big ? std::endian::big : std::endian::little) == value);
}

RC_GTEST_PROP(Widen, RestoresAnyTimeWithinOneWrap, ()) {
  const std::uint64_t mask = low_bits(between(1, 64));
  const std::uint64_t clock = any_bits();
  const std::uint64_t later = clock + (any_bits() & mask);
  RC_ASSERT(widen(clock, later & mask, mask) == later);
}

RC_GTEST_PROP(CyclesToNs, IsWithinTwoNanoseconds, ()) {
  const std::uint64_t frequency = 1 + (any_bits() >> between(30, 63));
  const std::uint64_t cycles = any_bits() >> between(0, 40);
  const __int128 exact = __int128{cycles} * 1'000'000'000 / frequency;
  RC_PRE(exact <= INT64_MAX);
  RC_ASSERT(std::abs(static_cast<std::int64_t>(cycles_to_ns(cycles, frequency) - exact)) <= 2);
}

TEST(TimeScale, AppliesEachOption) {
  EXPECT_EQ(TimeScale(2'000'000'000, 100, {.offset = 1})(50), 126);
  EXPECT_EQ(TimeScale(2'000'000'000, 100, {.raw = true})(50), 50);
  const TimeScale rescaled(1, 100, {.rescale = {{.origin = 1ULL << 62, .mult = 3, .shift = 1}}});
  EXPECT_EQ(rescaled((1ULL << 62) + (1ULL << 61)), 3LL << 60);
  EXPECT_EQ(rescaled((1ULL << 62) - 1), -2);
}

TEST(DecodeText, ReplacesWhatIsNoCharacter) {
  std::string scratch;
  const std::uint8_t lone_surrogate[] = {0x00, 0xd8, 'a', 0, 'b'};
  EXPECT_EQ(decode_text(lone_surrogate, Encoding::utf16le, scratch), "\ufffda");
}

Value stored(int value) {
  return {Value::Type::signed_integer, static_cast<std::uint64_t>(value)};
}
Value stored(long long value) {
  return {Value::Type::signed_integer, static_cast<std::uint64_t>(value)};
}
Value stored(double value) {
  return {Value::Type::real64, std::bit_cast<std::uint64_t>(value)};
}
Value stored(const char* value) {
  return value != nullptr ? Value{Value::Type::text, 0, value} : Value{};
}
Value stored(void* value) {
  return {Value::Type::pointer, reinterpret_cast<std::uintptr_t>(value)};
}

template <class... Args>
std::string ours(const std::string& format, Args... args) {
  std::string text;
  PrintfFormat(format).append(std::vector<Value>{stored(args)...}, text);
  return text;
}

template <class... Args>
std::string glibcs(const std::string& format, Args... args) {
  char text[1024];
  return {text,
          static_cast<std::size_t>(std::snprintf(text, sizeof text, format.c_str(), args...))};
}

RC_GTEST_PROP(Printf, PrintsAsGlibcDoes, ()) {
  using Texts = std::vector<std::string>;
  const auto pick = [](const Texts& texts) { return texts[between(0, texts.size() - 1)]; };
  const Texts flags = {"", "", "-", "+", " ", "#", "0"};
  const std::string start =
      "a%%%" + pick(flags) + pick(flags) + pick({"", "1", "12"}) + pick({"", ".", ".3", ".9"});
  const auto check = [&](const std::string& ending, auto argument) {
    RC_ASSERT(ours(start + ending + "|", argument) == glibcs(start + ending + "|", argument));
  };
  const Texts integers = {"d", "i", "u", "o", "x", "X"};
  const std::uint64_t bits = any_bits() >> between(0, 63);
  check(pick({"", "h", "hh"}) + pick(integers), static_cast<int>(bits));
  check(pick({"l", "ll", "z", "j", "t"}) + pick(integers), static_cast<long long>(bits));
  check(pick({"e", "f", "g", "a", "E", "G", "lf"}), std::bit_cast<double>(any_bits()));
  check("c", static_cast<int>(bits));
  check("p", reinterpret_cast<void*>(bits & 0xff));
  check("s", bits % 3 == 0 ? nullptr : "some text");
}

TEST(Printf, TakesStarsPositionsAndErrno) {
  EXPECT_EQ(ours("%*d|%-*.*s|%.*f", -4, 7, 5, 2, "text", -1, 0.5), "7   |te   |0.500000");
  EXPECT_EQ(ours("%2$s %1$*3$d %2$s", 7, "x", 3), "x   7 x");
  EXPECT_EQ(ours("%d: %m", 1, ENOENT), "1: No such file or directory");
  EXPECT_EQ(ours("%Lg %lc", 1.5, 0xe9), "1.5 é");
}

TEST(Printf, SurvivesAnyFormat) {
  EXPECT_EQ(ours("%s %d %9$s %y %", 5), "0x5 %d %9$s %y %");
  EXPECT_EQ(ours("a%nb%d", static_cast<void*>(nullptr), 2), "ab2");
  EXPECT_EQ(ours("%99999999999d", 1).size(), kMostPrintfWidth);
  std::string wide;
  for (int i = 0; i < 1000; ++i) wide += "%1$60000d";
  EXPECT_LT(ours(wide, 1).size(), 2U << 20);
}

// Every kind of field, behind LTTng's compact header.
constexpr std::string_view kMetadata = R"(
typealias integer { size = 8; } := u8; typealias integer { size = 32; } := u32;
typealias integer { size = 64; map = clock.c.value; } := time;
trace { byte_order = le; packet.header := struct { u32 magic; }; };
env { tracer_name = "weft"; }; clock { name = c; freq = 1000; };
stream {
  packet.context := struct { time timestamp_begin; u32 content_size; u8 events_discarded; u8 cpu_id; };
  event.header := struct {
    enum : integer { size = 5; } { short_form = 0 ... 30, long_form } id;
    variant <id> { struct { integer { size = 27; map = clock.c.value; } timestamp; } short_form;
                   struct { u8 id; time timestamp; } long_form; } v; } align(8);
  event.context := struct { u32 _vtid; }; };
event { name = a; id = 0; model.emf.uri = "weft:printf:cstring"; fields := struct {
  enum : u8 { "%5s" } format; u8 n; integer { size = 8; encoding = UTF8; } s[n]; }; };
event { name = b; id = 1; fields := struct { enum : u8 { x, y } k; string s;
  variant <k> { u8 x[2]; struct { u8 n; integer { size = 4; } a[n]; } y; } v; }; };
event { name = c; id = 2; model.emf.uri = "weft-export:begin:0660"; fields := struct {
  u8 n; integer { size = 16; align = 16; } a[n]; floating_point { exp_dig = 8; mant_dig = 24; } f; }; };
)";

std::string valid_stream() {
  using namespace std::string_literals;
  std::string packet = "\xc1\x1f\xfc\xc1"s + std::string(14, '\0');
  for (int i = 0; i < 10; ++i) {
    packet += "\0\0\0\0tid \0\2hi"s + "\1\0\0\0tid \1s\0\2\x21"s + "\2\0\0\0tid \0\0\0\0\0\0\0"s;
  }
  store<std::uint32_t>(&packet[12], 8 * packet.size(), std::endian::little);
  return packet + packet;
}

TEST(MemoryTrace, ReadsTypesThatAreAddedLater) {
  const std::size_t first = kMetadata.find("event { name = a");
  const std::size_t second = kMetadata.find("event { name = b");
  const std::string data = valid_stream();
  const std::shared_ptr<std::uint8_t[]> bytes(new std::uint8_t[data.size()]);
  std::copy(data.begin(), data.end(), bytes.get());
  MemoryTrace trace{std::string(kMetadata.substr(0, first))};
  const Stream stream{&trace};
  const auto source = trace.read_packet(stream, bytes, data.size(), {});
  Batch batch;

  trace.add_events(kMetadata.substr(first, second - first));
  ASSERT_TRUE(source->read(batch, 1));
  const Event event = batch.events[0];
  EXPECT_THROW(trace.add_events("event { id = 9; fields := nothing; };"), Error);
  trace.add_events(kMetadata.substr(second));
  ASSERT_TRUE(source->read(batch, 100));
  ASSERT_EQ(batch.events.size(), 29U);
  EXPECT_EQ(batch.events[1].type, trace.types().at(2));
  EXPECT_EQ(batch.events[1].type->index, 2U);
  std::string scratch;
  EXPECT_EQ(event.type->read(event, event.type->fields[0], scratch).text, "   hi");
  EXPECT_FALSE(source->read(batch, 100));
}

class Counter final : public FieldVisitor {
 public:
  void scalar(std::string_view, const Value& value) override {
    bytes += std::string(value.text).size();
  }
  void begin_array(std::string_view) override { ++depth; }
  void end_array() override { --depth; }
  void begin_structure(std::string_view) override { ++depth; }
  void end_structure() override { --depth; }

  std::size_t bytes = 0;
  int depth = 0;
};

class Mutation : public testing::Test {
 protected:
  Mutation() { make_directory(directory_); }
  ~Mutation() override { remove_tree(directory_); }

  // Returns the number of events. Once a trace is open, nothing in it may throw.
  std::size_t use_fully(const std::string& path, bool exports) {
    std::vector<std::unique_ptr<Trace>> traces;
    try {
      traces = open_traces(path, problems_);
    } catch (const Error&) {
      return 0;
    }
    const Trace& trace = *traces.at(0);
    EXPECT_THAT(trace.describe(), testing::StartsWith("CTF"));
    remove_tree(path + "/out");
    Exporter exporter(path + "/out", {.inputs = {{.traces = {&trace}}}});
    std::size_t count = 0;
    for (const auto& source : trace.open_sources({})) {
      for (Batch batch; source->read(batch, 7);) {
        for (const Event& event : batch.events) {
          use(event);
          if (exports) exporter.write(event, {});
          count += event.type->kind != Kind::lost;
        }
      }
    }
    exporter.finish();
    if (exports) {
      EXPECT_EQ(use_fully(path + "/out", false), count);
    }
    return count;
  }

  std::size_t read(std::string_view metadata, std::string_view stream) {
    replace_file(directory_ + "/metadata", metadata);
    replace_file(directory_ + "/stream", stream);
    return use_fully(directory_, true);
  }

  std::string directory_ = fmt::format("{}weft-ctf-{}", testing::TempDir(), ::getpid());

 private:
  static void use(const Event& event) {
    TextBuffer text;
    std::string scratch;
    Counter counter;
    event.type->write_babeltrace(event, text);
    for (const Field& field : event.type->fields) {
      event.type->read(event, field, scratch);
      event.type->visit_field(event, field, counter);
    }
    EXPECT_EQ(counter.depth, 0);
  }

  Problems problems_{[](const std::string&) {}};
};

TEST_F(Mutation, AFileThatIsCutAfterTheTraceIsOpenedEndsInALoss) {
  const std::string stream = valid_stream();
  for (const std::size_t packets : {0, 1}) {
    ASSERT_EQ(read(kMetadata, stream), 60U);
    Problems problems{[](const std::string&) {}};
    const auto traces = open_traces(directory_, problems);
    replace_file(directory_ + "/stream", stream.substr(0, packets * stream.size() / 2));
    std::vector<bool> is_loss;
    for (const auto& source : traces.at(0)->open_sources({})) {
      for (Batch batch; source->read(batch, 7);) {
        for (const Event& event : batch.events) is_loss.push_back(event.type->kind == Kind::lost);
      }
    }
    std::vector<bool> expected(30 * packets, false);
    expected.push_back(true);
    EXPECT_EQ(is_loss, expected);
    EXPECT_TRUE(problems.saw_damage());
  }
}

TEST_F(Mutation, WhateverIsReadCanBeUsedAndExported) {
  const std::string stream = valid_stream();
  ASSERT_EQ(read(kMetadata, stream), 60U);
  std::mt19937 random(1);
  for (int round = 0; round < 600; ++round) {
    SCOPED_TRACE(round);
    std::string metadata(kMetadata);
    std::string data = stream;
    std::string& target = round % 2 == 0 ? data : metadata;
    for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t at = random() % target.size();
      const bool is_digit = target[at] >= '0' && target[at] <= '9';
      target[at] = static_cast<char>(is_digit ? '0' + random() % 10 : random() >> (random() % 32));
    }
    read(metadata, data);
  }
}

}  // namespace
}  // namespace weft::ctf
