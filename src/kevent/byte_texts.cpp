#include "kevent/byte_texts.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace weft::kevent {
namespace {

bool has(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

void write_mac(std::string_view extension, Bytes bytes, TextBuffer& out) {
  std::array<std::uint8_t, 6> mac;
  if (bytes.size() < mac.size()) return out.append("INVALIDMAC");
  std::copy_n(bytes.begin(), mac.size(), mac.begin());
  if (has(extension, 'R')) std::reverse(mac.begin(), mac.end());
  write_hex_bytes(mac, extension[0] == 'm' ? "" : has(extension, 'F') ? "-" : ":", out);
}

void write_ipv4(std::string_view extension, Bytes bytes, std::endian order, TextBuffer& out) {
  if (bytes.size() < 4) return out.append("INVALIDIPv4");
  const bool reversed =
      has(extension, 'l') || (has(extension, 'h') && order == std::endian::little);
  for (int i = 0; i < 4; ++i) {
    if (i != 0) out.append('.');
    const std::uint8_t part = bytes[reversed ? 3 - i : i];
    char* at = out.reserve(kNumberRoom);
    out.commit(extension[0] == 'i' ? put_digits(at, part, 3) : put_unsigned(at, part));
  }
}

// RFC 5952: the first longest run of zero groups becomes "::".
void write_short_ipv6(Bytes bytes, TextBuffer& out) {
  const auto group = [&](int i) { return load<std::uint16_t>(&bytes[2 * i], std::endian::big); };
  const bool is_mapped =
      load<std::uint64_t>(bytes.data()) == 0 && group(4) == 0 && group(5) == 0xffff;
  const bool is_isatap = (group(4) | 0x200) == 0x200 && group(5) == 0x5efe;
  const int groups = is_mapped || is_isatap ? 6 : 8;
  int gap = -1;
  int gap_size = 1;
  for (int i = 0, run = 0; i < groups; ++i) {
    run = group(i) == 0 ? run + 1 : 0;
    if (run > gap_size) gap = i + 1 - (gap_size = run);
  }
  bool needs_colon = false;
  for (int i = 0; i < groups; i += i == gap ? gap_size : 1) {
    out.append(i == gap ? "::" : needs_colon ? ":" : "");
    needs_colon = i != gap;
    if (i != gap) out.append_hex(group(i));
  }
  if (groups == 8) return;
  if (needs_colon) out.append(':');
  write_ipv4("I", bytes.subspan(12), std::endian::big, out);
}

void write_ipv6(std::string_view extension, Bytes bytes, TextBuffer& out) {
  if (bytes.size() < 16) return out.append("INVALIDIPv6");
  if (extension[0] == 'I' && has(extension, 'c')) return write_short_ipv6(bytes, out);
  for (std::size_t i = 0; i < 16; i += 2) {
    if (i != 0 && extension[0] == 'I') out.append(':');
    write_hex_bytes(bytes.subspan(i, 2), "", out);
  }
}

void write_socket_address(std::string_view extension, Bytes bytes, std::endian order,
                          TextBuffer& out) {
  if (bytes.size() < 8) return;
  const auto family = load<std::uint16_t>(bytes.data(), order);
  const bool with_port = extension[0] == 'I' && has(extension, 'p');
  if (family == AF_INET) {
    write_ipv4(extension, bytes.subspan(4), order, out);
  } else if (family == AF_INET6) {
    out.append(with_port, '[');
    write_ipv6(extension, bytes.subspan(8), out);
    out.append(with_port, ']');
  } else {
    return;
  }
  if (with_port) out.append(fmt::format(":{}", load<std::uint16_t>(&bytes[2], std::endian::big)));
}

void write_uuid(std::string_view extension, Bytes bytes, TextBuffer& out) {
  std::array<std::uint8_t, 16> uuid;
  if (bytes.size() < uuid.size()) return out.append("INVALIDUUID");
  std::copy_n(bytes.begin(), uuid.size(), uuid.begin());
  std::size_t start = 0;
  for (const std::size_t end : {4, 6, 8, 10, 16}) {
    if (end <= 8 && (has(extension, 'l') || has(extension, 'L')))
      std::reverse(&uuid[start], &uuid[end]);
    out.append(start != 0, '-');
    write_hex_bytes(Bytes(uuid).subspan(start, end - start), "", out,
                    has(extension, 'L') || has(extension, 'B'));
    start = end;
  }
}

// A SCSI command's fields are big-endian; what is missing reads as 0.
struct ScsiCommand {
  Bytes bytes;

  std::uint64_t at(std::size_t offset, std::size_t size = 1) const {
    std::uint64_t value = 0;
    for (std::size_t i = offset; i < offset + size; ++i)
      value = value << 8 | (i < bytes.size() ? bytes[i] : 0);
    return value;
  }

  std::string transfer(std::size_t address_size, std::size_t length_at, std::size_t length_size,
                       bool same = false) const {
    return fmt::format("lba={} txlen={} protect={}{}", at(2, address_size),
                       at(length_at, length_size), at(1) >> 5, unmap(same, 1));
  }

  std::string unmap(bool is_write_same, std::size_t flags_at) const {
    return is_write_same ? fmt::format(" unmap={}", at(flags_at) >> 3 & 1) : "";
  }

  std::string variable_length() const {
    const std::uint64_t action = at(8, 2);
    const char* name = action == 9    ? "READ"
                       : action == 10 ? "VERIFY"
                       : action == 11 ? "WRITE"
                       : action == 13 ? "WRITE_SAME"
                                      : nullptr;
    if (name == nullptr) return "-";
    return fmt::format("{}_32 lba={} txlen={} protect={} ei_lbrt={}{}", name, at(12, 8), at(28, 4),
                       at(10) >> 5, at(20, 4), unmap(action == 13, 10));
  }

  std::string service_action() const {
    const std::uint64_t action = at(1) & 0x1f;
    if (action != 0x10 && action != 0x12) return "UNKNOWN";
    return fmt::format("{} lba={} alloc_len={}",
                       action == 0x10 ? "READ_CAPACITY_16" : "GET_LBA_STATUS", at(2, 8), at(10, 4));
  }

  std::string text() const {
    // clang-format off
    switch (at(0)) {
      case 0x08: case 0x0a: return fmt::format("lba={} txlen={}", at(1, 3) & 0x1fffff, at(4));
      case 0x28: case 0x2a: case 0x2f: case 0x41: return transfer(4, 7, 2, at(0) == 0x41);
      case 0xa8: case 0xaa: case 0xaf: return transfer(4, 6, 4);
      case 0x88: case 0x8a: case 0x8f: case 0x93: return transfer(8, 10, 4, at(0) == 0x93);
      case 0x42: return fmt::format("regions={}", static_cast<std::uint32_t>(at(7, 2) - 8) / 16);
      case 0x9e: return service_action();
      case 0x7f: return variable_length();
      default: return "-";
    }
    // clang-format on
  }
};

}  // namespace

void write_pointed_bytes(const Conversion& conversion, Bytes bytes, std::endian order,
                         TextBuffer& out) {
  const std::string_view extension = conversion.extension;
  const char kind = extension[0];
  if (kind == 'M' || kind == 'm') return write_mac(extension, bytes, out);
  if (kind == 'U') return write_uuid(extension, bytes, out);
  if (kind == 'h') {
    const char* separator = extension == "hC"   ? ":"
                            : extension == "hD" ? "-"
                            : extension == "hN" ? ""
                                                : " ";
    return write_hex_bytes(bytes.first(std::min<std::size_t>(bytes.size(), conversion.width)),
                           separator, out);
  }
  if (has(extension, '4')) return write_ipv4(extension, bytes, order, out);
  if (has(extension, '6')) return write_ipv6(extension, bytes, out);
  if (has(extension, 'S')) return write_socket_address(extension, bytes, order, out);
}

void write_bitmask(Bytes bytes, std::endian order, TextBuffer& out) {
  for (std::size_t left = bytes.size(); left > 0; --left) {
    write_hex_bytes(bytes.subspan(order == std::endian::little ? left - 1 : bytes.size() - left, 1),
                    "", out);
    if (left % 4 == 1 && left > 1) out.append(',');
  }
}

void write_cpumask(Bytes bytes, Abi abi, TextBuffer& out) {
  const auto is_set = [&](std::size_t cpu) {
    const std::size_t byte = cpu / 8 ^ (abi.order == std::endian::big ? abi.long_size - 1 : 0);
    return byte < bytes.size() && (bytes[byte] >> cpu % 8 & 1) != 0;
  };
  bool is_first = true;
  for (std::size_t cpu = 0; cpu < 8 * bytes.size(); ++cpu) {
    if (!is_set(cpu)) continue;
    out.append(!std::exchange(is_first, false), ',');
    out.append_unsigned(cpu);
    if (!is_set(cpu + 1)) continue;
    while (is_set(cpu + 1)) ++cpu;
    out.append('-');
    out.append_unsigned(cpu);
  }
}

void write_array(Bytes bytes, std::uint32_t size, std::endian order, TextBuffer& out) {
  for (std::size_t at = 0; at + size <= bytes.size(); at += size) {
    out.append(at != 0, ' ');
    out.append_unsigned(FormatField::load_bits(&bytes[at], size, order));
  }
}

void write_scsi_command(Bytes command, TextBuffer& out) {
  out.append(ScsiCommand{command}.text());
}

void write_xen_hypercall(std::uint64_t number, TextBuffer& out) {
  static const std::vector<std::string_view> kNames = split(
      "set_trap_table,mmu_update,set_gdt,stack_switch,set_callbacks,fpu_taskswitch,sched_op_compat,"
      "dom0_op,set_debugreg,get_debugreg,update_descriptor,,memory_op,multicall,update_va_mapping,"
      "set_timer_op,event_channel_op_compat,xen_version,console_io,physdev_op_compat,"
      "grant_table_op,vm_assist,update_va_mapping_otherdomain,iret,vcpu_op,set_segment_base,"
      "mmuext_op,acm_op,nmi_op,sched_op,callback_op,xenoprof_op,event_channel_op,physdev_op,hvm_op,"
      ",,,,,,,,,,,,,arch_0,arch_1,arch_2,arch_3,arch_4,arch_5,arch_6,arch_7",
      ',');
  if (number < kNames.size() && !kNames[number].empty())
    out.append(fmt::format("({})", kNames[number]));
}

}  // namespace weft::kevent
