#include "kevent/type_table.h"

#include "base/error.h"

namespace weft::kevent {
namespace {

Format opaque_format(std::string_view name, std::uint16_t id) {
  Format format{std::string(name), id};
  format.fields = parse_fields(
      "field:unsigned short common_type; offset:0; size:2;\n"
      "field:unsigned char common_flags; offset:2; size:1;\n"
      "field:unsigned char common_preempt_count; offset:3; size:1;\n"
      "field:int common_pid; offset:4; size:4; signed:1;\n"
      "field:u8 data[]; offset:8; size:0;\n");
  format.common_fields = 4;
  format.print_fmt = R"("id=%u data=%s", REC->common_type, __print_hex_str(REC->data, 0x7fffffff))";
  return format;
}

}  // namespace

TypeTable::TypeTable(Abi abi, Kernel::Loader kallsyms, Kernel::Loader printk_formats)
    : kernel_(abi, std::move(kallsyms), std::move(printk_formats)) {
  create("unknown", opaque_format("unknown", 0)).is_opaque = true;
}

KernelEvent& TypeTable::create(std::string_view system, Format format) {
  KernelEvent& type = events_.emplace_back(std::string(system), std::move(format), kernel_);
  type.index = types_.size();
  types_.push_back(&type);
  return type;
}

void TypeTable::enter(const KernelEvent& type) {
  const std::size_t id = type.format().id;
  by_id_.resize(std::max(by_id_.size(), id + 1));
  plain_.resize(by_id_.size());
  if (by_id_[id] != nullptr) return;
  by_id_[id] = &type;
  if (!type.is_opaque && type.call() == KernelEvent::Call::none && type.has_usual_thread_field())
    plain_[id] = &type;
}

void TypeTable::add(std::string_view system, Format format) {
  enter(create(system, std::move(format)));
}

void TypeTable::add_unreadable(std::string_view system, std::string_view text) {
  try {
    const Format head = parse_format(text.substr(0, text.find("field")));
    KernelEvent& type = create(system, opaque_format(head.name, head.id));
    type.is_opaque = true;
    enter(type);
  } catch (const Error&) {
    return;  // its events are then of the unknown type
  }
}

const KernelEvent& TypeTable::type_of(Bytes record) const {
  const std::uint16_t id = id_of(record, kernel_.abi.order);
  return id < by_id_.size() && by_id_[id] != nullptr ? *by_id_[id] : events_.front();
}

}  // namespace weft::kevent
