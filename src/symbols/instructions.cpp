#include "symbols/instructions.h"

namespace weft::symbols {

#ifdef __aarch64__

namespace {

std::int64_t signed_field(std::uint32_t word, int lowest, int bits) {
  return static_cast<std::int32_t>(word << (32 - lowest - bits)) >> (32 - bits);
}

}  // namespace

std::vector<Branch> calls_ending(Bytes code, std::uint64_t address) {
  if (code.size() < 4) return {};
  const std::uint64_t next = address + code.size();
  const auto word = load<std::uint32_t>(code.last(4).data());
  if (word >> 26 == 0x25)  // bl
    return {{Branch::Kind::direct, next - 4 + signed_field(word, 0, 26) * 4, next}};
  if ((word & 0xfefff000) == 0xd63f0000)  // blr, with or without authentication
    return {{Branch::Kind::computed, 0, next}};
  return {};
}

std::vector<Branch> jumps_in(Bytes code, std::uint64_t address) {
  std::vector<Branch> jumps;
  for (std::size_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto word = load<std::uint32_t>(&code[at]);
    const std::uint64_t here = address + at;
    if (word >> 26 == 0x05)  // b
      jumps.push_back({Branch::Kind::direct, here + signed_field(word, 0, 26) * 4, here + 4});
    if ((word & 0xfefff000) == 0xd61f0000)  // br
      jumps.push_back({Branch::Kind::computed, 0, here + 4});
  }
  return jumps;
}

std::optional<std::uint64_t> word_of_stub(Bytes code, std::uint64_t address) {
  if (code.size() < 12) return std::nullopt;
  const std::size_t at = load<std::uint32_t>(code.data()) == 0xd503245f ? 4 : 0;  // bti c
  const auto page = load<std::uint32_t>(&code[at]);
  const auto fetch = load<std::uint32_t>(&code[at + 4]);
  // adrp x16, PAGE; ldr x17, [x16, OFFSET]
  if ((page & 0x9f00001f) != 0x90000010 || (fetch & 0xffc003ff) != 0xf9400211) return std::nullopt;
  const std::int64_t pages = signed_field(page, 5, 19) * 4 + (page >> 29 & 3);
  return ((address + at) & ~0xfffUL) + pages * 4096 + (fetch >> 10 & 0xfff) * 8UL;
}

std::uint64_t reserved_by_prologue(Bytes /*code*/) {
  return 0;
}

std::uint64_t plain_address(std::uint64_t address) {
  // xpaclri knows the kernel's size of addresses, and does nothing on a CPU without the feature.
  asm("mov x30, %0\n hint #7\n mov %0, x30" : "+r"(address) : : "x30");
  return address;
}

#else

namespace {

// The length of the instruction 0xff with that operation in its ModRM byte, or 0 if it is not one.
std::size_t indirect_length(Bytes code, int operation) {
  if (code.size() < 2 || code[0] != 0xff || (code[1] >> 3 & 7) != operation) return 0;
  const int mode = code[1] >> 6, operand = code[1] & 7;
  if (mode == 3) return 2;
  const bool has_index = operand == 4;
  if (has_index && code.size() < 3) return 0;
  const int base = has_index ? code[2] & 7 : operand;
  const std::size_t displacement = mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
  return (has_index ? 3 : 2) + displacement;
}

// The instruction is all of `code`, and ends in a 32-bit displacement.
Branch relative(Branch::Kind kind, Bytes code, std::uint64_t next) {
  return {kind, next + load<std::int32_t>(code.last(4).data()), next};
}

}  // namespace

std::vector<Branch> calls_ending(Bytes code, std::uint64_t address) {
  std::vector<Branch> calls;
  const std::uint64_t next = address + code.size();
  if (code.size() >= 5 && code.last(5)[0] == 0xe8)
    calls.push_back(relative(Branch::Kind::direct, code, next));
  for (std::size_t length = 2; length <= std::min<std::size_t>(7, code.size()); ++length) {
    if (indirect_length(code.last(length), 2) != length) continue;
    calls.push_back(code.last(length)[1] == 0x15 ? relative(Branch::Kind::by_word, code, next)
                                                 : Branch{Branch::Kind::computed, 0, next});
  }
  return calls;
}

std::vector<Branch> jumps_in(Bytes code, std::uint64_t address) {
  std::vector<Branch> jumps;
  for (; code.size() >= 2; code = code.subspan(1), ++address) {
    const std::size_t length = code[0] == 0xe9 ? 5 : code[0] == 0x0f && code[1] >> 4 == 8 ? 6 : 0;
    if (length != 0 && length <= code.size()) {
      jumps.push_back(relative(Branch::Kind::direct, code.first(length), address + length));
    } else if (code[0] == 0xeb) {
      jumps.push_back(
          {Branch::Kind::direct, address + 2 + static_cast<std::int8_t>(code[1]), address + 2});
    } else if (const std::size_t indirect = indirect_length(code, 4)) {
      jumps.push_back({Branch::Kind::computed, 0, address + indirect});
    }
  }
  return jumps;
}

std::optional<std::uint64_t> word_of_stub(Bytes code, std::uint64_t address) {
  const std::string_view text = as_text(code);
  std::size_t at = 0;
  if (text.starts_with("\xf3\x0f\x1e\xfa")) at += 4;                          // endbr64
  if (text.substr(at).starts_with("\x41\xbb") && text.size() >= 10) at += 6;  // mold's mov to r11d
  if (text.substr(at).starts_with('\xf2')) ++at;                              // bnd
  if (text.size() < at + 6 || !text.substr(at).starts_with("\xff\x25")) return std::nullopt;
  return relative(Branch::Kind::by_word, code.first(at + 6), address + at + 6).target;
}

std::uint64_t reserved_by_prologue(Bytes code) {
  constexpr std::uint64_t kProbed = 4096;  // -fstack-clash-protection takes that much at a time
  std::uint64_t reserved = 0;
  for (; code.size() >= 4; code = code.subspan(1)) {
    const std::string_view text = as_text(code);
    if (text.starts_with("\x48\x83\xec") && code[3] < 128) return reserved + code[3];
    if (text.starts_with("\x48\x83\xc4\x80")) return reserved + 128;  // add $-128
    if (!text.starts_with("\x48\x81\xec") || code.size() < 7) continue;
    const auto bytes = load<std::uint32_t>(&code[3]);
    reserved += bytes;
    if (bytes != kProbed) break;
  }
  return reserved;
}

std::uint64_t plain_address(std::uint64_t address) {
  return address;
}

#endif

}  // namespace weft::symbols
