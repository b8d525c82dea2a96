#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ftrace {

// Of the running kernel. Each is empty if it cannot be read.
std::string read_kallsyms();
std::string read_printk_formats();

// Cuts /proc/kallsyms and printk_formats down to the lines that some addresses need.
class SymbolSieve {
 public:
  SymbolSieve(std::string kallsyms, std::string printk_formats);
  SymbolSieve(const SymbolSieve&) = delete;

  // False if the kernel hides its addresses from this user.
  bool has_symbols() const { return !symbols_.empty(); }

  // Any word will do: one that is no kernel address is ignored.
  void need(std::uint64_t address) {
    std::uint64_t& recent = recent_[address * 0x9e3779b97f4a7c15 >> 52];
    if (address < kKernelHalf || recent == address) return;
    recent = address;
    mark(address);
  }

  std::string kallsyms() const { return needed_lines(symbols_); }
  std::string printk_formats() const { return needed_lines(strings_); }

 private:
  static constexpr std::uint64_t kKernelHalf = std::uint64_t{1} << (8 * sizeof(long) - 1);

  struct Line {
    std::uint64_t address;
    std::string_view text;
    bool needed = false;
  };

  static std::vector<Line> index(std::string_view text);
  static std::string needed_lines(const std::vector<Line>& lines);
  void mark(std::uint64_t address);

  std::string kallsyms_;
  std::string printk_formats_;
  std::vector<Line> symbols_;  // by address, one for each
  std::vector<Line> strings_;
  std::array<std::uint64_t, 4096> recent_{};
};

}  // namespace weft::ftrace
