#pragma once

#include "model/span_fields.h"
#include "output/field_list.h"

namespace weft {

ShowCompound compound_in(Notation notation);

// As `report` prints an event's. In JSON it is a whole object. Any compounds must have been read in
// this notation.
void append_span_fields(TextBuffer& out, const SpanFields& fields, Notation notation);
std::string shown(const SpanFields& fields, Notation notation);

}  // namespace weft
