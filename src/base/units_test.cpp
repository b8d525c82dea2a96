#include "base/units.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/text.h"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Units, SizesAsPeopleTypeThem) {
  for (const char* text :
       {"64M", "64m", "64MB", "64MiB", " 64 mib ", "65536k", "0.0625G", "67108864"}) {
    EXPECT_EQ(parse_size(text), 64 << 20) << text;
  }
}

TEST(Units, DurationsAreExact) {
  for (const char* text : {"1.5s", "1.5", "1500ms", "1500000 us", "1500000µs", "0.025m"}) {
    EXPECT_EQ(parse_duration(text), 1'500'000'000) << text;
  }
  EXPECT_EQ(parse_duration("1798200000.123456789"), 1'798'200'000'123'456'789);
}

TEST(Units, AMistakeIsShownWhereItIs) {
  EXPECT_THAT([] { parse_size("12 parsecs"); },
              ThrowsMessage<UsageError>(HasSubstr("12 parsecs\n   ^")));
  EXPECT_THAT([] { parse_size("-1"); }, ThrowsMessage<UsageError>(HasSubstr("no number")));
  EXPECT_THAT([] { parse_duration("1,5s"); }, ThrowsMessage<UsageError>(HasSubstr("1,5s\n ^")));
  EXPECT_THAT([] { parse_size("99999999999T"); },
              ThrowsMessage<UsageError>(HasSubstr("too large")));
}

TEST(Units, Formats) {
  EXPECT_EQ(format_size(1536), "1.50 KiB");
  EXPECT_EQ(format_duration(999'600), "1.00 ms");
  EXPECT_EQ(format_count(1'234'567), "1,234,567");
}

TEST(Text, PrintableLeavesNoControlCharacter) {
  EXPECT_EQ(printable("é\t\x1b[0m\x7f\xc2\x9b\xff"), "é\t\\x1b[0m\\x7f\\xc2\\x9b\\xff");
}

TEST(Text, NearestNameIsCloseOrNone) {
  const std::string names[] = {"http:request", "db:query"};
  EXPECT_EQ(nearest_name("http:reqest", names), "http:request");
  EXPECT_EQ(nearest_name("Query", names), "db:query");
  EXPECT_EQ(nearest_name("zzz", names), std::nullopt);
}

}  // namespace
}  // namespace weft
