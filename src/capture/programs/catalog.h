#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "capture/segment/segment_file.h"

namespace weft {

// A kind of program event, checked, with names that are safe in TSDL.
struct Description {
  struct Field {
    std::string name;
    int type;  // a weft_type_, perhaps with ring::kTaggedText
    bool is_hex = false;
    std::optional<std::uint32_t> length;  // of an array or a padded text that has no count
    std::string labels;                   // for a ring::LabelReader

    bool operator==(const Field&) const = default;
  };
  char kind;  // the first letter of a site's text, or 'e' for a scoped span's end
  std::string name;
  std::vector<Field> fields;  // all that are stored: a span's id and a printf's format byte too
  std::string format;
  std::optional<std::uint8_t> level;
};

// The size of a scalar, or of a sequence's element; 0 if there is no such type.
std::uint32_t element_size(int type);
bool is_sequence(int type);
bool is_tagged_text(int type);

// Whether a Catalog could have made it.
bool is_valid(const Description& description);

// The recorder's own copy of the segment's descriptions.
class Catalog {
 public:
  // How to find an event's end: `fixed` bytes, and for each sequence its count and elements
  // followed by more fixed bytes.
  struct Shape {
    struct Sequence {
      std::uint32_t element_size;  // 0 for a text that has no count, and ends in a NUL
      std::uint32_t fixed_after;
    };
    bool known = false;
    std::uint32_t fixed = 0;
    std::vector<Sequence> sequences;

    // Moves `at` past the sequences of an event, or past `end`.
    void skip_sequences(const std::uint8_t* data, std::size_t& at, std::size_t end) const {
      for (const Sequence& sequence : sequences) {
        if (at > end) return;
        if (sequence.element_size == 0) [[unlikely]] {
          at += strnlen(reinterpret_cast<const char*>(data + at), end - at) + 1 +
                sequence.fixed_after;
          continue;
        }
        at += 2 + std::size_t{load<std::uint16_t>(data + at)} * sequence.element_size +
              sequence.fixed_after;
      }
    }
  };

  explicit Catalog(const SegmentFile& segment) : segment_(segment) {}

  // Copies the descriptions that are new and valid.
  void update();

  const std::vector<Shape>& shapes() const { return shapes_; }  // by id
  const std::map<std::uint32_t, Description>& descriptions() const { return descriptions_; }
  // The ids of descriptions() as they came, so that a sink can go on from where it was.
  const std::vector<std::uint32_t>& order() const { return order_; }
  // Names that were changed to be valid, as the program gave them.
  const std::vector<std::string>& invalid_names() const { return invalid_names_; }
  // Whether a process in another pid namespace has joined.
  bool has_other_namespaces() const { return segment_.header().namespaces[1] != 0; }
  // Of every tracepoint that a program has reached, recorded or not.
  std::vector<std::string> names_reached() const;

 private:
  const SegmentFile& segment_;
  std::vector<Shape> shapes_;
  std::map<std::uint32_t, Description> descriptions_;
  std::vector<std::uint32_t> order_;
  std::vector<std::string> invalid_names_;
};

Catalog::Shape shape_of(const Description& description);

// The name of a function's spans under --span-of. A space, say, becomes '_'.
std::string function_span_name(std::string_view function);

}  // namespace weft
