#pragma once

#include <memory>
#include <string>

#include "base/text_buffer.h"
#include "timeline/reader.h"

namespace weft {

enum class OutputFormat : std::uint8_t { text, babeltrace, json };

struct PrintOptions {
  OutputFormat format = OutputFormat::text;
  bool wall = false;
  bool terminal = false;  // escape the control characters that the peers' formats leave raw
  bool colour = false;

  // Of the text format.
  BodyStyle body = BodyStyle::plugins;
  bool latency = false;
  bool nanoseconds = false;
  bool differences = false;
};

// The text of some events.
struct Printed {
  TextBuffer lines;
  std::string warnings;  // for stderr
};

// Turns events into lines. A printer serves one thread, and takes chunks in any order.
class Printer {
 public:
  virtual ~Printer() = default;

  // What comes before the first event.
  virtual void print_heading(Printed& /*out*/) {}
  virtual void print(const Chunk& chunk, Printed& out) = 0;
};

// `timeline` must outlive the printer.
std::unique_ptr<Printer> make_printer(const Timeline& timeline, const PrintOptions& options);

// What a Reader must find out for such a printer.
Authors authors_for(const Timeline& timeline, const PrintOptions& options);

}  // namespace weft
