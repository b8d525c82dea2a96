#include "base/json_writer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace weft {
namespace {

TEST(JsonWriter, MindsCommasEscapesAndWhatIsAbsent) {
  const std::optional<int> absent;
  JsonWriter out;
  out.open('{').member("a\"", "\n").member("left out", absent).key("null").value(absent);
  out.key("numbers").array(std::vector<std::int64_t>{INT64_MIN, 0}).member("most", UINT64_MAX);
  out.key("reals").array(std::vector{0.5, std::nan("")},
                         [&](double real) { out.open('{').member("is", real).close('}'); });
  out.key("none").array(std::vector<std::string>{}).member("yes", true).close('}');
  EXPECT_EQ(out.text(), R"({"a\"":"\n","null":null,"numbers":[-9223372036854775808,0],)"
                        R"("most":18446744073709551615,"reals":[{"is":0.5},{"is":null}],)"
                        R"("none":[],"yes":true})");
}

TEST(JsonWriter, IndentsOnRequest) {
  JsonWriter out(JsonWriter::Layout::indented);
  out.open('{').key("a").array(std::vector{"x: ", "y"}).key("b").open('{').close('}').close('}');
  EXPECT_EQ(out.text(), "{\n  \"a\": [\n    \"x: \",\n    \"y\"\n  ],\n  \"b\": {}\n}");
}

}  // namespace
}  // namespace weft
