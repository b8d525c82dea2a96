// The texts of the function tracers, stacks and raw markers. Event::detail is CallTracker's.

#include <algorithm>

#include "base/error.h"
#include "kevent/body.h"
#include "kevent/conversion.h"

namespace weft::kevent {
namespace {

constexpr std::int64_t kDeepestCall = 1024;

Body function_body(const FormatField& ip, const Kernel& kernel) {
  return [&](const Event& event, TextBuffer& out) {
    out.append(3 * event.detail, ' ');
    write_symbol(ip.bits(record_of(event), kernel.abi.order), kernel, out);
  };
}

Body repeats_body(const Format& format, const FormatField& ip, const Kernel& kernel) {
  const FormatField* count = format.find("count");
  const FormatField* top = format.find("top_delta_ts");
  const FormatField* bottom = format.find("bottom_delta_ts");
  if (count == nullptr || top == nullptr || bottom == nullptr) return {};
  return [=, function = function_body(ip, kernel), order = kernel.abi.order](const Event& event,
                                                                             TextBuffer& out) {
    const Bytes record = record_of(event);
    const std::uint64_t ago = top->bits(record, order) << 32 | bottom->bits(record, order);
    const std::uint64_t microseconds = (event.ts - ago + 500) / 1000;
    function(event, out);
    out.append(fmt::format(" (count: {}  last_ts: {:5}.{:06})", count->bits(record, order),
                           microseconds / 1'000'000, microseconds % 1'000'000));
  };
}

// The column before the bar: a mark for slow calls, and microseconds.
void write_duration(std::uint64_t ns, TextBuffer& out) {
  char* at = out.reserve(3 * kNumberRoom);
  *at++ = ns > 1'000'000'000 ? '$'
          : ns > 1'000'000   ? '#'
          : ns > 100'000     ? '!'
          : ns > 10'000      ? '+'
                             : ' ';
  *at++ = ' ';
  char* const start = at;
  at = put_unsigned(at, ns / 1000);
  if (at - start < 7) {
    *at++ = '.';
    at = put_digits(at, ns % 1000, 3);
  }
  put_text(at, " us        ");
  out.commit(std::max(at, start + 7) + 4);
}

void write_indent(const FormatField& depth, Bytes record, const Kernel& kernel, TextBuffer& out) {
  out.append("|  ");
  out.append(2 * std::clamp<std::int64_t>(depth.number(record, kernel.abi.order), 0, kDeepestCall),
             ' ');
}

Body graph_entry_body(const FormatField& function, const FormatField& depth, const Kernel& kernel) {
  return [&](const Event& event, TextBuffer& out) {
    const bool is_leaf = event.detail != 0;
    is_leaf ? write_duration(event.detail - 1, out) : out.append("             ");
    write_indent(depth, record_of(event), kernel, out);
    const std::uint64_t address = function.bits(record_of(event), kernel.abi.order);
    const Symbol* symbol = kernel.symbols().find(address);
    symbol != nullptr ? out.append(symbol->name) : out.append_hex(address);
    out.append(is_leaf ? "();" : "() {");
  };
}

Body graph_exit_body(const Format& format, const FormatField& depth, const Kernel& kernel) {
  const FormatField* called = format.find("calltime");
  const FormatField* returned = format.find("rettime");
  if (called == nullptr || returned == nullptr) return {};
  return [=, &depth, &kernel, order = kernel.abi.order](const Event& event, TextBuffer& out) {
    const Bytes record = record_of(event);
    write_duration(returned->bits(record, order) - called->bits(record, order), out);
    write_indent(depth, record, kernel, out);
    out.append('}');
  };
}

Body stack_body(const FormatField& callers, const Kernel& kernel) {
  return [&](const Event& event, TextBuffer& out) {
    const std::uint32_t size = kernel.abi.long_size;
    out.append("<stack trace >\n");
    for (std::size_t at = callers.offset; at + size <= event.size; at += size) {
      const std::uint64_t address = FormatField::load_bits(event.data + at, size, kernel.abi.order);
      if (static_cast<std::uint32_t>(address) == UINT32_MAX) break;
      const Symbol* symbol = kernel.symbols().find(address);
      out.append("=> ");
      if (symbol != nullptr) {
        out.append(symbol->name);
        out.append(" (");
      }
      out.append_hex(address);
      out.append(symbol != nullptr ? ")\n" : "\n");
    }
  };
}

Body raw_data_body(const FormatField& id, const FormatField& content, std::endian order) {
  return [&, order](const Event& event, TextBuffer& out) {
    const Bytes record = record_of(event);
    const Bytes bytes = record.subspan(std::min<std::size_t>(content.offset, record.size()));
    out.append("# ");
    out.append_hex(id.bits(record, order));
    out.append(!bytes.empty(), ' ');
    write_hex_bytes(bytes, " ", out);
  };
}

}  // namespace

Body ftrace_plugin(const Format& format, const Kernel& kernel) {
  const std::string& name = format.name;
  if (const FormatField* ip = format.find("ip")) {
    if (name == "function") return function_body(*ip, kernel);
    if (name == "func_repeats") return repeats_body(format, *ip, kernel);
  }
  if (const FormatField* function = format.find("func"), *depth = format.find("depth");
      function && depth) {
    if (name == "funcgraph_entry") return graph_entry_body(*function, *depth, kernel);
    if (name == "funcgraph_exit") return graph_exit_body(format, *depth, kernel);
  }
  if (const FormatField* callers = format.find("caller"); callers && name == "kernel_stack")
    return stack_body(*callers, kernel);
  if (const FormatField* id = format.find("id"), *content = format.find("buf");
      id && content && name == "raw_data") {
    return raw_data_body(*id, *content, kernel.abi.order);
  }
  return {};
}

}  // namespace weft::kevent
