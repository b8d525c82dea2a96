#include "kevent/printk.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "kevent/conversion.h"

namespace weft::kevent {
namespace {

// As vbin_printf() packs them: a number is aligned to its size, but to 4 bytes at most, and a
// string is not aligned. What is missing reads as 0 or as empty.
class Arguments {
 public:
  Arguments(Bytes bytes, std::endian order) : bytes_(bytes), order_(order) {}

  std::uint64_t number(std::uint32_t size) {
    const std::size_t alignment = std::min(size, 4u);
    const std::size_t start = (at_ + alignment - 1) / alignment * alignment;
    at_ = start + size;
    return at_ <= bytes_.size() ? FormatField::load_bits(&bytes_[start], size, order_) : 0;
  }

  std::string_view text() {
    std::string_view rest = as_text(bytes_).substr(std::min(at_, bytes_.size()));
    rest = rest.substr(0, rest.find('\0'));
    at_ += rest.size() + 1;
    return rest;
  }

  bool has_text_next() const { return at_ < bytes_.size() && std::isprint(bytes_[at_]) != 0; }

 private:
  Bytes bytes_;
  std::endian order_;
  std::size_t at_ = 0;
};

bool is_alphanumeric(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0;
}

// Since Linux 4.17, what a pointer points to is formatted when it is recorded.
bool may_be_preformatted(const Conversion& conversion, std::string_view rest) {
  if (conversion.shows_bytes()) return true;
  if (rest.empty() || !is_alphanumeric(rest[0])) return false;
  if (conversion.extension.empty()) return rest[0] != 'x' && rest[0] != 'K' && rest[0] != 'e';
  return conversion.extension == "f" && rest[0] == 'w';
}

}  // namespace

void write_printk(std::uint64_t format_address, Bytes arguments, const Kernel& kernel,
                  TextBuffer& out) {
  const std::optional<std::string_view> found = kernel.strings().find(format_address);
  if (!found) return out.append(fmt::format("(NO FORMAT FOUND at {:x})\n", format_address));
  std::string_view format = *found;
  Arguments next(arguments, kernel.abi.order);
  while (std::optional<Conversion> conversion = next_conversion(format, out)) {
    if (conversion->width_is_argument) conversion->set_width(next.number(4));
    if (conversion->precision_is_argument) conversion->set_precision(next.number(4));
    const char letter = conversion->letter;
    if (letter == 's') {
      write_text(*conversion, next.text(), out);
    } else if (letter == 'p' && may_be_preformatted(*conversion, format) && next.has_text_next()) {
      out.append(next.text());
      while (!format.empty() && is_alphanumeric(format[0])) format.remove_prefix(1);
    } else if (letter == 'p' || letter == 'c' || conversion->is_integer()) {
      const std::uint32_t size = letter == 'c'                          ? 1
                                 : letter == 'p' || conversion->is_long ? kernel.abi.long_size
                                                                        : conversion->size;
      write_number(*conversion, next.number(size), kernel, out);
    } else {
      return;  // as the kernel does
    }
  }
}

}  // namespace weft::kevent
