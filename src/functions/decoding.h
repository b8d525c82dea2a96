#pragma once

#include <Zydis/Zydis.h>

#include <optional>
#include <span>

#include "functions/binary.h"

namespace weft::functions {

// One x86-64 instruction of a Binary.
struct Instruction {
  static std::optional<Instruction> at(Binary& binary, std::uint64_t address) {
    static const ZydisDecoder decoder = [] {
      ZydisDecoder made;
      ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
      return made;
    }();
    const Bytes code = binary.bytes_at(address);
    std::optional<Instruction> one(std::in_place);
    if (code.empty() || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(),
                                                             &one->form, one->all_operands))) {
      return std::nullopt;
    }
    one->address = address;
    one->bytes = code.first(one->form.length);
    return one;
  }

  std::uint64_t next() const { return address + bytes.size(); }
  std::span<const ZydisDecodedOperand> operands() const {
    return {all_operands, form.operand_count_visible};
  }
  bool is(ZydisMnemonic mnemonic) const { return form.mnemonic == mnemonic; }
  // Whether nothing goes on at next() after it.
  bool is_last() const {
    return is(ZYDIS_MNEMONIC_JMP) || is(ZYDIS_MNEMONIC_RET) || is(ZYDIS_MNEMONIC_UD2) ||
           is(ZYDIS_MNEMONIC_HLT);
  }
  // Of a direct jump or call.
  std::optional<std::uint64_t> target() const {
    if (form.raw.imm[0].is_relative == 0) return std::nullopt;
    return next() + form.raw.imm[0].value.s;
  }
  // The address that it gives relative to itself.
  std::optional<std::uint64_t> referent() const {
    if ((form.attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0 || target()) return std::nullopt;
    return next() + form.raw.disp.value;
  }

  std::uint64_t address;
  Bytes bytes;
  ZydisDecodedInstruction form;
  ZydisDecodedOperand all_operands[ZYDIS_MAX_OPERAND_COUNT];
};

}  // namespace weft::functions
