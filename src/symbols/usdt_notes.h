#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The USDT probes of a program or a library, from the notes that <sys/sdt.h> leaves.
namespace weft::symbols {

struct UsdtSite {
  std::string provider;
  std::string name;
  std::uint64_t offset = 0;            // in the file
  std::uint64_t semaphore = 0;         // likewise; 0 for none
  std::vector<std::string> arguments;  // each a size and an assembler's operand: "-4@8(%rbp)"
};

// None if the file has none, or is not for this machine.
std::vector<UsdtSite> read_usdt_sites(int fd);

}  // namespace weft::symbols
