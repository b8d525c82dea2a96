#if defined(__x86_64__)

#include "functions/trampoline.h"

#include <algorithm>
#include <utility>

namespace weft::functions {
namespace {

using ring::Trampoline;

class Assembler {
 public:
  explicit Assembler(ring::Patch& patch) : patch_(patch) {
    patch.trampoline.magic = Trampoline::kMagic;
    std::ranges::fill(patch.trampoline.code, kBreakpoint);
    stand_for(patch.address);
    add_own({0xff, 0x35}, offsetof(Trampoline, patch));  // push
    stand_for(patch.address, 1);
    add_own({0xff, 0x25}, offsetof(Trampoline, entry));  // jmp
  }

  bool is_sound() const { return is_sound_; }

  void move(const Instruction& one) {
    stand_for(one.address);
    const bool is_call = one.is(ZYDIS_MNEMONIC_CALL);
    const std::uint8_t opcode = one.form.opcode;
    if (is_call) push_return_address(one);
    if (const std::optional<std::uint64_t> target = one.target()) {
      const bool is_conditional = one.form.meta.category == ZYDIS_CATEGORY_COND_BR &&
                                  (opcode >> 4 == 0x7 || opcode >> 4 == 0x8);
      is_sound_ &= is_call || is_conditional || one.is(ZYDIS_MNEMONIC_JMP);
      if (!is_conditional) return jump(*target);
      return add_to({0x0f, static_cast<std::uint8_t>(0x80 | (opcode & 0xf))}, *target);
    }
    const std::size_t start = size_;
    add(one.bytes);
    if (const std::optional<std::uint64_t> referent = one.referent()) {
      is_sound_ &= one.form.address_width == 64;
      set_distance(start + one.form.raw.disp.offset, *referent);
    }
    if (is_call) make_jump_of(one, start);
  }

  void go_on_at(std::uint64_t address) {
    stand_for(address);
    jump(address);
  }

 private:
  static constexpr std::uint8_t kBreakpoint = 0xcc;
  using Opcode = std::initializer_list<std::uint8_t>;

  void stand_for(std::uint64_t address, int pushed = 0) {
    origin_.offset = (address - patch_.address) & 31;
    origin_.pushed = pushed & 7;
  }

  void add(Bytes bytes) {
    is_sound_ &= size_ + bytes.size() <= sizeof patch_.trampoline.code;
    if (!is_sound_) return;
    std::ranges::copy(bytes, patch_.trampoline.code + size_);
    std::fill_n(patch_.trampoline.origins + size_, bytes.size(), origin_);
    size_ += bytes.size();
  }
  void add(Opcode bytes) { add(Bytes(bytes)); }

  // These two add an instruction that ends in a distance: to a member, or to the file.
  void add_own(Opcode opcode, std::size_t offset) {
    add(opcode);
    add({static_cast<std::uint8_t>(offset - (size_ + 4)), 0, 0, 0});
  }
  void add_to(Opcode opcode, std::uint64_t target) {
    add(opcode);
    add({0, 0, 0, 0});
    set_distance(size_ - 4, target);
  }

  // In the last instruction. The library keeps a trampoline in reach of the file, and no further.
  void set_distance(std::size_t at, std::uint64_t target) {
    const auto distance = static_cast<std::int64_t>(target - (patch_.address + size_));
    is_sound_ &= std::in_range<std::int32_t>(distance) &&
                 patch_.distance_count < std::size(patch_.distances_at);
    if (!is_sound_) return;
    store(patch_.trampoline.code + at, static_cast<std::int32_t>(distance));
    patch_.distances_at[patch_.distance_count++] = static_cast<std::uint8_t>(at);
  }

  void jump(std::uint64_t target) { add_to({0xe9}, target); }

  // The callee returns to the function itself, so that its frame unwinds and catches as ever.
  void push_return_address(const Instruction& call) {
    add({0x50});  // push %rax
    stand_for(call.address, 1);
    add({0x50});
    stand_for(call.address, 2);
    add_to({0x48, 0x8d, 0x05}, call.next());  // lea to %rax
    add({0x48, 0x89, 0x44, 0x24, 0x08});      // mov %rax, 8(%rsp)
    add({0x58});                              // pop %rax
    stand_for(call.address, 1);
  }

  // An indirect call and jump differ in one field.
  void make_jump_of(const Instruction& call, std::size_t start) {
    constexpr int kNearCall = 2, kNearJump = 4;
    const ZydisDecodedOperand& operand = call.operands()[0];
    is_sound_ &=
        call.form.raw.modrm.reg == kNearCall &&
        (operand.type == ZYDIS_OPERAND_TYPE_MEMORY ? operand.mem.base : operand.reg.value) !=
            ZYDIS_REGISTER_RSP;
    if (is_sound_)
      patch_.trampoline.code[start + call.form.raw.modrm.offset] += (kNearJump - kNearCall) << 3;
  }

  ring::Patch& patch_;
  std::size_t size_ = 0;
  Trampoline::Origin origin_{};
  bool is_sound_ = true;
};

}  // namespace

bool make_trampoline(ring::Patch& patch, std::span<const Instruction> moved) {
  Assembler assembler(patch);
  for (const Instruction& one : moved) assembler.move(one);
  if (!moved.back().is_last() && !moved.back().is(ZYDIS_MNEMONIC_CALL))
    assembler.go_on_at(moved.back().next());
  return assembler.is_sound();
}

}  // namespace weft::functions

#endif
