#include "symbols/unwind_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <signal.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/units.h"

namespace weft::symbols {
namespace {

using Base = Formula::Base;

// DWARF's numbers for registers.
constexpr int kFpRegister = kIsArm64 ? 29 : 6;
constexpr int kSpRegister = kIsArm64 ? 31 : 7;
constexpr int kReturnRegister = kIsArm64 ? 30 : 16;  // lr, or rip
constexpr int kPushedRegisters[] = {3, 6, 12, 13, 14, 15};

constexpr std::uint64_t kLargestUnindexed = 16 * kMiB;
constexpr std::uint64_t kBytesPerRule = sizeof(Rule) + 128;  // with its slots in the map

constexpr Formula saved_at(Base base, std::size_t offset) {
  return {.base = base, .loads = true, .offset = static_cast<std::int32_t>(offset)};
}

// What the kernel puts on the stack for a handler, once that has returned.
constexpr Rule signal_rule() {
#ifdef __aarch64__
  constexpr std::size_t kContext = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext);
  const auto saved = [](int number) {
    return saved_at(Base::sp, kContext + offsetof(mcontext_t, regs) + number * 8UL);
  };
  return {Rule::Kind::signal, 0, saved(31), saved(32), saved(29), saved(30)};
#else
  const auto saved = [](int number) {
    return saved_at(Base::sp, offsetof(ucontext_t, uc_mcontext) + number * 8UL);
  };
  return {Rule::Kind::signal, 0, saved(REG_RSP), saved(REG_RIP), saved(REG_RBP)};
#endif
}

Formula plus(Formula formula, std::uint64_t number) {
  const auto sum =
      static_cast<std::int64_t>(number + (formula.loads ? formula.addend : formula.offset));
  if (formula.loads ? !std::in_range<std::int16_t>(sum) : !std::in_range<std::int32_t>(sum))
    return {};
  if (formula.loads) {
    formula.addend = static_cast<std::int16_t>(sum);
  } else {
    formula.offset = static_cast<std::int32_t>(sum);
  }
  return formula;
}

Formula loaded(Formula formula) {
  return std::exchange(formula.loads, true) ? Formula() : formula;
}

Formula constant(std::uint64_t number) {
  return plus({Base::zero}, number);
}

Formula in_register(std::uint64_t number, std::uint64_t address) {
  if (number == kSpRegister) return {Base::sp};
  if (number == kFpRegister) return {Base::fp};
  // Only PLT stubs use the pc, and only its place in the stub, which loading does not change.
  if (number == kReturnRegister) return kIsArm64 ? Formula{Base::lr} : constant(address % 4096);
  return {};
}

Formula combine(std::uint8_t operation, Formula left, Formula right) {
  if (right.base != Base::zero || right.loads) return {};
  const std::int64_t a = left.offset, b = right.offset;
  if (operation == DW_OP_plus) return plus(left, b);
  if (operation == DW_OP_minus) return plus(left, -b);
  if (left.base != Base::zero || left.loads) return {};
  if (operation == DW_OP_and) return constant(a & b);
  if (operation == DW_OP_ge) return constant(a >= b ? 1 : 0);
  if (operation == DW_OP_shl && b >= 0 && b < 32) return constant(a << b);
  return {};
}

// Runs a DWARF expression on formulas in place of numbers.
Formula reduce(std::span<const Dwarf_Op> operations, std::uint64_t address) {
  std::vector<Formula> stack;
  for (const auto& [atom, number, number2, offset] : operations) {
    if (atom == DW_OP_call_frame_cfa) {
      stack.push_back({Base::cfa});
    } else if (atom == DW_OP_bregx) {
      stack.push_back(plus(in_register(number, address), number2));
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
      stack.push_back(plus(in_register(atom - DW_OP_breg0, address), number));
    } else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
      stack.push_back(constant(atom - DW_OP_lit0));
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
      stack.push_back(constant(number));
    } else if (atom == DW_OP_plus_uconst && !stack.empty()) {
      stack.back() = plus(stack.back(), number);
    } else if (atom == DW_OP_deref && !stack.empty()) {
      stack.back() = loaded(stack.back());
    } else if (stack.size() >= 2) {
      const Formula right = stack.back();
      stack.pop_back();
      stack.back() = combine(atom, stack.back(), right);
    } else {
      return {};
    }
  }
  return stack.empty() ? Formula() : stack.back();
}

// The caller's value of a register; nothing if it is stated to have none.
std::optional<Formula> callers_register(Dwarf_Frame* frame, int number, std::uint64_t address) {
  Dwarf_Op room[3];
  Dwarf_Op* first = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, number, room, &first, &count) != 0) return Formula();
  if (count == 0 && first != nullptr) return std::nullopt;
  if (count == 0) return number == kFpRegister || kIsArm64 ? in_register(number, 0) : Formula();
  if (first->atom == DW_OP_regx) return in_register(first->number, address);
  if (first[count - 1].atom == DW_OP_stack_value) return reduce({first, count - 1}, address);
  return loaded(reduce({first, count}, address));
}

