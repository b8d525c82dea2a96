#include "functions/patcher.h"

#if defined(__x86_64__)

#include <algorithm>
#include <set>

#include "functions/trampoline.h"
#include "symbols/instructions.h"

namespace weft::functions {
namespace {

using ring::kJumpSize;
using symbols::Formula;
using symbols::Range;
using symbols::Rule;

constexpr Refusal kJumpedInto = "has a jump, a label or a probe within its first five bytes";
constexpr Refusal kUndecodable = "has bytes that are no instructions";
constexpr std::int32_t kWord = 8;

// Whether a 32-bit distance follows these bytes: in a jump, a call, or a lea.
bool precedes_distance(std::uint8_t first, std::uint8_t second) {
  return second == 0xe8 || second == 0xe9 || (first == 0x0f && second >> 4 == 0x8) ||
         (first == 0x8d && (second & 0xc7) == 0x05);
}

Refusal refusal_of_all_in(const Binary& binary) {
  if (binary.is_go()) return "is in a file with Go, whose runtime reads return addresses";
  if (binary.is_ocaml()) return "is in a file with OCaml, whose runtime reads return addresses";
  return binary.has_relocations_in_code() ? "is in a file whose code the loader changes" : "";
}

// The checks of one function.
class Examination {
 public:
  Examination(Binary& binary, const Function& function, Range described)
      : binary_(binary),
        whole_{function.address, function.size != 0 && function.size < UINT32_MAX
                                     ? function.address + function.size
                                     : described.end},
        room_end_(described.end) {
    const std::optional<Instruction> first = Instruction::at(binary, whole_.start);
    patch_.address = first && first->is(ZYDIS_MNEMONIC_ENDBR64) ? first->next() : whole_.start;
    patch_.is_part = function.is_part;
  }

  std::variant<ring::Patch, Refusal> run(const std::vector<std::uint64_t>& far_targets) {
    Refusal refusal = move_start();
    if (refusal.empty()) refusal = check_body();
    if (!refusal.empty()) return refusal;
    const auto far = std::ranges::upper_bound(far_targets, patch_.address);
    if ((far != far_targets.end() && is_covered(*far)) || has_jump_from_nearby() ||
        has_jump_by_table()) {
      return kJumpedInto;
    }
    return patch_;
  }

 private:
  bool is_covered(std::uint64_t address) const {
    return address > patch_.address && address < patch_.address + kJumpSize;
  }

  Refusal move_start() {
    constexpr Refusal kTooShort = "is shorter than the five bytes of a jump";
    std::vector<Instruction> moved;
    std::uint64_t at = patch_.address;
    while (at < patch_.address + kJumpSize) {
      const std::optional<Instruction> one = Instruction::at(binary_, at);
      if (!one) return kUndecodable;
      const bool is_padding = one->is(ZYDIS_MNEMONIC_NOP) || one->is(ZYDIS_MNEMONIC_INT3);
      if (!moved.empty() && moved.back().is_last()) {
        if (!is_padding) return at < whole_.end ? kJumpedInto : kTooShort;
      } else if (at >= whole_.end) {
        return kTooShort;
      } else if (!moved.empty() && moved.back().is(ZYDIS_MNEMONIC_CALL)) {
        return "makes a call that returns within its first five bytes";
      } else {
        moved.push_back(*one);
      }
      at = one->next();
    }
    if (at > room_end_) return kTooShort;
    patch_.original_size = static_cast<std::uint8_t>(at - patch_.address);
    std::copy_n(binary_.bytes_at(patch_.address).begin(), patch_.original_size, patch_.original);
    const bool leaves_file = std::ranges::any_of(moved, [this](const Instruction& one) {
      return !is_loaded(one.target().value_or(one.referent().value_or(one.address)));
    });
    return !leaves_file && make_trampoline(patch_, moved)
               ? ""
               : "starts with an instruction that cannot be moved";
  }

  bool is_loaded(std::uint64_t address) const {
    return std::ranges::any_of(binary_.head().segments, [address](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && address - segment.p_vaddr <= segment.p_memsz;
    });
  }

  bool starts_call(std::uint64_t address) {
    const Rule& rule = binary_.unwind_table().rule_at(address);
    return rule.cfa.base == Formula::Base::sp && rule.cfa.offset == kWord;
  }

