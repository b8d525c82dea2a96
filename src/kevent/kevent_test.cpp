#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdio>

#include "base/error.h"
#include "kevent/body.h"
#include "kevent/conversion.h"
#include "kevent/subbuffer.h"

namespace weft::kevent {
namespace {

template <class Integer>
Integer between(Integer low, Integer high) {
  return *rc::gen::resize(100, rc::gen::inRange<Integer>(low, high));
}

std::string one_of(const std::vector<std::string>& choices) {
  return choices[between<std::size_t>(0, choices.size())];
}

std::vector<std::uint8_t> random_bytes(std::size_t size) {
  return *rc::gen::container<std::vector<std::uint8_t>>(size, rc::gen::arbitrary<std::uint8_t>());
}

const Kernel& kernel() {
  static const Kernel instance(
      {std::endian::little, 8}, [] { return "10 T a\n20 T b\n20 t c\t[m]\n28 A abs\n30 T end\n"; },
      [] { return ""; });
  return instance;
}

const Format& format() {
  static const Format instance = parse_format(
      "name: ev\nID: 7\nformat:\n"
      "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
      "\tfield:u64 n;\toffset:8;\tsize:8;\tsigned:0;\n"
      "\tfield:char comm[TASK_COMM_LEN];\toffset:16;\tsize:16;\tsigned:1;\n"
      "\tfield:__data_loc u32[] list;\toffset:32;\tsize:4;\tsigned:0;\n"
      "\nprint fmt: \"%d\", REC->n\n");
  return instance;
}

std::string text_of(const Body& body, Bytes record) {
  TextBuffer out;
  body({.data = record.data(), .size = static_cast<std::uint32_t>(record.size())}, out);
  return std::string(out.view());
}

TEST(Format, HasNameFieldsAndPrintFmt) {
  EXPECT_EQ(format().name, "ev");
  EXPECT_EQ(format().id, 7);
  EXPECT_EQ(format().common_fields, 1);
  EXPECT_EQ(format().print_fmt, "\"%d\", REC->n");
  EXPECT_TRUE(format().find("comm")->is_text);
  EXPECT_EQ(format().find("list")->shape, FormatField::Shape::data_loc);
  EXPECT_EQ(format().find("list")->element_size, 4);
  EXPECT_THROW(parse_format("name: ev\nformat:\n"), Error);
}

TEST(Symbols, ReachToTheNextOne) {
  for (int pass = 0; pass < 2; ++pass) {
    const Symbols& symbols = kernel().symbols();
    EXPECT_EQ(symbols.name_at(0xf), "");
    EXPECT_EQ(symbols.name_at(0x1f), "a");
    EXPECT_EQ(symbols.name_at(0x29), "b");
    EXPECT_EQ(symbols.name_at(0x30), "end");
    EXPECT_EQ(symbols.name_at(0x31), "");
  }
}

TEST(Program, WritesIntegersAsPrintfDoes) {
  const auto property = [] {
    const std::string length = one_of({"", "h", "hh", "ll"});
    const std::string conversion = "%" + one_of({"", "", "0", "0", "-", "#", "#0", "+", " "}) +
                                   one_of({"", "", "1", "3", "8", "16", "25"}) +
                                   one_of({"", "", "", ".0", ".5"}) + length +
                                   one_of({"d", "u", "x", "X", "o"});
    const std::uint64_t bits =
        *rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()) >> between(0, 64);
    const std::uint64_t record[] = {0, between(0, 4) == 0 ? 0 - bits : bits};
    char expected[64];
    if (length == "ll") {
      std::snprintf(expected, sizeof expected, conversion.c_str(), record[1]);
    } else {
      std::snprintf(expected, sizeof expected, conversion.c_str(), static_cast<int>(record[1]));
    }
    const Body body = body_from('"' + conversion + "\", REC->n", format(), kernel());
    RC_ASSERT(text_of(body, {reinterpret_cast<const std::uint8_t*>(record), sizeof record}) ==
              expected);
  };
  EXPECT_TRUE(rc::check([&] {
    for (int i = 0; i < 30; ++i) property();
  }));
}

std::string random_expression(int depth) {
  if (depth == 0)
    return one_of({"REC->n", "REC->comm", "REC->list", "0", "-1", "8", "\"s\"",
                   "__get_dynamic_array(list)", "__get_str(list)", "__get_cpumask(list)"});
  const std::string shape =
      one_of({"({} / {})", "({} << {})", "{}[{}]", "({} ? {} : 1)", "((u16 *){})[{}]",
              "__print_hex({}, {})", "__print_array({}, {}, 8)",
              "__print_flags({}, \"|\", {{{}, \"x\"}})", "scsi_trace_parse_cdb(0, {}, {})"});
  return fmt::format(fmt::runtime(shape), random_expression(depth - 1),
                     random_expression(between(0, depth)));
}

// The sanitizers check that nothing outside the record is read; this, that nothing there counts.
TEST(Program, DependsOnlyOnTheRecord) {
  EXPECT_TRUE(rc::check([] {
    const std::string print_fmt = "\"" + one_of({"%s", "%d", "%pISpc", "%pU", "%pM", "%64ph"}) +
                                  "\", " + random_expression(between(0, 4));
    const Body body = body_from(print_fmt, format(), kernel());
    RC_ASSERT(body != nullptr);
    const std::vector<std::uint8_t> record = random_bytes(between(1, 60));
    std::vector<std::uint8_t> longer = record;
    longer.resize(70000, 'x');
    RC_ASSERT(text_of(body, record) == text_of(body, Bytes(longer).first(record.size())));
  }));
}

SubbufferLayout random_layout() {
  const std::uint8_t long_size = between(0, 2) == 0 ? 4 : 8;
  return {{between(0, 2) == 0 ? std::endian::big : std::endian::little, long_size},
          8u + long_size,
          512};
}

TEST(Subbuffer, RoundTrips) {
  EXPECT_TRUE(rc::check([] {
    const SubbufferLayout layout = random_layout();
    SubbufferBuilder builder(layout);
    const auto lost = between<std::uint64_t>(0, 3);
    if (lost != 0) builder.mark_loss(lost);
    std::vector<std::pair<std::uint64_t, std::vector<std::uint8_t>>> written;
    for (std::uint64_t time = 0;;) {
      time += between<std::uint64_t>(0, std::uint64_t{1} << between(1, 50));
      std::vector<std::uint8_t> data = random_bytes(4 * between(1, 40));
      if (!builder.add({time, data})) break;
      written.emplace_back(time, std::move(data));
    }
    RecordCursor cursor(builder.finish(), layout);
    RC_ASSERT(cursor.lost().value_or(0) == lost);
    decltype(written) read;
    for (Record record; cursor.next(record);)
      read.emplace_back(record.time, std::vector(record.data.begin(), record.data.end()));
    RC_ASSERT(read == written);
    RC_ASSERT(!cursor.damaged());
  }));
}

TEST(Subbuffer, RandomBytesGiveOnlyRecordsInsideThem) {
  EXPECT_TRUE(rc::check([] {
    const SubbufferLayout layout = random_layout();
    std::vector<std::uint8_t> bytes = random_bytes(between(16, 512));
    store(&bytes[layout.data_offset - 4], 0u);
    store(&bytes[layout.abi.order == std::endian::big ? layout.data_offset - 4 : 8],
          between(0u, 500u), layout.abi.order);
    RecordCursor cursor(bytes, layout);
    for (Record record; cursor.next(record);)
      RC_ASSERT(record.data.data() + record.data.size() <= bytes.data() + bytes.size());
  }));
}

}  // namespace
}  // namespace weft::kevent
