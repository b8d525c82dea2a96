#include "ftrace/symbols.h"

#include <algorithm>
#include <charconv>

#include "base/file.h"
#include "base/text.h"
#include "ftrace/instance.h"

namespace weft::ftrace {

std::string read_kallsyms() {
  return try_read_file("/proc/kallsyms").value_or("");
}

std::string read_printk_formats() {
  return try_read_file(Instance().path("printk_formats")).value_or("");
}

SymbolSieve::SymbolSieve(std::string kallsyms, std::string printk_formats)
    : kallsyms_(std::move(kallsyms)),
      printk_formats_(std::move(printk_formats)),
      symbols_(index(kallsyms_)),
      strings_(index(printk_formats_)) {}

// Of several names for one address only the first stays, so that every reader prints the same.
std::vector<SymbolSieve::Line> SymbolSieve::index(std::string_view text) {
  std::vector<Line> lines;
  for (const std::string_view line : split(text, '\n')) {
    std::uint64_t address = 0;
    const char* digits = line.data() + (line.starts_with("0x") ? 2 : 0);
    const char* end = std::from_chars(digits, line.end(), address, 16).ptr;
    // Readers skip absolute symbols and arm64's "$x" markers, so these cannot end a function.
    const std::string_view rest(end, line.end());
    const bool skipped = rest.size() < 4 || rest[1] == 'A' || rest[1] == 'a' || rest[3] == '$';
    if (address >= kKernelHalf && !skipped) lines.push_back({address, line});
  }
  std::stable_sort(lines.begin(), lines.end(),
                   [](const Line& a, const Line& b) { return a.address < b.address; });
  const auto same = [](const Line& a, const Line& b) { return a.address == b.address; };
  lines.erase(std::unique(lines.begin(), lines.end(), same), lines.end());
  return lines;
}

void SymbolSieve::mark(std::uint64_t address) {
  const auto first_after = [address](std::vector<Line>& lines) {
    return std::partition_point(lines.begin(), lines.end(),
                                [address](const Line& line) { return line.address <= address; });
  };
  // A symbol ends where the next begins, so a reader needs both.
  if (const auto next = first_after(symbols_); next != symbols_.begin()) {
    next[-1].needed = true;
    if (next != symbols_.end()) next->needed = true;
  }
  if (const auto next = first_after(strings_); next != strings_.begin()) {
    next[-1].needed |= next[-1].address == address;
  }
}

std::string SymbolSieve::needed_lines(const std::vector<Line>& lines) {
  std::string text;
  for (const Line& line : lines) {
    if (line.needed) text.append(line.text).push_back('\n');
  }
  return text;
}

}  // namespace weft::ftrace