  // The function's own code, and the cold parts that it jumps to.
  Refusal check_body() {
    constexpr std::size_t kMostParts = 16;
    std::vector<Range> parts{whole_};
    for (std::size_t i = 0; i < parts.size(); ++i) {
      for (std::uint64_t at = parts[i].start; at < parts[i].end;) {
        const std::optional<Instruction> one = Instruction::at(binary_, at);
        if (!one && i == 0) return kUndecodable;
        if (!one) break;
        if (const Refusal refusal = check(*one); !refusal.empty()) return refusal;
        at = one->next();
        const std::optional<std::uint64_t> target = one->target();
        if (!target || one->is(ZYDIS_MNEMONIC_CALL) || parts.size() == kMostParts ||
            std::ranges::any_of(parts, [&](Range part) { return part.contains(*target); })) {
          continue;
        }
        // A jump without a frame is a tail call, unless it is conditional.
        const std::optional<Range> other = binary_.unwind_table().function_at(*target);
        for (std::uint64_t in = *target; other && !stub_word(*target) && in < other->end;) {
          const std::optional<Instruction> its = Instruction::at(binary_, in);
          if (!its) break;
          if (hands_caller_to_loader(*its))
            return "ends in a call of the loader, which asks who calls";
          in = its->next();
        }
        if (other && !stub_word(*target) && (!one->is_last() || !starts_call(*target)))
          parts.push_back(*other);
      }
    }
    return "";
  }

  Refusal check(const Instruction& one) {
    const std::optional<std::uint64_t> target = one.target();
    if (target && is_covered(*target)) return kJumpedInto;
    if (target && !one.is(ZYDIS_MNEMONIC_CALL))
      patch_.loops_to_start |= *target == whole_.start || *target == patch_.address;
    if (one.is(ZYDIS_MNEMONIC_RET) && !one.operands().empty()) return "pops its own arguments";
    if (uses_return_address(one)) return "uses its own return address";
    if (hands_caller_to_loader(one)) return "ends in a call of the loader, which asks who calls";
    has_computed_jump_ |= one.is(ZYDIS_MNEMONIC_JMP) && !target && !one.referent();
    if (const std::optional<std::uint64_t> referent = one.referent()) addresses_.insert(*referent);
    if (binary_.head().header.e_type == ET_EXEC && !target)
      addresses_.insert({one.form.raw.imm[0].value.u, std::uint64_t(one.form.raw.disp.value)});
    return "";
  }

  bool uses_return_address(const Instruction& one) {
    if (one.is(ZYDIS_MNEMONIC_POP)) return one.address == patch_.address;
    // A fence locks any word, and leaves it as it is.
    if ((one.form.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0) return false;
    return std::ranges::any_of(one.operands(), [&](const ZydisDecodedOperand& operand) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type != ZYDIS_MEMOP_TYPE_MEM ||
          operand.mem.index != ZYDIS_REGISTER_NONE || operand.size != 64) {
        return false;
      }
      const std::int64_t offset = operand.mem.disp.value;
      const bool is_by_sp = operand.mem.base == ZYDIS_REGISTER_RSP && offset >= 0;
      if (!is_by_sp && (operand.mem.base != ZYDIS_REGISTER_RBP || offset != kWord)) return false;
      const Formula cfa = binary_.unwind_table().rule_at(one.address).cfa;
      return cfa.base == (is_by_sp ? Formula::Base::sp : Formula::Base::fp) && !cfa.loads &&
             cfa.offset == offset + kWord;
    });
  }

  std::optional<std::uint64_t> stub_word(std::uint64_t address) {
    const Bytes code = binary_.bytes_at(address);
    return symbols::word_of_stub(code.first(std::min<std::size_t>(code.size(), 16)), address);
  }

  // What these find depends on the file that their return address is in.
  bool hands_caller_to_loader(const Instruction& one) {
    const std::optional<std::uint64_t> target = one.target();
    if (one.is(ZYDIS_MNEMONIC_CALL) || (target ? whole_.contains(*target) : !one.is_last()))
      return false;
    const auto import =
        binary_.imports().find((target ? stub_word(*target) : one.referent()).value_or(0));
    return import != binary_.imports().end() &&
           std::ranges::count(std::array{"dlopen", "dlmopen", "dlsym", "dlvsym"}, import->second) !=
               0;
  }

