// The texts of trace-cmd's plugins for the scheduler, timers, allocators and others. Most are just
// another print fmt, which runs as fast as any.

#include "base/error.h"
#include "kevent/body.h"
#include "kevent/expression.h"

namespace weft::kevent {
namespace {

const Expression* find_flags(const Expression& expression) {
  if (expression.op == Op::flags) return &expression;
  for (const Expression& operand : expression.operands) {
    if (const Expression* flags = find_flags(operand)) return flags;
  }
  return nullptr;
}

// The bits of a task's state have changed their meaning, so the kernel's own letters come first.
std::vector<Label> state_letters(const Format& format, const Kernel& kernel) {
  try {
    for (const Expression& argument :
         parse_print_format(format.print_fmt, format, kernel).arguments) {
      const Expression* flags = find_flags(argument);
      if (flags == nullptr) continue;
      std::vector<Label> letters = flags->labels;
      std::erase_if(letters, [](const Label& label) { return !std::has_single_bit(label.value); });
      if (letters.size() > 1) return letters;
    }
  } catch (const Error&) {
    // Those of Linux 4.14 and later are the best guess.
  }
  return {{1, "S"}, {2, "D"}, {4, "T"}, {8, "t"}, {16, "X"}, {32, "Z"}, {64, "P"}, {128, "I"}};
}

std::string switch_format(const Format& format, const Kernel& kernel) {
  std::uint64_t mask = 0;
  std::string labels;
  for (const Label& letter : state_letters(format, kernel)) {
    mask |= letter.value;
    labels += fmt::format(R"(, {{{}, "{}"}})", letter.value, letter.text);
  }
  return fmt::format(
      R"("%s:%lld [%d] %s ==> %s:%lld [%d]", REC->prev_comm, REC->prev_pid, REC->prev_prio, )"
      R"(REC->prev_state & {0} ? __print_flags(REC->prev_state & {0}, "|"{1}) : "R", )"
      R"(REC->next_comm, REC->next_pid, REC->next_prio)",
      mask, labels);
}

// Builds a print fmt that leaves out the fields that this kernel lacks.
class FormatBuilder {
 public:
  explicit FormatBuilder(const Format& format) : format_(format) {}

  FormatBuilder& text(std::string_view literal) {
    text_ += literal;
    return *this;
  }
  FormatBuilder& field(std::string_view conversion, std::string_view name) {
    const FormatField* found = format_.find(name);
    if (found == nullptr) return *this;
    const bool is_dynamic = found->shape == FormatField::Shape::data_loc;
    arguments_ +=
        is_dynamic ? fmt::format(", __get_str({})", name) : fmt::format(", REC->{}", name);
    return text(conversion);
  }
  std::string finish() const { return '"' + text_ + '"' + arguments_; }