Rule rule_in(const FrameSection& section, std::uint64_t address) {
  std::string image = section.isolate(address);
  if (image.empty()) return {};
  const ElfHandle elf(elf_memory(image.data(), image.size()));
  const std::unique_ptr<Dwarf_CFI, Releaser<dwarf_cfi_end>> table(dwarf_getcfi_elf(elf.get()));
  Dwarf_Frame* frame = nullptr;
  if (!table || dwarf_cfi_addrframe(table.get(), address, &frame) != 0) return {};
  const std::unique_ptr<Dwarf_Frame, Releaser<::free>> owner(frame);
  bool is_signal = false;
  const int return_register = dwarf_frame_info(frame, nullptr, nullptr, &is_signal);
  Dwarf_Op* first = nullptr;
  std::size_t count = 0;
  if (return_register < 0 || dwarf_frame_cfa(frame, &first, &count) != 0) return {};
  const std::optional<Formula> pc = callers_register(frame, return_register, address);
  if (!pc) return {Rule::Kind::outermost};
  Rule rule{.kind = is_signal ? Rule::Kind::signal : Rule::Kind::call,
            .cfa = reduce({first, count}, address),
            .pc = *pc,
            .fp = callers_register(frame, kFpRegister, address).value_or(Formula())};
  if (kIsArm64 || rule.cfa.base == Base::sp) return rule;
  for (const int number : kPushedRegisters) {
    const Formula saved = callers_register(frame, number, address).value_or(Formula());
    if (saved.is_saved_in_frame() && saved.offset < -rule.pushed && saved.offset >= -64)
      rule.pushed = static_cast<std::uint16_t>(-saved.offset);
  }
  return rule;
}

Range range_of(Elf_Scn* section) {
  const Elf64_Shdr* header = elf64_getshdr(section);
  return header != nullptr ? Range{header->sh_addr, header->sh_addr + header->sh_size} : Range();
}

}  // namespace

UnwindTable::UnwindTable(int fd, const ElfHead& head) : fd_(fd), head_(head) {
  const ElfHandle elf = begin_elf(fd, ELF_C_READ);
  if (sections_.emplace_back(fd, head).is_empty())
    add_section(elf.get(), FrameSection::Kind::eh_frame);
  add_section(elf.get(), FrameSection::Kind::debug_frame);
  for (const FrameSection& section : sections_) size_ += section.size();
  lazy_stubs_ = range_of(find_section(elf.get(), ".plt"));
  for (const char* name : {".plt.sec", ".plt.got", ".iplt"})
    stubs_.push_back(range_of(find_section(elf.get(), name)));
}

void UnwindTable::add_section(Elf* elf, FrameSection::Kind kind) {
  const bool is_debug = kind == FrameSection::Kind::debug_frame;
  Elf_Scn* section = find_section(elf, is_debug ? ".debug_frame" : ".eh_frame");
  const Range range = range_of(section);
  const Elf64_Phdr* first = head_.find(PT_LOAD);
  if (section == nullptr || first == nullptr || range.end - range.start > kLargestUnindexed) return;
  if (const Elf64_Chdr* compressed = elf64_getchdr(section)) {
    if (compressed->ch_size > kLargestUnindexed || elf_compress(section, 0, 0) < 0) return;
  }
  sections_.emplace_back(head_, kind, is_debug ? first->p_vaddr : range.start,
                         section_bytes(section));
}

// Each section may describe some of the functions.
std::optional<Range> UnwindTable::function_at(std::uint64_t address) const {
  std::optional<Range> found;
  for (const FrameSection& section : sections_) {
    const std::optional<Range> range = section.function_at(address);
    if (!range) continue;
    found = found ? Range{std::max(found->start, range->start), std::min(found->end, range->end)}
                  : range;
  }
  return found;
}

Rule UnwindTable::work_out(std::uint64_t address) {
  size_ += kBytesPerRule;
  Rule rule;
  for (const FrameSection& section : sections_) {
    if (rule.kind == Rule::Kind::none) rule = rule_in(section, address);
  }
  // musl's return from a handler has no information. arm64's has none, or too little.
  const bool may_return = rule.kind == Rule::Kind::none || rule.kind == Rule::Kind::signal;
  if (may_return && (returns_from_signal(address) || returns_from_signal(address + 1)))
    return signal_rule();
  return rule.kind == Rule::Kind::none ? rule_of_stub(address) : rule;
}

// Only GNU ld describes PLT stubs, and only on x86-64.
Rule UnwindTable::rule_of_stub(std::uint64_t address) const {
  // The first entry of .plt, and the end of each on x86-64, push words for the dynamic linker.
  const std::uint64_t place = address - lazy_stubs_.start;
  const bool is_in_stub =
      (lazy_stubs_.contains(address) &&
       (kIsArm64 ? place >= 32 : place >= 16 && place % 16 <= 6)) ||
      std::ranges::any_of(stubs_, [&](const Range& stubs) { return stubs.contains(address); });
  if (!is_in_stub) return {};
  return {.kind = Rule::Kind::call,
          .cfa = {.base = Base::sp, .offset = kIsArm64 ? 0 : 8},
          .pc = kIsArm64 ? Formula{Base::lr} : saved_at(Base::sp, 0),
          .fp = {Base::fp}};
}

bool UnwindTable::returns_from_signal(std::uint64_t address) const {
  using namespace std::string_view_literals;
  // The call of rt_sigreturn.
  constexpr std::string_view kCode =
      kIsArm64 ? "\x68\x11\x80\xd2\x01\0\0\xd4"sv : "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv;
  char code[kCode.size()];
  return head_.read_at(fd_, address, code, sizeof code) &&
         kCode == std::string_view(code, sizeof code);
}

}  // namespace weft::symbols
