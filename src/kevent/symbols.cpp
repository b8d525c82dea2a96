#include "kevent/symbols.h"

#include <algorithm>
#include <charconv>

#include "base/lines.h"

namespace weft::kevent {
namespace {

// Calls `take` with the address that starts each line, and the rest of that line.
template <class Take>
void for_addressed_lines(std::string_view text, Take take) {
  while (!text.empty()) {
    std::string_view line = take_line(text);
    if (line.starts_with("0x")) line.remove_prefix(2);
    std::uint64_t address = 0;
    const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), address, 16);
    if (error == std::errc()) take(address, line.substr(end - line.data()));
  }
}

}  // namespace

Symbols::Symbols(std::string kallsyms) : text_(std::move(kallsyms)) {
  for_addressed_lines(text_, [&](std::uint64_t address, std::string_view rest) {
    // " T name", then perhaps a tab and a module. Absolute symbols and Arm's "$x" name no code.
    if (rest.size() < 4 || rest[1] == 'A' || rest[1] == 'a' || rest[3] == '$') return;
    rest = rest.substr(3, rest.find('\t', 3) - 3);
    symbols_.push_back({address, rest.substr(0, rest.find(' '))});
  });
  // Which of several names for one address trace-cmd shows follows from this order, in which later
  // lines come first, and from the bisection in find().
  const auto by_address = [](const Symbol& a, const Symbol& b) { return a.address < b.address; };
  if (!std::is_sorted(symbols_.begin(), symbols_.end(), by_address)) {
    std::stable_sort(symbols_.begin(), symbols_.end(), by_address);
  }
  for (auto run = symbols_.begin(); run != symbols_.end();) {
    const auto end = std::find_if(run, symbols_.end(),
                                  [&](const Symbol& s) { return s.address != run->address; });
    std::reverse(run, end);
    run = end;
  }
}

int Symbols::compare(std::uint64_t address, std::size_t index) const {
  const std::uint64_t start = symbols_[index].address;
  if (address <= start) return address == start ? 0 : -1;
  return index + 1 < symbols_.size() && address < symbols_[index + 1].address ? 0 : 1;
}

const Symbol* Symbols::find(std::uint64_t address) const {
  const auto hint_for = [&](std::size_t index) {
    return static_cast<std::uint32_t>(2 * index + (symbols_[index].address == address));
  };
  std::atomic<std::uint32_t>& slot = hints_[address * 0x9e3779b97f4a7c15 >> (64 - kHintBits)];
  const std::uint32_t hint = slot.load(std::memory_order_relaxed);
  if (hint != 0 && compare(address, hint / 2) == 0 && hint == hint_for(hint / 2))
    return &symbols_[hint / 2];

  for (std::size_t low = 0, high = symbols_.size(); low < high;) {
    const std::size_t middle = (low + high) / 2;
    const int order = compare(address, middle);
    if (order == 0) {
      slot.store(hint_for(middle), std::memory_order_relaxed);
      return &symbols_[middle];
    }
    if (order < 0) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return nullptr;
}

std::uint64_t Symbols::address_of(std::string_view name) const {
  for (const Symbol& symbol : symbols_) {
    if (symbol.name == name) return symbol.address;
  }
  return 0;
}

ConstantStrings::ConstantStrings(std::string printk_formats) : text_(std::move(printk_formats)) {
  for_addressed_lines(text_, [&](std::uint64_t address, std::string_view rest) {
    if (!rest.starts_with(" : ")) return;
    rest.remove_prefix(3);
    if (rest.starts_with('"')) rest.remove_prefix(1);
    if (rest.ends_with('"')) rest.remove_suffix(1);
    if (rest.ends_with("\\n")) rest.remove_suffix(2);
    strings_[address] = rest;
  });
}

std::optional<std::string_view> ConstantStrings::find(std::uint64_t address) const {
  const auto found = strings_.find(address);
  return found == strings_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace weft::kevent