 private:
  const Format& format_;
  std::string text_;
  std::string arguments_;
};

std::string wakeup_format(const Format& format) {
  return FormatBuilder(format)
      .field("%s:", "comm")
      .field("%lld", "pid")
      .field(" [%lld]", "prio")
      .field(" success=%lld", "success")
      .field(" CPU:%03llu", "target_cpu")
      .finish();
}

std::string bss_format(const Format& format) {
  const std::string next_line = "\\n" + std::string(65, ' ');
  FormatBuilder builder(format);
  builder.field("%s", "wiphy_name")
      .text(" vif:")
      .field("%s", "vif_name")
      .field("(%d)", "vif_type")
      .text(next_line);
  for (const char* name : {"assoc", "aid", "cts", "shortpre", "shortslot", "dtimper"}) {
    builder.field(fmt::format("{}:%d", name), name).text(" ");
  }
  builder.text(next_line)
      .field("bcnint:%d", "bcnint")
      .text(" ")
      .field("assoc_cap:%#x", "assoc_cap")
      .text(" ");
  builder.field("basic_rates:%#x", "basic_rates")
      .text(" ")
      .field("enable_beacon:%d", "enable_beacon");
  return builder.text(next_line).field("ht_operation_mode:%d", "ht_operation_mode").finish();
}

constexpr std::string_view kTlbFormat =
    R"fmt("pages=%ld reason=%s (%lld)", REC->pages, REC->reason > 3 ? "" : __print_symbolic()fmt"
    R"fmt(REC->reason, {0, "flush on task switch"}, {1, "remote shootdown"}, )fmt"
    R"fmt({2, "local shootdown"}, {3, "local mm shootdown"}), REC->reason)fmt";

Body hrtimer_body(const Format& format, const Kernel& kernel) {
  const bool starts = format.name == "hrtimer_start";
  FormatBuilder head(format);
  head.field("hrtimer=0x%llx", format.find("hrtimer") != nullptr ? "hrtimer" : "timer");
  if (!starts) head.field(" now=%llu", "now");
  const Body before = body_from(head.text(" function=").finish(), format, kernel);
  const Body after = body_from(
      starts ? R"(" expires=%llu softexpires=%llu", REC->expires, REC->softexpires)" : R"("")",
      format, kernel);
  const FormatField* function = format.find("function");
  if (!before || !after || function == nullptr) return {};
  return [=, &kernel](const Event& event, TextBuffer& out) {
    before(event, out);
    const std::uint64_t address = function->bits(record_of(event), kernel.abi.order);
    const Symbol* symbol = kernel.symbols().find(address);
    if (symbol != nullptr) out.append(symbol->name);
    out.append(symbol != nullptr ? "/0x" : "0x");
    char* at = out.reserve(kNumberRoom);
    out.commit(symbol != nullptr ? put_hex(at, symbol->address - address)
                                 : put_hex(at, address, 8));
    after(event, out);
  };
}

Body allocation_body(const Format& format, const Kernel& kernel) {
  const FormatField* site = format.find("call_site");
  if (site == nullptr) return {};
  const Body usual = compile_body("kmem", format, kernel, BodyStyle::no_plugins);
  return [=, &kernel](const Event& event, TextBuffer& out) {
    const std::uint64_t address = site->bits(record_of(event), kernel.abi.order);
    if (const Symbol* symbol = kernel.symbols().find(address)) {
      out.append('(');
      out.append(symbol->name);
      out.append("+0x");
      out.append_hex(static_cast<std::uint32_t>(address - symbol->address));
      out.append(") ");
    }
    usual(event, out);
  };
}

// By number: each operation's name, and how it uses val, utime, uaddr2 and val3.
constexpr std::string_view kFutexOperations[][5] = {
    {"WAIT", " val=0x%08llx", " utime=0x%08llx"},
    {"WAKE", " val=%llu"},
    {"FD", " val=%llu"},
    {"REQUEUE", " val=%llu", " val2=%llu", " uaddr2=0x%08llx"},
    {"CMP_REQUEUE", " val=%llu", " val2=%llu", " uaddr2=0x%08llx", " val3=0x%08llx"},
    {"WAKE_OP", " val=%llu", " val2=%llu", " uaddr2=0x%08llx", " val3=0x%08llx"},
    {"LOCK_PI", "", " utime=0x%08llx"},
    {"UNLOCK_PI"},
    {"TRYLOCK_PI"},
    {"WAIT_BITSET", " val=0x%08llx", " utime=0x%08llx", "", " val3=0x%08llx"},
    {"WAKE_BITSET", " val=%llu", "", "", " val3=0x%08llx"},
    {"WAIT_REQUEUE_PI", " val=0x%08llx", " utime=0x%08llx", " uaddr2=0x%08llx", " val3=0x%08llx"},
    {"CMP_REQUEUE_PI", " val=%llu", " val2=%llu", " uaddr2=0x%08llx", " val3=0x%08llx"},
};

Body futex_body(const Format& format, const Kernel& kernel) {
  constexpr std::uint64_t kPrivate = 128;
  constexpr std::uint64_t kRealtime = 256;
  const FormatField* op = format.find("op");
  if (op == nullptr) return {};
  std::vector<Body> arguments;
  for (const auto& uses : kFutexOperations) {
    FormatBuilder builder(format);
    builder.field(" uaddr=0x%08llx", "uaddr");
    int column = 0;
    for (const char* name : {"val", "utime", "uaddr2", "val3"}) {
      if (!uses[++column].empty()) builder.field(uses[column], name);
    }
    arguments.push_back(body_from(builder.finish(), format, kernel));
  }
  const Body usual = compile_body("syscalls", format, kernel, BodyStyle::no_plugins);
  return [=, order = kernel.abi.order](const Event& event, TextBuffer& out) {
    const std::uint64_t bits = op->bits(record_of(event), order);
    const std::uint64_t number = bits & ~(kPrivate | kRealtime);
    if (number >= arguments.size() || !arguments[number]) return usual(event, out);
    out.append("op=FUTEX_");
    out.append(kFutexOperations[number][0]);
    if ((bits & kPrivate) != 0) out.append("|FUTEX_PRIVATE_FLAG");
    if ((bits & kRealtime) != 0) out.append("|FUTEX_CLOCK_REALTIME");
    arguments[number](event, out);
  };
}

bool is_allocation(std::string_view name) {
  if (name == "kfree" || name == "kmem_cache_free") return true;
  if (name.ends_with("_node")) name.remove_suffix(5);
  return name == "kmalloc" || name == "kmem_cache_alloc";
}

}  // namespace

Body subsystem_plugin(std::string_view system, const Format& format, const Kernel& kernel) {
  const std::string name = fmt::format("{}:{}", system, format.name);
  if (name == "sched:sched_switch") return body_from(switch_format(format, kernel), format, kernel);
  if (name == "sched:sched_wakeup" || name == "sched:sched_wakeup_new")
    return body_from(wakeup_format(format), format, kernel);
  if (name == "timer:hrtimer_start" || name == "timer:hrtimer_expire_entry")
    return hrtimer_body(format, kernel);
  if (system == "kmem" && is_allocation(format.name)) return allocation_body(format, kernel);
  if (name == "syscalls:sys_enter_futex") return futex_body(format, kernel);
  if (name == "tlb:tlb_flush") return body_from(kTlbFormat, format, kernel);
  if (name == "mac80211:drv_bss_info_changed") return body_from(bss_format(format), format, kernel);
  return {};
}

}  // namespace weft::kevent