  // The short jumps of its neighbours.
  bool has_jump_from_nearby() {
    constexpr std::uint64_t kReach = 136;
    const auto before = binary_.unwind_table().function_at(whole_.start - kReach);
    for (std::uint64_t at = before ? before->start : whole_.start - kReach;
         at < whole_.start + kReach;) {
      const std::optional<Instruction> one = Instruction::at(binary_, at);
      if (one && is_covered(one->target().value_or(0))) return true;
      // Padding of zeros must not put the decoding out of step.
      const auto here = binary_.unwind_table().function_at(at);
      at = std::max(at + 1, std::min(one ? one->next() : 0, here ? here->end : whole_.start));
    }
    return false;
  }

  // Any address that the function has may be a table's. Its entries are addresses, or distances
  // from the table or from a label. It is taken to end where one leads to no code.
  bool has_jump_by_table() {
    constexpr std::size_t kMostEntries = 1 << 14;
    if (!has_computed_jump_) return false;
    const auto leads_in = [&]<class Entry>(Bytes table, std::uint64_t base, Entry) {
      for (std::size_t i = 0; i < std::min(table.size() / sizeof(Entry), kMostEntries); ++i) {
        const std::uint64_t target = base + load<Entry>(&table[i * sizeof(Entry)]);
        if (!binary_.is_code(target)) break;
        if (is_covered(target)) return true;
      }
      return false;
    };
    return std::ranges::any_of(addresses_, [&](std::uint64_t address) {
      const Bytes table = binary_.bytes_at(address);
      return is_covered(address) || leads_in(table, address, std::int32_t()) ||
             leads_in(table, 0, std::uint64_t()) ||
             std::any_of(addresses_.lower_bound(whole_.start), addresses_.lower_bound(whole_.end),
                         [&](auto label) { return leads_in(table, label, std::int32_t()); });
    });
  }

  Binary& binary_;
  const Range whole_;
  const std::uint64_t room_end_;  // where the next function starts
  ring::Patch patch_{};
  std::set<std::uint64_t> addresses_;
  bool has_computed_jump_ = false;
};

}  // namespace

// Decoding all of a large program would take seconds, so every byte is taken for an opcode.
Patcher::Patcher(Binary& binary)
    : binary_(binary),
      far_targets_(binary.stated_addresses()),
      refusal_of_all_(refusal_of_all_in(binary)) {
  constexpr std::uint64_t kLongestStart = 4 + kJumpSize;
  for (const Elf64_Phdr& segment : binary.head().segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const Bytes code = binary.bytes_at(segment.p_vaddr);
    std::vector<bool> is_near_start(code.size() + kLongestStart);
    for (const Function& function : binary.functions()) {
      if (const std::uint64_t at = function.address - segment.p_vaddr; at < code.size())
        std::fill_n(is_near_start.begin() + std::ptrdiff_t(at) + 1, kLongestStart - 1, true);
    }
    for (std::size_t at = 2; at + 4 <= code.size(); ++at) {
      if (!precedes_distance(code[at - 2], code[at - 1])) continue;
      const std::uint64_t target = at + 4 + load<std::int32_t>(&code[at]);
      if (target < code.size() && is_near_start[target])
        far_targets_.push_back(segment.p_vaddr + target);
    }
  }
  std::ranges::sort(far_targets_);
}

std::variant<ring::Patch, Refusal> Patcher::patch_for(const Function& function) {
  if (!refusal_of_all_.empty()) return refusal_of_all_;
  if (function.is_indirect) return "only chooses among several versions, as the program loads";
  const Rule rule = binary_.unwind_table().rule_at(function.address);
  const std::optional<Range> described = binary_.unwind_table().function_at(function.address);
  if (rule.kind == Rule::Kind::none || !described)
    return "has no unwind information, so it may not be entered by a call";
  if (rule.kind != Rule::Kind::call || rule.cfa.base != Formula::Base::sp || rule.cfa.loads ||
      rule.cfa.offset != kWord || !rule.pc.is_saved_in_frame() || rule.pc.offset != -kWord) {
    return "is not entered by a call";
  }
  return Examination(binary_, function, *described).run(far_targets_);
}

}  // namespace weft::functions

#else

namespace weft::functions {

Patcher::Patcher(Binary& binary)
    : binary_(binary), refusal_of_all_("is for arm64, and weft patches only x86-64 code") {}

std::variant<ring::Patch, Refusal> Patcher::patch_for(const Function& /*function*/) {
  return refusal_of_all_;
}

}  // namespace weft::functions

#endif
