// A kernel event's system, its format file, and a record of it.

#include <vector>

#include "base/error.h"
#include "base/text_buffer.h"
#include "fuzz/harness.h"
#include "kevent/kernel_event.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft;
  static const kevent::Kernel kernel(
      {}, [] { return "10 T first\n20 t second\t[module]\n30 T end\n"; },
      [] { return "0x10 : \"%d of %s, %*s %pS\"\n"; });
  const std::string_view input = fuzz::as_text(data, size);
  const std::size_t system_end = input.find('\n');
  const std::size_t format_end = input.find(fuzz::kSeparator);
  if (format_end == std::string_view::npos) return 0;
  // In a block of its own, so that a read on either side of it is caught.
  const std::vector<std::uint8_t> record(data + format_end + fuzz::kSeparator.size(), data + size);
  if (record.size() < kevent::kCommonSize) return 0;
  try {
    const kevent::KernelEvent type(
        std::string(input.substr(0, system_end)),
        kevent::parse_format(input.substr(system_end + 1, format_end - system_end)), kernel);
    const Event event{
        .type = &type, .data = record.data(), .size = static_cast<std::uint32_t>(record.size())};
    TextBuffer out;
    for (const BodyStyle style : {BodyStyle::plugins, BodyStyle::no_plugins, BodyStyle::raw})
      type.write_body(event, style, out);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
