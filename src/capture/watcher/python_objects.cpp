#include "capture/watcher/python_objects.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "capture/watcher/thread_files.h"

namespace weft {
namespace {

constexpr std::uint64_t kLongestPythonText = 1024;
constexpr std::uint64_t kLongestPythonBytes = 1 << 18;

void append_code_point(std::string& text, std::uint32_t point) {
  if (point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) point = 0xfffd;
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | point >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
}

}  // namespace

void PythonObjects::copy(std::uint64_t address, void* into, std::size_t size) {
  for (auto* next = static_cast<std::uint8_t*>(into); size != 0;) {
    const std::size_t skipped = address % kBlockSize;
    const std::size_t part = std::min(size, kBlockSize - skipped);
    const auto [block, is_new] = blocks_.try_emplace(address - skipped);
    if (is_new) read_memory(tid_, block->first, block->second.data(), kBlockSize);
    std::memcpy(next, block->second.data() + skipped, part);
    next += part;
    address += part;
    size -= part;
  }
}

std::string PythonObjects::c_string(std::uint64_t address) {
  std::string text(kLongestPythonText, '\0');
  copy(address, text.data(), text.size());
  return text.substr(0, text.find('\0'));
}

std::string PythonObjects::text(std::uint64_t object) {
  const auto state = at<std::uint32_t>(object + layout_.text_state);
  if ((state & layout_.text_is_compact) == 0 || layout_.text_kind == 0) return "";
  const std::uint32_t width = (state & layout_.text_kind) >> std::countr_zero(layout_.text_kind);
  if (width > sizeof(std::uint32_t)) return "";
  const bool is_ascii = (state & layout_.text_is_ascii) != 0;
  const std::uint64_t data =
      object + (is_ascii ? layout_.text_ascii_data : layout_.text_compact_data);
  const std::uint64_t length = std::min(at(object + layout_.text_length), kLongestPythonText);
  std::string text;
  for (std::uint64_t i = 0; i < length; ++i) {
    std::uint32_t point = 0;
    copy(data + i * width, &point, width);
    append_code_point(text, point);
  }
  return text;
}

std::string PythonObjects::bytes(std::uint64_t object) {
  std::string bytes(std::min(at(object + layout_.object_size), kLongestPythonBytes), '\0');
  bytes.resize(read_memory(tid_, object + layout_.bytes_data, bytes.data(), bytes.size()));
  return bytes;
}

// Only an entry's first byte has the top bit. The rest of that byte is the entry's form, and the
// number of instructions less one. The form says how the line differs from the entry before.
std::uint32_t python_line(std::string_view table, std::int32_t first_line,
                          std::uint64_t instruction) {
  constexpr unsigned kOneLine = 10, kNoColumns = 13, kLong = 14, kNoLocation = 15;
  std::int64_t line = first_line;
  for (std::size_t at = 0; at < table.size(); ++at) {
    const auto head = static_cast<std::uint8_t>(table[at]);
    if ((head & 0x80) == 0) continue;
    const unsigned form = head >> 3 & 15;
    if (form == kNoColumns || form == kLong) {
      std::int64_t number = 0;
      for (std::size_t i = 0; i < 6 && at + 1 + i < table.size(); ++i) {
        number |= std::int64_t{table[at + 1 + i] & 0x3f} << 6 * i;
        if ((table[at + 1 + i] & 0x40) == 0) break;
      }
      line += number % 2 != 0 ? -(number / 2) : number / 2;
    } else if (form >= kOneLine && form < kNoColumns) {
      line += form - kOneLine;
    }
    const unsigned count = (head & 7) + 1;
    if (instruction < count)
      return form == kNoLocation ? 0 : std::clamp<std::int64_t>(line, 0, INT32_MAX);
    instruction -= count;
  }
  return 0;
}

}  // namespace weft
