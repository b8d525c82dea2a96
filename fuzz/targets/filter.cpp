// A filter, which is parsed and then put to the events of a small trace.

#include "base/error.h"
#include "fuzz/harness.h"

namespace {

constexpr std::string_view kMetadata = R"(/* CTF 1.8 */
trace { major = 1; minor = 8; byte_order = le; };
event { name = "cache:miss"; fields := struct {
  integer { size = 64; signed = true; } key; integer { size = 8; } size; string path;
  floating_point { exp_dig = 8; mant_dig = 24; } ratio; }; };)";

const std::string& small_trace() {
  using namespace std::string_view_literals;
  const std::string& directory = weft::fuzz::unpack(kMetadata, {"metadata"});
  weft::fuzz::write_file(directory + "/stream",
                         "\0\0\0\0\0\0\0\x80\xff/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\0\0\0\xc0\x7f"
                         "\7\0\0\0\0\0\0\0\0\0\0\0\x80\x3f"sv);
  return directory;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft;
  static const std::string& trace = small_trace();
  Selection selection;
  try {
    selection.filters.push_back(parse_filter(fuzz::as_text(data, size)));
  } catch (const UsageError&) {
    return 0;
  }
  fuzz::read_trace(trace, 0, selection);
  return 0;
}
