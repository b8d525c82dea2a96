#include "kevent/body.h"

#include "base/error.h"
#include "kevent/printk.h"
#include "kevent/program.h"

namespace weft::kevent {
namespace {

Body body_from(std::vector<Piece> pieces, const Kernel& kernel) {
  return [program = Program(std::move(pieces), kernel)](const Event& event, TextBuffer& out) {
    program.run(record_of(event), out);
  };
}

Body raw_body(const Format& format, const Kernel& kernel) {
  std::vector<Piece> guide;
  try {
    const PrintFormat print = parse_print_format(format.print_fmt, format, kernel);
    if (print.is_known_to_trace_cmd && format.name != "bprint") guide = split_into_pieces(print);
  } catch (const Error&) {
    guide.clear();
  }
  return [program = Program(raw_pieces(format, guide), kernel),
          is_stack = format.name == "kernel_stack"](const Event& event, TextBuffer& out) {
    program.run({event.data, event.size + (is_stack ? event.detail : 0)}, out);
  };
}

Body printk_body(const Format& format, const Kernel& kernel) {
  const FormatField* caller = format.find("ip");
  const FormatField* text = format.find("fmt");
  const FormatField* arguments = format.find("buf");
  if (caller == nullptr || text == nullptr || arguments == nullptr) return {};
  return [=, &kernel, order = kernel.abi.order](const Event& event, TextBuffer& out) {
    const Bytes record = record_of(event);
    write_symbol(caller->bits(record, order), kernel, out);
    out.append(": ");
    write_printk(text->bits(record, order), arguments->bytes(record, order), kernel, out);
  };
}

Body plugin(std::string_view system, const Format& format, const Kernel& kernel) {
  if (system == "ftrace") return ftrace_plugin(format, kernel);
  if (system == "kvm" || system == "kvmmmu") return kvm_plugin(format, kernel);
  return subsystem_plugin(system, format, kernel);
}

}  // namespace

Body body_from(std::string_view print_fmt, const Format& format, const Kernel& kernel) {
  try {
    return body_from(split_into_pieces(parse_print_format(print_fmt, format, kernel)), kernel);
  } catch (const Error&) {
    return {};
  }
}

Body compile_body(std::string_view system, const Format& format, const Kernel& kernel,
                  BodyStyle style) {
  if (style == BodyStyle::raw) return raw_body(format, kernel);
  Body body;
  if (style == BodyStyle::plugins) body = plugin(system, format, kernel);
  if (!body && system == "ftrace" && format.name == "bprint") body = printk_body(format, kernel);
  if (!body) body = body_from(format.print_fmt, format, kernel);
  if (body) return body;
  std::vector<Piece> fields = raw_pieces(format, {});
  if (!fields.empty()) fields[0].literal.erase(0, 1);
  return body_from(std::move(fields), kernel);
}

}  // namespace weft::kevent
